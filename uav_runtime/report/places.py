"""When and where a chunk's records were made."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import CHUNK_S, Moment, Point
from uav_runtime.report.shots import METRES_PER_DEG, Shot, apart_m, believable, gps_s

Array = NDArray[Any]

SILENCE_S = 10.0  # a moving drone records its position every second


class Clock:
    """GPS time where the record has it or a sample near it does, and otherwise the drone's."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        offsets = (time_s - each.at_s for each in samples if (time_s := gps_s(each.position)))
        self.offset_s = next(offsets, None)  # from `at_s` to GPS time

    def of(self, record: Shot | Sample) -> Moment:
        time_s = gps_s(record.position) or (self.offset_s and self.offset_s + record.at_s)
        shown_s = believable(time_s or record.time_s)
        return Moment(None, False) if shown_s is None else Moment(round(shown_s, 2), bool(time_s))


class Points:
    """Columns of times and places. A point with no position is NaN, and so is near nothing."""

    def __init__(self, at_s: Array, lon: Array, lat: Array, height_m: Array) -> None:
        self.at_s, self.lon, self.lat, self.height_m = at_s, lon, lat, height_m

    def apart_m(self, mine: Array | slice, other: "Points", theirs: Array | slice) -> Array:
        east = wrapped(self.lon[mine] - other.lon[theirs]) * np.cos(np.radians(self.lat[mine]))
        return np.asarray(np.hypot(east, self.lat[mine] - other.lat[theirs]) * METRES_PER_DEG)


class Places(Points):
    """A chunk's records, in order of time."""

    def __init__(self, at_s: Sequence[float], positions: Sequence[Position | None], number: int) -> None:
        lon = np.array([each.lon_deg if each else None for each in positions], float)
        lat = np.array([each.lat_deg if each else None for each in positions], float)
        super().__init__(
            np.array(at_s, float), lon, lat, metres([each.height_m if each else None for each in positions])
        )
        self.own: list[bool] = (self.at_s // CHUNK_S == number).tolist()

    def point(self, index: int) -> Point:
        return round(self.lon.item(index), 6), round(self.lat.item(index), 6)

    def steps(self, which: Array | slice) -> list[int]:
        micro = np.rint(np.column_stack([self.lon[which], self.lat[which]]) * 1e6).astype(np.int64)
        micro[1:] -= micro[:-1].copy()
        return list(micro.ravel().tolist())


def wrapped(degrees: Array) -> Array:
    """Into -180 to 180."""
    return np.asarray((degrees + 180) % 360 - 180)


def metres(values: Sequence[float | None]) -> Array:
    """NaN for whatever is unknown or absurd."""
    column = np.array(values, float)
    return np.where(abs(column) < 1e6, column, math.nan)


def tenths(value: float | None) -> float | None:
    return round(value, 1) if value is not None and math.isfinite(value) else None


def length_m(line: list[Point]) -> float:
    return round(sum(apart_m(a[1], a[0], b[1], b[0]) for a, b in pairwise(line)), 1)
