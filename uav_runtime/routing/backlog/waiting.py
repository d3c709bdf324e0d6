"""The order of the pictures that are not being tried. No operation walks through them all."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Container
from heapq import heappop, heappush
from math import inf
from operator import attrgetter

from uav_runtime.routing.picture import Picture

# The ranks of those that are not in the line, most pressing first.
_LATE, _NEAR_FIND, _SPARE, _LOOKED, _TROUBLESOME = range(5)
TROUBLESOME_SETBACKS = 3  # a picture that has had so many must not hold up the others
LEAST_TIDIED = 1000

_due_at = attrgetter("due_at", "number")


class Waiting:
    def __init__(self, newest_first: bool) -> None:
        """`newest_first` is of the spare pictures. A new one is still in time for what the first looks missed."""
        self._newest_first = newest_first
        self.line: list[Picture] = []  # the first looks that can still be on time, earliest first
        self.late: list[Picture] = []  # the other first looks of known time, earliest first
        self._ranked: dict[str, list[tuple[int, int, int, Picture]]] = defaultdict(list)  # a heap for each workload
        self._resting: list[tuple[float, int, Picture]] = []  # a heap
        self._tickets, self._tidy_past = 0, LEAST_TIDIED

    @property
    def rested_at(self) -> float:
        return self._resting[0][0] if self._resting else inf

    def put(self, picture: Picture, now: float) -> None:
        """Give it the place that suits it now, instead of any that it had."""
        self._renew(picture)
        if picture.first_look and picture.due_at > now:
            insort(self.line, picture, key=_due_at)
            return
        if picture.first_look and picture.due_at > -inf:
            insort(self.late, picture, key=_due_at)
        rank = _rank(picture)
        order = -picture.number if rank == _SPARE and self._newest_first else picture.number
        heappush(heap := self._ranked[picture.workload], (rank, order, picture.ticket, picture))
        if len(heap) > self._tidy_past:  # Places that were left hold on to their pictures.
            heap[:] = sorted(place for place in heap if place[2] == place[3].ticket)
            self._tidy_past = max(2 * len(heap), LEAST_TIDIED)

    def rest(self, picture: Picture, until: float) -> None:
        self._renew(picture)
        heappush(self._resting, (until, picture.ticket, picture))

    def take(self, picture: Picture) -> None:
        """Call before its `due_at` changes."""
        if picture.ticket and picture.due_at > -inf:
            for pictures in (self.line, self.late):
                at = bisect_left(pictures, _due_at(picture), key=_due_at)
                if at < len(pictures) and pictures[at] is picture:
                    del pictures[at]
        picture.ticket = 0

    def catch_up(self, now: float) -> None:
        while self.line and self.line[0].due_at <= now:
            self.put(self.line[0], now)
        while self._resting and self._resting[0][0] <= now:
            _, ticket, picture = heappop(self._resting)
            if ticket == picture.ticket:
                self.put(picture, now)

    def next_after_line(self, workloads: Container[str] | None = None) -> Picture | None:
        best = None
        for workload, heap in self._ranked.items():
            while heap and heap[0][2] != heap[0][3].ticket:
                heappop(heap)
            if heap and (workloads is None or workload in workloads) and (best is None or heap[0] < best):
                best = heap[0]
        return best[3] if best else None

    def late_between(self, earliest: float, latest: float) -> Picture | None:
        """The first that was due between two times."""
        at = bisect_left(self.late, (earliest, 0), key=_due_at)
        return self.late[at] if at < len(self.late) and self.late[at].due_at <= latest else None

    def _renew(self, picture: Picture) -> None:
        self.take(picture)
        picture.ticket = self._tickets = self._tickets + 1


def _rank(picture: Picture) -> int:
    if picture.setbacks >= TROUBLESOME_SETBACKS:
        return _TROUBLESOME
    if picture.first_look:
        return _LATE
    if picture.near_find:
        return _NEAR_FIND
    return _LOOKED if picture.looked else _SPARE
