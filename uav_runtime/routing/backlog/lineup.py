"""Deals the first looks out to the free routes, which are the board and Wi-Fi, to see which would spill over."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from uav_runtime.routing.backlog.prospects import Pace
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LOCAL, WIFI

IN_VIEW = 10  # first looks; the rest come into view as these go
EXPECTED = 10  # and as many that the camera has yet to take
MOST_SPILLS = 4
BOARD_SPARE = 0.1  # of a run: the board is given a first look only if it should finish this much early
WIFI_CAUTION = 1.5  # an upload is taken to need this many times as long as the present rate says


class Free(NamedTuple):
    """When each free route will have finished the work that it has, and how fast it then works."""

    board_at: float
    wifi: Link | None  # None if it is down
    wifi_at: float
    wifi_bps: float
    edge_s: float  # from the end of an upload to its result
    copy_s: float  # what a spill costs the board


class Spill(NamedTuple):
    due_at: float
    picture: Picture | None  # None if it is only expected


class Lineup:
    def __init__(self, line: Sequence[Picture], free: Free, pace: Pace, within_s: float, now: float) -> None:
        self.first: dict[int, Picture] = {}  # by route
        self.spills: list[Spill] = []
        self.last: Picture | None = None  # of those that have a route and are not first on it
        self.board_slack_s = within_s  # of the last that the board is to take
        self.free, self._board_at, self._wifi_at = free, free.board_at, free.wifi_at
        for picture in line[:IN_VIEW]:
            route = self._deal(picture, picture.times.local_run_s(within_s), picture.due_at, now)
            if route is None:
                self.spills.append(Spill(picture.due_at, picture))
                continue
            if route == LOCAL:
                self.board_slack_s = picture.due_at - self._board_at
            if self.first.setdefault(route, picture) is not picture:
                self.last = picture
        if line and len(line) <= IN_VIEW and pace.goes_on(now):
            like, run_s = line[-1], line[-1].times.local_run_s(within_s)
            for count in range(1, EXPECTED + 1):
                due_at = pace.due_at + count * pace.gap_s
                if len(self.spills) >= MOST_SPILLS:
                    break
                if self._deal(like, run_s, due_at, due_at - pace.lead_s) is None:
                    self.spills.append(Spill(due_at, None))

    def _deal(self, picture: Picture, run_s: float, due_at: float, ready_at: float) -> int | None:
        """Give it to the route that will finish it first, if that is in time."""
        free = self.free
        on_board_at = (self._board_at if self._board_at > ready_at else ready_at) + run_s
        in_time = on_board_at + BOARD_SPARE * run_s <= due_at
        if free.wifi and picture.workload in free.wifi.workloads:
            sent_at = max(self._wifi_at, ready_at) + WIFI_CAUTION * picture.size / free.wifi_bps
            if sent_at + free.edge_s <= min(due_at, on_board_at if in_time else inf):
                self._wifi_at = sent_at
                return WIFI
        if in_time:
            self._board_at = on_board_at
            return LOCAL
        self._board_at += free.copy_s
        return None
