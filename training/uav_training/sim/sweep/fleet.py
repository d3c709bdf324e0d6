"""One sweep of a whole fleet, and its scores by the field yardstick."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_training.sim.connection import WORKLOAD
from uav_training.sim.fleet import BaseFleet
from uav_training.sim.scenario import Scenario
from uav_training.sim.sweep import ground
from uav_training.sim.sweep.conditions import SITE_STREAM, SweepConditions
from uav_training.sim.sweep.drone import SweepDrone
from uav_training.sim.traces import Array
from uav_training.sim.traffic import Outbox

CHECK_EVERY_S = 10.0  # whether the backlogs are empty
# For training alone: one per cent of late ground weighs as much as this many megabytes an hour.
LATE_PCT_MB_PER_H = 100.0


@dataclass(frozen=True)
class SweepScores:
    """Sums over the fleet."""

    late_m2: float
    photographed_m2: float
    lte_mb: float
    flown_h: float  # from take-off to landing
    energy_j: float  # of the workers and the radios, until the backlogs are empty
    stills: int
    unexamined: int  # stills that had no exact examination when the run ended
    after_landing_s: Array  # by drone, until its backlog was empty or the run ended
    finding_s: Array  # by trial target
    first_looks: Array  # by route: stills that were examined in time to be one

    @property
    def late_pct(self) -> float:
        return 100 * self.late_m2 / self.photographed_m2

    @property
    def lte_mb_per_h(self) -> float:
        return self.lte_mb / self.flown_h

    @property
    def cost(self) -> float:
        """One figure for tuning and training, in megabytes an hour."""
        return self.lte_mb_per_h + LATE_PCT_MB_PER_H * self.late_pct


class SweepFleet(BaseFleet):
    drones: list[SweepDrone]  # type: ignore[assignment]

    def __init__(
        self,
        scenario: Scenario,
        flights: Sequence[SweepConditions],
        policy: Policy,
        mechanisms: Mechanisms,
        rules: BacklogRules | None = None,
        weights: Weights | None = None,
    ) -> None:
        """The drones have the product's `rules` and the scenario's `weights`, unless others are given."""
        super().__init__(scenario, flights)
        backlog: dict[str, Any] = {
            "backlog": replace(rules or BacklogRules(), within_s=scenario.workload.deadline_s),
            "light": [WORKLOAD],
        }
        for number, flight in enumerate(flights):
            router = self.router(policy, mechanisms, weights or scenario.cost, **backlog)
            self.drones.append(SweepDrone(number, router, scenario, flight, self.air))

    def run(self) -> SweepScores:
        drones, within_s, now = self.drones, self.scenario.workload.deadline_s, 0.0
        lands_at = np.array([drone.flight.lanes.lands_at for drone in drones])
        while now < self.ends_at and any(drone.on for drone in drones):
            self.clock.run_until(now := min(now + CHECK_EVERY_S, self.ends_at))
            for drone in drones:
                if not drone.unexamined and now >= drone.flight.lanes.lands_at:
                    drone.switch_off()

        ends_at = np.array([min(max(drone.examined_at, default=0.0), now) for drone in drones]).clip(lands_at)
        lte_bytes, reported_at, first_looks = 0.0, [], np.zeros(len(ROUTE_NAMES))
        for drone, its_end in zip(drones, ends_at, strict=True):
            outbox = Outbox(drone.flight.links, len(drone.flight.senses))
            answered_at, found_at = np.array(drone.answered_at), np.array(drone.found_on_board_at)
            lte_bytes += drone.lte_bytes + outbox.lte_bytes(answered_at, found_at, its_end)
            reported_at.append(outbox.find_arrives_at(np.array(drone.looked_at)))
            for route, took_s in zip(
                drone.looked_by, np.subtract(drone.looked_at, drone.flight.arrivals_s), strict=True
            ):
                first_looks[route] += took_s <= within_s
        boxes = np.vstack([drone.flight.true_boxes for drone in drones])
        taken_at = np.concatenate([drone.flight.arrivals_s for drone in drones])
        looked_at = np.concatenate([drone.looked_at for drone in drones])
        rng = np.random.default_rng([*drones[0].flight.seed, SITE_STREAM])
        return SweepScores(
            *ground.late_and_photographed_m2(boxes, taken_at, looked_at, within_s),
            lte_mb=lte_bytes / 1e6,
            flown_h=sum(drone.flight.lanes.lands_at - drone.flight.lanes.takes_off_at for drone in drones) / 3600,
            energy_j=sum(drone.energy_j for drone in drones),
            stills=len(taken_at),
            unexamined=sum(drone.unexamined for drone in drones),
            after_landing_s=ends_at - lands_at,
            finding_s=ground.finding_s(boxes, taken_at, np.concatenate(reported_at), rng),
            first_looks=first_looks,
        )
