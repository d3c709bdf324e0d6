"""When and where a chunk's records were made."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import CHUNK_S, Moment, Point
from uav_runtime.report.shots import METRES_PER_DEG, Shot, apart_m, finite, gps_s
from uav_runtime.result import Position

Array = NDArray[Any]

SILENCE_S = 10.0  # a moving drone records its position every second


class Clock:
    """GPS time where the record has it or a sample near it does, and otherwise the drone's."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        offsets = (time_s - each.at_s for each in samples if (time_s := gps_s(each.position)))
        self._offset_s = next(offsets, None)

    def of(self, record: Shot | Sample) -> Moment:
        time_s = gps_s(record.position) or (self._offset_s and self._offset_s + record.at_s)
        return Moment(round(finite(time_s or record.time_s), 2), bool(time_s))


class Places:
    """Records as columns. One with no position is NaN, and so is near nothing."""

    def __init__(self, at_s: list[float], positions: Sequence[Position | None], number: int) -> None:
        self.at_s = np.array(at_s, float)
        self.lon = np.array([each.lon_deg if each else math.nan for each in positions], float)
        self.lat = np.array([each.lat_deg if each else math.nan for each in positions], float)
        self.own: list[bool] = (self.at_s // CHUNK_S == number).tolist()

    def apart_m(self, mine: Array | slice, other: "Places", theirs: Array | slice) -> Array:
        east = ((self.lon[mine] - other.lon[theirs] + 180) % 360 - 180) * np.cos(np.radians(self.lat[mine]))
        return np.asarray(np.hypot(east, self.lat[mine] - other.lat[theirs]) * METRES_PER_DEG)

    def point(self, index: int) -> Point:
        return round(self.lon.item(index), 6), round(self.lat.item(index), 6)

    def steps(self, which: Array | slice) -> list[int]:
        micro = np.rint(np.column_stack([self.lon[which], self.lat[which]]) * 1e6).astype(np.int64)
        micro[1:] -= micro[:-1].copy()
        return list(micro.ravel().tolist())


def tenths(value: float | None) -> float | None:
    return round(value, 1) if value is not None and math.isfinite(value) else None


def length_m(line: list[Point]) -> float:
    return round(sum(apart_m(a[1], a[0], b[1], b[0]) for a, b in pairwise(line)), 1)
