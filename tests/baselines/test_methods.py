import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from uav_runtime.learning import update
from uav_runtime.learning.consensus import average
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.papers.baselines.baseline import AgentSettings
from uav_training.papers.baselines.droo import quantise
from uav_training.papers.baselines.learners import LinkReadings
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.pretraining import Pretraining
from uav_training.sim.scenario import SCENARIOS

SEARCH = SCENARIOS["search"]


def links(wifi_mbps, lte_mbps):
    return LinkReadings(None, None, None, (wifi_mbps, lte_mbps), (0.01, 0.06), (None, None))


# Each state with its one cheap route. Local is seldom right, as in flight.
TOY = [(links(40, 10), WIFI)] * 5 + [(links(0, 30), LTE)] * 4 + [(links(0, 0), LOCAL)]


def fly_toy(agents, tasks, seed):
    rng, costs = np.random.default_rng(seed), []
    for _ in range(tasks):
        for drone in range(agents.scenario.drones):
            readings, right = TOY[rng.integers(len(TOY))]
            decision = agents.decide(drone, readings, 7)
            costs.append(0.0 if decision.route == right else 2.0)
            agents.finished(decision, costs[-1])
        agents.end_interval()
    return np.array(costs)


def untrained(name, scenario=SEARCH, collected=None, **changes):
    method, rng = METHODS[name], np.random.default_rng(0)
    return method.agents(method.pretrainer(AgentSettings(**changes), scenario, rng).baseline, scenario, rng, collected)


@pytest.mark.parametrize("name", ["paper-marl", "droo", "hotboot-dqn", "single-dqn"])
def test_training_on_the_ground_finds_even_the_rare_route(name):
    pretraining = Pretraining(METHODS[name], SEARCH, fly_toy, 4000, seed=0)
    stages = pretraining.train(METHODS[name].candidates[1], 0)
    assert pretraining.cost(stages[-1]) < 0.08  # never running locally would cost 0.2


@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_in_flight_and_leaves_its_model_as_it_was(name):
    agents = untrained(name, actor_step=0.01, q_step=0.003)
    before = agents.baseline.copy()
    costs = fly_toy(agents, 300, 0)
    assert costs[-300:].mean() < 0.6  # against 1.33 at random
    assert all(np.array_equal(array, agents.baseline.arrays[key]) for key, array in before.arrays.items())


@pytest.mark.parametrize("name", METHODS)
def test_a_masked_route_is_never_taken(name):
    agents = untrained(name)
    assert {agents.decide(0, links(90, 90), mask).route for mask in [1, 5] * 30} <= {LOCAL, LTE}


def test_the_reward_is_the_sign_of_the_change_in_an_intervals_mean_utility():
    agents, rewards = untrained("single-ac", tolerance=0.1), []
    agents.learn = lambda samples: rewards.append(samples[0].reward.tolist())
    decision = agents.decide(0, links(9, 9), 7)
    for costs in [1.0], [0.1, 0.9], [0.55], [2.0]:
        for cost in costs:
            agents.finished(decision, cost)
            decision = agents.decide(0, links(9, 9), 7)
        agents.end_interval()
    assert rewards == [[0], [1, 1], [0], [-1]]


def test_paper_marls_round_is_the_products_step_and_average_on_a_complete_graph():
    collected = []
    fly_toy(untrained("paper-marl", collected=collected), 5, 0)
    samples = dict(enumerate([each for each in collected if each.reward.any()][:2]))  # two of four drones had a task
    agents, alone = untrained("paper-marl"), untrained("single-ac")
    agents.learn(samples)
    for drone, own in samples.items():
        update.step(alone.actors[drone], alone.critics[drone], own, 0.01, 0.001)
    first, *others = (critics.vector() for critics in alone.critics)
    assert not np.allclose(first, others[-1], atol=1e-4)
    assert np.allclose(agents.agreed, average(first, [(vector, 3) for vector in others]), atol=1e-6)


def test_only_marl_dqn_shares_what_one_drone_learned():
    for name, shared in ("single-dqn", False), ("marl-dqn", True):
        agents = untrained(name)
        fly_toy(agents, 10, 0)
        assert np.array_equal(agents.learners[0].q.vector, agents.learners[1].q.vector) == shared


def test_quantising_gives_the_example_in_droos_paper():
    rows = quantise(np.array([0.2, 0.4, 0.7, 0.9]))[:4]
    assert rows.tolist() == [[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1], [1, 1, 1, 1]]


@settings(max_examples=30)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_quantising_preserves_order(relaxed):
    assert (np.diff(quantise(np.array(relaxed))[:, np.argsort(relaxed)]) >= 0).all()


def test_droo_decides_for_a_fleet_larger_than_its_network():
    agents = untrained("droo")
    larger = type(agents)(agents.baseline, structs.replace(SEARCH, drones=9), agents.rng)
    assert fly_toy(larger, 60, 0)[-100:].mean() < 0.3
