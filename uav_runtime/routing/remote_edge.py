"""What a drone knows of one run of one edge. Links that reach the same edge share one of these."""

from math import exp

import msgspec

from uav_runtime.routing.runtimes import GAIN, RunTimes, smoothed

RELAX_S = 60.0  # a slow spell at the edge is forgiven this fast, so that work returns to it
DELAY_MEMORY_S = 60.0  # and a delay of results this fast, since only another upload can show that it has ended
LEAST_DELAY_S = 0.15  # a shorter one is only the scatter of the edge's queue


class _EdgeTimes(msgspec.Struct):
    mean_s: float
    best_s: float  # the least that the mean has been
    last_at: float


class RemoteEdge:
    def __init__(self, edge_id: object, routes: int) -> None:
        self.id = edge_id
        self.routes = routes  # a mask of the links that last reached it
        self.wait_s = 0.0  # its queue, as of its last reply
        self._runs: dict[RunTimes, _EdgeTimes] = {}
        self._delays: dict[int, tuple[float, float]] = {}  # by route: the mean, and when it last changed

    def delay_s(self, route: int, now: float) -> float:
        """How much later than its queue and run times suggest results have been coming, as on a crowded downlink."""
        mean_s, at = self._delays.get(route, (0.0, now))
        return mean_s * exp((at - now) / DELAY_MEMORY_S) if mean_s > LEAST_DELAY_S else 0.0

    def delayed(self, route: int, by_s: float, now: float) -> None:
        """An early result counts too, or mere scatter would add up to a delay."""
        mean_s, at = self._delays.get(route, (0.0, now))
        mean_s *= exp((at - now) / DELAY_MEMORY_S)
        self._delays[route] = mean_s + GAIN * (by_s - mean_s), now

    def run_s(self, times: RunTimes, deadline_s: float, now: float) -> float:
        if (runs := self._runs.get(times)) is None:
            return times.untried_edge_s(deadline_s)
        return runs.best_s + (runs.mean_s - runs.best_s) * exp((runs.last_at - now) / RELAX_S)

    def ran(self, times: RunTimes, run_s: float, now: float) -> None:
        runs = self._runs.setdefault(times, _EdgeTimes(run_s, run_s, now))
        runs.mean_s = smoothed(runs.mean_s, run_s)
        runs.best_s, runs.last_at = min(runs.best_s, runs.mean_s), now
        times.timed_at_edge(runs.mean_s, now)
