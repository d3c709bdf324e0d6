"""Readings of a few numbers over time."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_SPACING_S = 0.15  # Of any four readings in a row, the outer two are at least this far apart.
_KEPT_S = 720.0  # as long as the track is sure to hold
_SURPLUS_S = 10.0  # Old readings are dropped this many seconds at a time.


class Between(NamedTuple):
    """A moment, by two readings in a row."""

    before: Sequence[float]
    after: Sequence[float]
    share: float  # of the way from one to the other; above 1 if the moment is newer than both
    unseen_s: float  # the time to the nearest reading


class Series:
    """On our monotonic clock, in flat arrays as the track is."""

    def __init__(self, width: int, longest_gap_s: float = 0.0, longest_lead_s: float = 0.0) -> None:
        self._width, self._longest_gap_s, self._longest_lead_s = width, longest_gap_s, longest_lead_s
        self._times_s = array("d")
        self._rows = array("f")

    def add(self, at_s: float, row: Iterable[float]) -> None:
        times_s, rows = self._times_s, self._rows
        if times_s and at_s < times_s[-1]:  # It was overtaken on the way.
            return
        if times_s and at_s == times_s[-1]:  # Of a batch that is timed on arrival, the last is the nearest.
            del times_s[-1], rows[-self._width :]
        elif len(times_s) > 2 and times_s[-1] - times_s[-3] < _SPACING_S:
            del times_s[-2], rows[-2 * self._width : -self._width]
        if times_s and at_s - times_s[0] > _KEPT_S + _SURPLUS_S:
            old = bisect_left(times_s, at_s - _KEPT_S)
            del times_s[:old], rows[: old * self._width]
        times_s.append(at_s)
        rows.extend(row)

    def around(self, at_s: float) -> Between | None:
        times_s = self._times_s
        after = bisect_right(times_s, at_s)
        if after == 0 or math.isnan(at_s):
            return None
        since_s = at_s - times_s[after - 1]
        if after == len(times_s):
            if since_s > self._longest_lead_s:
                return None
            after -= 1
            if after == 0 or times_s[after] - times_s[after - 1] > self._longest_gap_s:
                return Between(self._row(after), self._row(after), 1.0, since_s)
        gap_s = times_s[after] - times_s[after - 1]
        if gap_s > self._longest_gap_s:
            return None
        share = (at_s - times_s[after - 1]) / gap_s
        return Between(self._row(after - 1), self._row(after), share, min(since_s, abs(times_s[after] - at_s)))

    def near(self, at_s: float, within_s: float) -> Sequence[float]:
        """The numbers of the readings about then, end to end."""
        first, end = bisect_left(self._times_s, at_s - within_s), bisect_right(self._times_s, at_s + within_s)
        return self._rows[first * self._width : end * self._width]

    def _row(self, index: int) -> Sequence[float]:
        return self._rows[index * self._width : (index + 1) * self._width]
