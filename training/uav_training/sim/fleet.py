"""One run of a whole fleet, and its score by the yardstick."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil
from statistics import fmean
from typing import Any

import numpy as np

from uav_runtime.edge.schedulers import load_scheduler
from uav_runtime.routing.cost import Weights, missed_latency_s
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.sim.air import SharedAir
from uav_training.sim.clock import Clock
from uav_training.sim.conditions import WARM_UP_S, Conditions
from uav_training.sim.connection import WORKLOAD
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.edge import SimulatedEdge
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array
from uav_training.sim.traffic import Outbox

MISSED = -1  # in `TaskScores.route`

_scheduler = cache(load_scheduler)


@dataclass(frozen=True)
class TaskScores:
    """By task, drone after drone. The energy of a drone's probes is spread evenly over its tasks."""

    cost: Array
    latency_s: Array
    energy_j: Array
    route: Array
    lte_mb_per_h: float = 0.0  # for each drone


class BaseFleet:
    """The clock, the edge and the air that the drones share."""

    def __init__(self, scenario: Scenario, flights: Sequence[Conditions]) -> None:
        self.scenario = scenario
        self.clock = Clock()
        self.ends_at = len(flights[0].senses) - 0.5  # after the last deadline
        edge = SimulatedEdge(self.clock, scenario.edge_workers, _scheduler(scenario.scheduler))
        self.air = SharedAir(edge, scenario.capacity)
        board = scenario.board
        self.watts = {route: board.wifi_w if route == WIFI else board.lte_w for route in flights[0].links}
        self.drones: list[SimulatedDrone] = []

    def router(self, policy: Policy, mechanisms: Mechanisms, weights: Weights, **backlog: Any) -> Router:
        shared = self.watts if self.air.edge.keepers else ()
        shrinkable = [WORKLOAD] if self.scenario.workload.shrink else []
        local_w = self.scenario.board.local_w
        return Router(policy, self.watts, local_w, weights, mechanisms, shared=shared, shrinkable=shrinkable, **backlog)


class Fleet(BaseFleet):
    """One whose pictures are tasks."""

    def __init__(
        self, scenario: Scenario, flights: Sequence[Conditions], policy: Policy, mechanisms: Mechanisms
    ) -> None:
        super().__init__(scenario, flights)
        for number, flight in enumerate(flights):
            router = self.router(policy, mechanisms, scenario.cost)
            self.drones.append(SimulatedDrone(number, router, scenario, flight, self.air))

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
        costs, latencies_s, energies_j, routes = np.array(rows).reshape(-1, 4).T
        flown_h = (len(self.drones[0].flight.senses) - ceil(WARM_UP_S + deadline_s + 1)) / 3600
        lte_mb = fmean(map(self._lte_bytes, self.drones)) / 1e6
        return TaskScores(costs, latencies_s, energies_j, routes, lte_mb / max(flown_h, 1 / 3600))

    def _lte_bytes(self, drone: SimulatedDrone) -> float:
        """No task is taken to be a find."""
        answered_at = np.array([task.submitted_at + task.latency_s for task in drone.tasks])
        outbox = Outbox(drone.flight.links, len(drone.flight.senses))
        return drone.lte_bytes + outbox.lte_bytes(answered_at, np.empty(0), self.ends_at)
