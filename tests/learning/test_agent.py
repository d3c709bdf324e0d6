import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.learning import FIFTEEN, late_results
from tests.learning.made import agent_of, favouring, observation, perturbed, spread
from uav_runtime.drone.peers.neighbours import MAX_NEIGHBOURS
from uav_runtime.learning.acting import ADAPTED, CHECK, EXPLORE, MAX_RISK, Acting
from uav_runtime.learning.guard import REST_TASKS, Guard
from uav_runtime.learning.messages import MAX_DRIFT, Message
from uav_runtime.learning.network import pack, unpack
from uav_runtime.learning.saved import Learned
from uav_runtime.routing import remote_edge
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.routes import LOCAL, LTE, ROUTE_NAMES, WAIT, WIFI
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.routing.task import Task
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.fleet_learning import attach, neighbours
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.traces import Trace


def exchange(agents, graph, rounds):
    for _ in range(rounds):
        for own, others in enumerate(graph):
            message = agents[own].interval(len(others))
            for other in others:
                agents[other].inbox.put(str(own), message, 0.0)


def steady_fleet(actor, seconds, wifi_mbps=10.0, lte_mbps=40.0):
    traces = {route: [Trace(np.array([1e4]), np.array([mbps]))] for route, mbps in ((WIFI, wifi_mbps), (LTE, lte_mbps))}
    scenario = msgspec.structs.replace(FIFTEEN, drones=4)
    return Fleet(scenario, draw_flights(World(scenario, traces), seconds, (0,)), actor, PRODUCT)


def test_a_fleet_of_fifty_agrees_on_bounded_traffic(actor):
    graph = neighbours(50)
    agents = [agent_of(actor, perturbed(actor, seed, 0.5)) for seed in range(50)]
    first = spread([agent.drift for agent in agents])
    exchange(agents, graph, 25)
    assert spread([agent.drift for agent in agents]) < first / 100
    assert max(map(len, graph)) <= MAX_NEIGHBOURS
    assert len(agents[0].interval(6)) < 2500
    assert agents[0].updates == 0 and agents[0].acting.head is None  # with no task it only averages


@pytest.mark.parametrize(
    ("change", "age_s", "why"),
    [
        (lambda m: {}, 1000.0, "stale"),
        (lambda m: {"model": "0" * 16}, 0.0, "other_model"),
        (lambda m: {"format": 99}, 0.0, "other_model"),
        (lambda m: {"drift": pack(np.array([np.nan])) + m.drift[4:]}, 0.0, "not_finite"),
        (lambda m: {"drift": m.drift[:-4] + pack(np.array([np.inf]))}, 0.0, "not_finite"),
        (lambda m: {"shares": (0.0, float("nan"), 0.0)}, 0.0, "not_finite"),
        (lambda m: {"drift": pack(unpack(m.drift) * 1e30)}, 0.0, "out_of_range"),
        (lambda m: {"drift": pack(unpack(m.drift) * 2 * MAX_DRIFT)}, 0.0, "out_of_range"),
        (lambda m: {"shares": (1.0, 1.0, -1.0)}, 0.0, "out_of_range"),
        (lambda m: {"drift": m.drift[4:]}, 0.0, "malformed"),
        (lambda m: {"degree": -1}, 0.0, "malformed"),
    ],
)
def test_a_bad_message_is_dropped_and_counted(actor, change, age_s, why):
    message = msgspec.msgpack.decode(agent_of(actor, perturbed(actor, 1)).interval(1), type=Message)
    agent = agent_of(actor)
    agent.inbox.put("peer", msgspec.msgpack.encode(msgspec.structs.replace(message, **change(message))), age_s)
    agent.interval(1)
    assert {cause: count for cause, count in agent.status().dropped.items() if count} == {why: 1}
    assert not agent.drift.any()


@given(st.binary(max_size=100))
def test_noise_is_dropped(actor, noise):
    agent = agent_of(actor)
    agent.inbox.put("peer", noise, 0.0)
    assert sum(agent.inbox.dropped.values()) == 1


def test_an_overtaken_message_is_stale_but_a_restarted_peer_is_heard(actor):
    agent, peer = agent_of(actor), agent_of(actor, perturbed(actor, 1))
    earlier, later = peer.interval(1), peer.interval(1)
    for message in (later, later, earlier):
        agent.inbox.put("peer", message, 0.0)
    assert agent.inbox.dropped["stale"] == 2 and len(agent.inbox.take()) == 1
    agent.inbox.put("peer", agent_of(actor).interval(1), 0.0)
    assert len(agent.inbox.take()) == 1


def test_one_faulty_peer_pulls_little(actor):
    honest, liar = [agent_of(actor) for _ in range(4)], agent_of(actor, perturbed(actor, 1, MAX_DRIFT))
    graph = [[other for other in range(4) if other != own] for own in range(4)]
    exchange(honest, graph, 1)
    for _ in range(30):  # plain averaging would go all the way
        lie = liar.interval(0)
        for agent in honest:
            agent.inbox.put("liar", lie, 0.0)
        exchange(honest, graph, 1)
    assert 0 < max(np.linalg.norm(agent.drift) for agent in honest) < MAX_DRIFT / 8


@given(
    st.lists(st.floats(0, 1), min_size=len(FEATURES), max_size=len(FEATURES)),
    st.sampled_from([1, 3, 5, 7]),
    st.sampled_from(["", CHECK, EXPLORE]),
    st.sampled_from([LOCAL, WIFI, LTE]),
)
def test_it_leaves_the_installed_choice_only_for_a_timely_allowed_route(actor, features, mask, trial, favourite):
    acting = Acting(actor)
    acting.adopt(favouring(actor, favourite))
    plan, reason = acting.decide(features, mask, trial)
    assert plan & mask or plan == actor.choose(features, mask)[0] == WAIT
    if plan != actor.choose(features, mask)[0]:
        assert reason in (ADAPTED, EXPLORE)
        assert features[FEATURES.index(f"{ROUTE_NAMES[plan.bit_length() - 1]}_risk")] < MAX_RISK


def test_it_explores_rarely_and_only_a_close_rival(actor):
    acting = Acting(actor, seed=0)
    acting.trying = True
    close, far = observation(local_cost=3.0, wifi_cost=0.1), observation(local_cost=3.0, wifi_cost=2.0)
    assert 2 < sum(acting.choose(close, 7)[1] == EXPLORE for _ in range(1000)) < 25
    assert all(acting.choose(far, 7)[1] == "actor" for _ in range(1000))


def test_the_guard_trips_on_a_real_loss_only():
    rng, reasons = np.random.default_rng(0), [ADAPTED] * 9 + [CHECK]
    for loss, trips in ((-0.2, 0), (0.5, 1)):
        guard = Guard()
        for _ in range(20):
            guard.compare(reasons, [rng.normal(-loss * (why == ADAPTED), 0.2) for why in reasons])
        assert (guard.trips, guard.rest) == (trips, trips * REST_TASKS)


def test_poisoned_critics_end_in_the_installed_weights(actor):
    """A peer keeps saying that the radios cost a fortune, and they do not."""
    critics = actor.critics.copy()
    critics.reward.layers["b2"] -= [0, 2.5, 2.5]
    lie = np.concatenate([[0], 0 * critics.value.head, critics.reward.head - actor.critics.reward.head])
    liar, fleet = agent_of(actor, Learned(actor.hash, pack(lie))), steady_fleet(actor, 400, 40.0)
    agent = attach(fleet, actor, 0, consensus=False)[0]
    for second in range(400):
        fleet.clock.at(second, lambda now: agent.inbox.put("liar", liar.interval(0), 0.0))
    fleet.run()
    reasons = [task.reason for task in fleet.drones[0].tasks]
    assert ADAPTED in reasons and ADAPTED not in reasons[-40:]
    assert (agent.status().state, agent.status().adapted, agent.guard.trips) == ("guarded", False, 1)


def test_it_learns_to_shun_a_link_whose_results_come_late(actor, monkeypatch):
    monkeypatch.setattr(remote_edge, "LEAST_DELAY_S", np.inf)  # so that the forecasts cannot see it
    frozen, learning = steady_fleet(actor, 150, 0.0, 8.0), steady_fleet(actor, 150, 0.0, 8.0)
    agents = attach(learning, actor, 0)
    for fleet in (frozen, learning):
        late_results(LTE)(fleet)
    assert learning.run().cost.mean() < 0.95 * frozen.run().cost.mean()

    learned = agents[0].learned()
    again = agent_of(actor, learned)
    assert learned.head and again.learned() == learned
    for unusable in ({"model": "another"}, {"drift": learned.drift[4:]}, {"head": b"\xff" * len(learned.head)}):
        assert agent_of(actor, msgspec.structs.replace(learned, **unusable)).learned() == agent_of(actor).learned()


def test_a_flood_of_pinned_misses_leaves_the_actor_alone_and_the_critics_in_range(actor):
    agent = agent_of(actor)
    for number in range(3000):
        task = Task(number, "w", 1, 1.0, 0.0, 1.0, RunTimes(4.0, 1e-4), pinned=LTE)
        task.observation, task.mask, task.choice, task.status, task.cost = observation(), 7, 1 << LTE, "expired", 1e6
        agent.finished(task)
        if number % 100 == 99:
            agent.interval(0)
    assert agent.updates == 30 and 0 < agent.status().drift <= 1.001 * MAX_DRIFT
    assert agent.acting.head in (None, pack(actor.network.head))
