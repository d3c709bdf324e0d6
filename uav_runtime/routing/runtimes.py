"""How long a workload takes on board and at the edge, learned as tasks finish."""

from math import inf

import msgspec

GAIN = 0.25  # so that about the last four runs count
CAP_FACTOR, CAP_S = 4, 0.01  # one sample counts for no more than this times the mean, plus this
SMALLEST_CLASS_BYTES = 1 << 14  # below this, the size makes no difference to the run time
SHORTEST_RUN_S = 1e-5  # power is energy over the run time
UNTIMED_SHARE = 0.4  # of the deadline: assumed for a local run until one has been timed
CUT_SHORT_FACTOR = 1.25  # a run that was stopped is taken to have needed this many times as long
EDGE_SPEED_UP = 8.0  # assumed until the edge has run the workload


def size_class(size: int) -> int:
    """Run time grows with the picture, so payloads are timed apart in bands a factor of four wide."""
    return max(size, SMALLEST_CLASS_BYTES).bit_length() // 2


def smoothed(mean: float | None, sample: float) -> float:
    """A running mean that one freak sample cannot raise by more than three quarters."""
    if mean is None:
        return sample
    most = CAP_FACTOR * mean + CAP_S
    return mean + GAIN * ((sample if sample < most else most) - mean)


class RunTimes(msgspec.Struct, eq=False):
    """One workload at one size class. None means not yet measured."""

    local_w: float
    local_s: float | None = None  # at the board's full clock
    edge_s: float | None = None  # at the edge that ran it last; each `RemoteEdge` keeps its own
    best_edge_s: float = inf  # at any edge
    local_at: float = -inf
    edge_at: float = -inf
    slowing: float = 1.0  # how many times as long a local run takes now

    def local_run_s(self, deadline_s: float) -> float:
        return UNTIMED_SHARE * deadline_s if self.local_s is None else self.local_s * self.slowing

    def untried_edge_s(self, deadline_s: float) -> float:
        """An edge is taken to be as quick as the quickest so far, so that a slow one does not keep work from it."""
        if self.edge_s is None:
            return min(self.local_run_s(deadline_s), deadline_s) / EDGE_SPEED_UP
        return self.best_edge_s

    def ran_locally(self, run_s: float, energy_j: float, now: float) -> None:
        run_s = max(run_s, SHORTEST_RUN_S)
        self.local_s = smoothed(self.local_s, run_s / self.slowing)
        self.local_w += GAIN * (energy_j / run_s - self.local_w)
        self.local_at = now

    def cut_short(self, ran_s: float, now: float) -> None:
        """A local run was stopped unfinished, so it takes longer than `ran_s`."""
        ran_s /= self.slowing
        if self.local_s is None or ran_s > self.local_s:
            self.local_s = smoothed(self.local_s, CUT_SHORT_FACTOR * ran_s)
            self.local_at = now

    def timed_at_edge(self, mean_s: float, now: float) -> None:
        self.edge_s, self.edge_at = mean_s, now
        self.best_edge_s = min(self.best_edge_s, mean_s)
