"""Where a drone truly is. Places are in metres east and north of the van."""

from itertools import count
from math import ceil

import numpy as np

from uav_training.sim.scenario import Sweep
from uav_training.sim.traces import Array, Indices

QUARTERS = ((1, 1), (-1, 1), (-1, -1), (1, -1))  # The first four sectors meet at the van, and any more lie beside them.


class Lanes:
    """A drone waits at the van, flies north and south for `duration_s`, and then flies straight home."""

    def __init__(self, sweep: Sweep, drone: int, takes_off_at: float, duration_s: float) -> None:
        self.takes_off_at, self.turns_home_at = takes_off_at, takes_off_at + duration_s
        length_m = duration_s * sweep.speed_mps
        sector_m = sweep.spacing_m * ceil(length_m / (sweep.lane_m + sweep.spacing_m))
        further_out, quarter = divmod(drone, len(QUARTERS))
        planned, flown_m = [(0.0, 0.0)], [0.0]
        for corner in count():
            east_m = further_out * sector_m + (corner // 2 + 0.5) * sweep.spacing_m
            north_m = sweep.lane_m if corner % 4 in (1, 2) else 0.0
            flown_m.append(flown_m[-1] + east_m - planned[-1][0] + abs(north_m - planned[-1][1]))
            planned.append((east_m, north_m))
            if flown_m[-1] >= length_m:
                break
        waypoints = np.array(planned) * QUARTERS[quarter]
        last = np.array([np.interp(length_m, flown_m, axis) for axis in waypoints.T])
        self.lands_at = self.turns_home_at + float(np.hypot(*last)) / sweep.speed_mps + 1e-6
        self._corners = np.vstack([waypoints[:-1], last, (0, 0)])
        self._targets = np.vstack([waypoints[1:], (0, 0)])  # by leg; the last lane is cut short without warning
        reached_at = takes_off_at + np.array(flown_m[:-1]) / sweep.speed_mps
        self._times_s = np.append(reached_at, [self.turns_home_at, self.lands_at])

    def flying(self, times_s: Array) -> Array:
        return np.asarray((times_s >= self.takes_off_at) & (times_s < self.lands_at))

    def places_m(self, times_s: Array) -> Array:
        return np.column_stack([np.interp(times_s, self._times_s, axis) for axis in self._corners.T])

    def velocities_mps(self, times_s: Array) -> Array:
        by_leg = np.diff(self._corners, axis=0) / np.diff(self._times_s)[:, None]
        return np.asarray(by_leg[self._legs(times_s)] * self.flying(times_s)[:, None])

    def targets_m(self, times_s: Array) -> Array:
        """The waypoint that the autopilot is bound for."""
        return np.asarray(self._targets[self._legs(times_s)])

    def _legs(self, times_s: Array) -> Indices:
        return np.asarray(np.clip(np.searchsorted(self._times_s, times_s, "right") - 1, 0, len(self._targets) - 1))
