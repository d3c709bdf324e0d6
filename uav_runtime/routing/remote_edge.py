"""What a drone knows of one run of one edge. Links that reach the same edge share one of these."""

from math import exp

from uav_runtime.routing.runtimes import RunTimes, smoothed

RELAX_S = 60.0  # a slow spell at the edge is forgiven this fast, so that work returns to it


class RemoteEdge:
    def __init__(self, edge_id: object, routes: int) -> None:
        self.id = edge_id
        self.routes = routes  # a mask of the links that last reached it
        self.wait_s = 0.0  # its queue, as of its last reply
        # The mean run time, the least that the mean has been, and when the last run ended.
        self._runs: dict[RunTimes, tuple[float, float, float]] = {}

    def run_s(self, times: RunTimes, deadline_s: float, now: float) -> float:
        if (runs := self._runs.get(times)) is None:
            return times.untried_edge_s(deadline_s)
        mean_s, best_s, at = runs
        return best_s + (mean_s - best_s) * exp((at - now) / RELAX_S)

    def ran(self, times: RunTimes, run_s: float, now: float) -> None:
        mean_s, best_s, _ = self._runs.get(times) or (run_s, run_s, now)
        mean_s = smoothed(mean_s, run_s)
        self._runs[times] = mean_s, mean_s if mean_s < best_s else best_s, now
        times.timed_at_edge(mean_s, now)
