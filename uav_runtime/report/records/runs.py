"""What is known of a run as a whole. A run is one start of a drone's daemon."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol.search_notes import Ranges
from uav_runtime.report.records.ranges import joined
from uav_runtime.report.records.times import finite, gps_s


class Span(NamedTuple):
    first_s: float
    last_s: float


class LogDamage(msgspec.Struct, frozen=True):
    """A part of the run's flight log that could not be read."""

    why: str
    at_end: bool = False  # No task's record is known to follow it, so no missing number will show what it held.
    last_task: int | None = None  # the highest number before it, if that is known


class Run(msgspec.Struct, omit_defaults=True):
    drone: str
    name: str
    emulated: bool = False
    heard_s: float | None = None  # when the edge last had a record of it over the air, by the edge's clock
    started_s: float | None = None  # by the edge's clock, if it was heard as it flew
    fleet: str | None = None
    aircraft: str | None = None
    logged: bool = False  # Its flight log was read.
    sampled_s: Span | None = None  # its samples' `at_s`
    gps_s: Span | None = None  # their GPS times
    damage: list[LogDamage] = []
    cleared_s: float | None = None  # The edge has examined all that waited on the card at this `at_s`.
    elsewhere: Ranges = []  # Its tasks that are in other searches, and so are not lost.

    def merge(self, other: "Run") -> None:
        """Adds what another source knows of the same run."""
        self.emulated |= other.emulated
        self.logged |= other.logged
        self.heard_s, self.started_s = self.heard_s or other.heard_s, self.started_s or other.started_s
        self.fleet, self.aircraft = self.fleet or other.fleet, self.aircraft or other.aircraft
        self.cleared_s = max(self.cleared_s or 0.0, other.cleared_s or 0.0) or None
        self.damage = list(dict.fromkeys(self.damage + other.damage))
        self.elsewhere = joined(self.elsewhere + other.elsewhere)

    def extend(self, records: Iterable[TaskRecord | Sample]) -> None:
        """Widens the spans to take in these samples. Tasks do not count, since a picture may be older than the run."""
        samples = [each for each in records if isinstance(each, Sample)]
        self.sampled_s = _span([*(self.sampled_s or ()), *(finite(each.at_s) for each in samples)])
        self.gps_s = _span([*(self.gps_s or ()), *filter(None, (gps_s(each.position) for each in samples))])


def _span(times_s: list[float]) -> Span | None:
    return Span(min(times_s), max(times_s)) if times_s else None
