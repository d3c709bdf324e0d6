"""The simulator drives the router's shrinking, for a scenario whose workload has a `shrink` key."""

import pytest

from tests.reference.runs import channel
from uav_runtime.routing.policy import RULES
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import load_scenario

SCENARIO = """
drones = 2
[workload]
payload_mb = 3.5
gap_s = [2, 6]
deadline_s = 10
local_s = 6
edge_s = 0.3
"""


def fly(folder, shrink=""):
    path = folder / "scenario.toml"
    path.write_text(SCENARIO + shrink)
    scenario = load_scenario(str(path))
    fleet = Fleet(scenario, draw_flights(World(scenario, channel=channel), 50, (13,)), RULES["greedy"], PRODUCT)
    return fleet.run(), [task for drone in fleet.drones for task in drone.tasks]


def test_a_fleet_that_can_shrink_cheaply_does_so_and_pays_less(tmp_path):
    (whole, whole_tasks), (shrunk, tasks) = fly(tmp_path), fly(tmp_path, "shrink = { kept = 0.1, run_s = 0.1 }")
    assert {task.size for task in whole_tasks} == {3_500_000}
    assert sum(task.size == 350_000 for task in tasks) > 0.8 * len(tasks)
    assert shrunk.cost.mean() < 0.6 * whole.cost.mean()


def test_the_time_and_energy_of_shrinking_are_scored(tmp_path):
    outcome, tasks = fly(tmp_path, "shrink = { kept = 0.1, run_s = 0.1 }")
    assert outcome.latency_s[0] == pytest.approx(0.1 + tasks[0].latency_s)
    assert outcome.energy_j[0] >= 0.1 * 4.6 + tasks[0].radio_j


def test_shrinking_that_outlasts_half_the_deadline_is_stopped_and_given_up(tmp_path):
    _, tasks = fly(tmp_path, "shrink = { kept = 0.1, run_s = 8 }")
    assert {task.size for task in tasks} == {3_500_000}
    assert [task.shrink_s for task in tasks if task.shrink_s] == pytest.approx([5, 5])  # once on each drone
