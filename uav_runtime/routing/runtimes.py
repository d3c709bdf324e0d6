"""How long a workload takes on board and at the edge, learned as tasks finish."""

from math import exp, inf

import msgspec

GAIN = 0.25
EDGE_SPEED_UP = 8.0  # assumed until the edge has run the workload
EDGE_RELAX_S = 60.0  # a slow spell at the edge is forgiven this fast, so that work returns to it


def size_class(size: int) -> int:
    """Run time grows with the picture, so payloads are timed apart in bands a factor of four wide."""
    return max(size, 1 << 14).bit_length() // 2


def smoothed(mean: float | None, sample: float) -> float:
    """A running mean that one freak sample cannot raise by more than three quarters."""
    return sample if mean is None else mean + GAIN * (min(sample, 4 * mean + 0.01) - mean)


class RunTimes(msgspec.Struct):
    """One workload at one size class. None means not yet measured."""

    local_w: float
    local_s: float | None = None
    edge_s: float | None = None
    best_edge_s: float = inf
    local_at: float = -inf
    edge_at: float = -inf

    def local_run_s(self, deadline_s: float) -> float:
        return 0.4 * deadline_s if self.local_s is None else self.local_s

    def edge_run_s(self, deadline_s: float, now: float) -> float:
        if self.edge_s is None:
            return min(self.local_run_s(deadline_s), deadline_s) / EDGE_SPEED_UP
        return self.best_edge_s + (self.edge_s - self.best_edge_s) * exp((self.edge_at - now) / EDGE_RELAX_S)

    def ran_locally(self, run_s: float, energy_j: float, now: float) -> None:
        self.local_s = smoothed(self.local_s, max(run_s, 1e-5))
        self.local_w += GAIN * (energy_j / max(run_s, 1e-5) - self.local_w)
        self.local_at = now

    def cut_short(self, ran_s: float, now: float) -> None:
        """A local run was stopped unfinished, so it takes longer than `ran_s`."""
        if self.local_s is None or ran_s > self.local_s:
            self.local_s = smoothed(self.local_s, 1.25 * ran_s)
            self.local_at = now

    def ran_at_edge(self, run_s: float, now: float) -> None:
        self.edge_s = smoothed(self.edge_s, run_s)
        self.best_edge_s = min(self.best_edge_s, self.edge_s)
        self.edge_at = now
