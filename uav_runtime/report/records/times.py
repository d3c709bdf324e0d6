"""When a record was made. A drone's clock and even its GPS receiver may give times that cannot be believed."""

import time
from collections.abc import Sequence
from typing import Protocol

from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import Sample
from uav_runtime.report.records.sections import Moment

ABSURD = 1e12  # No time, latency or energy in a sound record is this large.
CLOCK_ERROR_S = 60.0  # A geotagged still's place is right, but its time may be as far out as its camera's clock.
# A receiver that miscounts GPS weeks is out by 19.6 years, so times over ten years ahead are not believed. They are
# counted from the start of 2027 at the earliest, because this computer's own clock may be far behind.
LATEST_S = max(time.time(), 1_798_761_600.0) + 10 * 365 * 86400


class Timed(Protocol):
    """A sample or an attempt."""

    at_s: float
    time_s: float
    position: Position | None


class RunClock:
    """Gives GPS time where the record has it or one of the samples does, and otherwise the drone's own time."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        offsets = (time_s - each.at_s for each in samples if (time_s := gps_s(each.position)))
        self.offset_s = next(offsets, None)  # from `at_s` to GPS time

    def of(self, record: Timed) -> Moment:
        time_s = gps_s(record.position) or (self.offset_s and self.offset_s + record.at_s)
        shown_s = _believable(time_s or record.time_s)
        return Moment(None, False) if shown_s is None else Moment(round(shown_s, 2), bool(time_s))


def finite(value: float) -> float:
    return value if -ABSURD < value < ABSURD else 0.0


def gps_s(position: Position | None) -> float | None:
    return (_believable(position.gps_time_s) or None) if position else None


def _believable(time_s: float | None) -> float | None:
    """A time in the far future would make its records the newest for ever."""
    return time_s if time_s is not None and -ABSURD < time_s < LATEST_S else None
