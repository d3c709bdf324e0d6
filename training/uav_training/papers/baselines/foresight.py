"""A reference, not a policy: routers whose rate estimates are replaced by what the traces will really carry."""

from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np

from uav_runtime.routing.rate import FLOOR_BPS, RateEstimate
from uav_runtime.routing.senses import MBPS
from uav_training.sim.air import slowdown
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.fleet import BaseFleet


class TrueRate(RateEstimate):
    """It knows the link's future and who is sending now, but not what the other drones will do."""

    certain = True

    def __init__(self, fleet: BaseFleet, drone: SimulatedDrone, route: int) -> None:
        super().__init__(drone.router.link(route).rate.prior_bps)
        trace = drone.flight.links[route]
        trace = replace(trace, rate_mbps=np.maximum(trace.rate_mbps, FLOOR_BPS / MBPS))
        times_s, carried = trace.carried()
        self._times_s: list[float] = times_s.tolist()
        self._bps: list[float] = (trace.rate_mbps * MBPS).tolist()
        self._carried: list[float] = carried.tolist()
        self._tasks, self._link = drone.router.tasks, drone.router.link(route)
        self._capacity = fleet.scenario.capacity(route)
        self._others = [other.router.link(route) for other in fleet.drones if other is not drone]

    def bps(self, now: float) -> float:
        """The mean rate until the link's queue, and the drone's newest task, would have been sent."""
        tasks = dict.fromkeys([*self._link.queue, *list(self._tasks.values())[-1:]])
        senders = 1 + sum(bool(link.queue) and link.up and not link.held for link in self._others)
        work = max(sum(task.unsent(self._link.route) for task in tasks), 1)
        steps = len(self._bps)
        step = min(bisect_right(self._times_s, now), steps) - 1
        goal = (
            self._carried[step]
            + (now - self._times_s[step]) * self._bps[step]
            + work * slowdown(senders, self._capacity)
        )
        step = min(bisect_left(self._carried, goal), steps) - 1
        done_at = self._times_s[step] + (goal - self._carried[step]) / self._bps[step]
        return max(work / max(done_at - now, 1e-9), FLOOR_BPS)


def foresee(fleet: BaseFleet) -> None:
    for drone in fleet.drones:
        for link in drone.router.links:
            link.rate = TrueRate(fleet, drone, link.route)
