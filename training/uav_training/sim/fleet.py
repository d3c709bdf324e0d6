"""One run of a whole fleet, and its score by the yardstick."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from uav_runtime.edge.schedulers import load_scheduler
from uav_runtime.routing.cost import missed_latency_s
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.sim.air import SharedAir
from uav_training.sim.clock import Clock
from uav_training.sim.conditions import Conditions
from uav_training.sim.connection import WORKLOAD
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.edge import SimulatedEdge
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array

MISSED = -1  # in `TaskScores.route`

_scheduler = cache(load_scheduler)


@dataclass(frozen=True)
class TaskScores:
    """By task, drone after drone. The energy of a drone's probes is spread evenly over its tasks."""

    cost: Array
    latency_s: Array
    energy_j: Array
    route: Array


class Fleet:
    def __init__(
        self, scenario: Scenario, flights: Sequence[Conditions], policy: Policy, mechanisms: Mechanisms
    ) -> None:
        self.scenario = scenario
        self.clock = Clock()
        self.ends_at = len(flights[0].senses) - 0.5  # after the last deadline
        edge = SimulatedEdge(self.clock, scenario.edge_workers, _scheduler(scenario.scheduler))
        self.air = air = SharedAir(edge, scenario.capacity)
        board = scenario.board
        self.watts = {route: board.wifi_w if route == WIFI else board.lte_w for route in flights[0].links}
        shared = self.watts if air.edge.keepers else ()
        shrinkable = [WORKLOAD] if scenario.workload.shrink else []
        self.drones: list[SimulatedDrone] = []
        for number, flight in enumerate(flights):
            router = Router(
                policy, self.watts, board.local_w, scenario.cost, mechanisms, shared=shared, shrinkable=shrinkable
            )
            self.drones.append(SimulatedDrone(number, router, scenario, flight, air))

    def run(self) -> TaskScores:
        self.clock.run_until(self.ends_at)
        scenario = self.scenario
        deadline_s, weights = scenario.workload.deadline_s, scenario.cost
        rows: list[tuple[float, float, float, int]] = []
        for drone in self.drones:
            probe_j = sum(link.probe_j for link in drone.router.links) / max(len(drone.tasks), 1)
            for task in drone.tasks:
                assert task.status is not None, "every task is answered by its deadline"
                energy_j = task.local_j + task.radio_j + task.shrink_j + probe_j
                if task.status == "ok" and task.route in (LOCAL, WIFI, LTE):
                    latency_s = task.shrink_s + task.latency_s
                    rows.append((weights.of(latency_s, energy_j), latency_s, energy_j, task.route))
                else:
                    cost = weights.of_miss(deadline_s, energy_j, scenario.local_j)
                    rows.append((cost, missed_latency_s(deadline_s), energy_j, MISSED))
        return TaskScores(*np.array(rows).reshape(-1, 4).T)
