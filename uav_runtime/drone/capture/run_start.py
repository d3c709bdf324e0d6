"""Puts a picture on the clock of the run that first had it, by which the edge tells its search."""

import time
from typing import NamedTuple

from uav_runtime.flightlog.records import Taken


class RunStart(NamedTuple):
    run: str
    started_at: float  # monotonic

    @property
    def at_s(self) -> float:
        return time.monotonic() - self.started_at

    def taken(self, time_s: float, arrived_s: float | None = None) -> Taken:
        """Both are by the wall clock. A time from before the run, or after the picture came, is by a camera's wrong
        clock or is that of a copy, so its arrival counts instead."""
        now_s, at_s = time.time(), self.at_s
        arrived_s = min(arrived_s or now_s, now_s)
        time_s = time_s if now_s - at_s <= time_s <= arrived_s else arrived_s
        return Taken(self.run, round(at_s - (now_s - time_s), 2), round(time_s, 2))
