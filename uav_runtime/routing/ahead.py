"""What one radio is expected to carry along the path ahead."""

from bisect import bisect_left
from itertools import accumulate
from math import inf
from operator import mul

STEP_S, STEPS = 2.0, 30  # twice the time that a first look has by default
LAST = STEPS - 1
DEAD_BELOW = 0.5


class Ahead:
    """Times are on the router's clock. The last step lasts for ever."""

    __slots__ = ("_bytes", "at", "bps", "sure", "up")

    def __init__(self, at: float, up: list[float], bps: list[float], sure: list[float]) -> None:
        self.at = at  # when the first step begins
        self.up = up  # by step: the chance that the radio works
        self.bps = bps  # its rate if it does, with the air to itself
        self.sure = sure  # from 0, where these are only the link's recent average, to 1
        self._bytes = [STEP_S * total for total in accumulate(map(mul, up, bps), initial=0.0)]  # before each step

    def up_at(self, at: float) -> float:
        return self.up[self._step(at)]

    def sure_at(self, at: float) -> float:
        return self.sure[self._step(at)]

    def up_share(self, start: float, end: float) -> float:
        return self._mean(self.up, start, end)

    def sure_share(self, start: float, end: float) -> float:
        return self._mean(self.sure, start, end)

    def carries(self, start: float, end: float) -> float:
        """The bytes expected between two times."""
        return self._bytes_by(end) - self._bytes_by(start) if end > start else 0.0

    def done_at(self, size: float, start: float) -> float:
        """When `size` bytes that begin at `start` are expected to be through."""
        if size <= 0:
            return start
        total = self._bytes_by(start) + size
        step = min(max(bisect_left(self._bytes, total) - 1, 0), LAST)
        bps = self.up[step] * self.bps[step]
        return self.at + step * STEP_S + (total - self._bytes[step]) / bps if bps else inf

    def next_dead(self, start: float, below: float = DEAD_BELOW) -> tuple[float, float]:
        """When the chance that the radio works is next below that, and when that ends. Either may be never."""
        begins = inf
        for step in range(self._step(start), STEPS):
            if self.up[step] < below:
                if begins == inf:
                    begins = max(start, self.at + step * STEP_S)
            elif begins < inf:
                return begins, self.at + step * STEP_S
        return begins, inf

    def _step(self, at: float) -> int:
        steps = (at - self.at) / STEP_S
        return 0 if steps < 0 else LAST if steps > LAST else int(steps)

    def _mean(self, values: list[float], start: float, end: float) -> float:
        spanned = values[self._step(start) : self._step(max(start, end)) + 1]
        return sum(spanned) / len(spanned)

    def _bytes_by(self, at: float) -> float:
        step = self._step(at)
        return self._bytes[step] + (at - self.at - step * STEP_S) * self.up[step] * self.bps[step]
