import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from uav_runtime.learning import update
from uav_runtime.learning.consensus import average
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.papers.baselines.droo import quantise
from uav_training.papers.baselines.learners import Readings
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.model import Settings
from uav_training.papers.baselines.tuning import Ground
from uav_training.sim.scenario import SCENARIOS

SEARCH = SCENARIOS["search"]


def links(wifi_mbps, lte_mbps):
    return Readings(None, None, None, (wifi_mbps, lte_mbps), (0.01, 0.06), (None, None))


# Each state with its one cheap route. Local is seldom right, as in flight.
TOY = [(links(40, 10), WIFI)] * 5 + [(links(0, 30), LTE)] * 4 + [(links(0, 0), LOCAL)]


def fly_toy(crew, tasks, seed):
    rng, costs = np.random.default_rng(seed), []
    for _ in range(tasks):
        for drone in range(crew.scenario.drones):
            readings, right = TOY[rng.integers(len(TOY))]
            decision = crew.decide(drone, readings, 7)
            costs.append(0.0 if decision.route == right else 2.0)
            crew.finished(decision, costs[-1])
        crew.end_interval()
    return np.array(costs)


def untrained(name, scenario=SEARCH, logbook=None, **changes):
    method, rng = METHODS[name], np.random.default_rng(0)
    return method.crew(method.coach(Settings(**changes), scenario, rng).model, scenario, rng, logbook)


@pytest.mark.parametrize("name", ["paper-marl", "droo", "hotboot-dqn", "single-dqn"])
def test_training_on_the_ground_finds_even_the_rare_route(name):
    ground = Ground(METHODS[name], SEARCH, fly_toy, 4000, seed=0)
    stages = ground.train(METHODS[name].candidates[1], 0)
    assert ground.cost(stages[-1]) < 0.08  # never running locally would cost 0.2


@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_in_flight_and_leaves_its_model_as_it_was(name):
    crew = untrained(name, actor_step=0.01, q_step=0.003)
    before = crew.model.copy()
    costs = fly_toy(crew, 300, 0)
    assert costs[-300:].mean() < 0.6  # against 1.33 at random
    assert all(np.array_equal(array, crew.model.arrays[key]) for key, array in before.arrays.items())


@pytest.mark.parametrize("name", METHODS)
def test_a_masked_route_is_never_taken(name):
    crew = untrained(name)
    assert {crew.decide(0, links(90, 90), mask).route for mask in [1, 5] * 30} <= {LOCAL, LTE}


def test_the_reward_is_the_sign_of_the_change_in_an_intervals_mean_utility():
    crew, rewards = untrained("single-ac", tolerance=0.1), []
    crew.learn = lambda samples: rewards.append(samples[0].reward.tolist())
    decision = crew.decide(0, links(9, 9), 7)
    for costs in [1.0], [0.1, 0.9], [0.55], [2.0]:
        for cost in costs:
            crew.finished(decision, cost)
            decision = crew.decide(0, links(9, 9), 7)
        crew.end_interval()
    assert rewards == [[0], [1, 1], [0], [-1]]


def test_paper_marls_round_is_the_products_step_and_average_on_a_complete_graph():
    logbook = []
    fly_toy(untrained("paper-marl", logbook=logbook), 5, 0)
    samples = dict(enumerate([each for each in logbook if each.reward.any()][:2]))  # two of four drones had a task
    crew, alone = untrained("paper-marl"), untrained("single-ac")
    crew.learn(samples)
    for drone, own in samples.items():
        update.step(alone.actors[drone], alone.critics[drone], own, 0.01, 0.001)
    first, *others = (critics.vector() for critics in alone.critics)
    assert not np.allclose(first, others[-1], atol=1e-4)
    assert np.allclose(crew.agreed, average(first, [(vector, 3) for vector in others]), atol=1e-6)


def test_only_marl_dqn_shares_what_one_drone_learned():
    for name, shared in ("single-dqn", False), ("marl-dqn", True):
        crew = untrained(name)
        fly_toy(crew, 10, 0)
        assert np.array_equal(crew.learners[0].q.vector, crew.learners[1].q.vector) == shared


def test_quantising_gives_the_example_in_droos_paper():
    rows = quantise(np.array([0.2, 0.4, 0.7, 0.9]))[:4]
    assert rows.tolist() == [[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1], [1, 1, 1, 1]]


@settings(max_examples=30)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_quantising_preserves_order(relaxed):
    assert (np.diff(quantise(np.array(relaxed))[:, np.argsort(relaxed)]) >= 0).all()


def test_droo_decides_for_a_fleet_larger_than_its_network():
    crew = untrained("droo")
    larger = type(crew)(crew.model, structs.replace(SEARCH, drones=9), crew.rng)
    assert fly_toy(larger, 60, 0)[-100:].mean() < 0.3
