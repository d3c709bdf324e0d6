"""Where records were made, and how far apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uav_runtime.common.result import Position
from uav_runtime.ground.view import Array as Array
from uav_runtime.report.records.sections import SECTION_S, Point

Degrees = Array | float

# Lengths that people read are on the Earth's mean sphere. `ground.geodesy` has the autopilots', which is 0.1 % larger.
METRES_PER_DEG = 111_195.0
SAME_PLACE_M = 25.0  # Two positions of one picture, such as its geotag and the autopilot's, agree this well.
SILENCE_S = 10.0  # A moving drone records its position every second, so its way during a longer pause is unknown.


@dataclass(eq=False)
class Points:
    """Columns of times and places. A point with no position is NaN, and so is near nothing."""

    at_s: Array
    lon: Array
    lat: Array
    height_m: Array

    def apart_m(self, mine: Array | slice, other: "Points", theirs: Array | slice) -> Array:
        """From each of these points that `mine` selects, to its partner among those of `other` that `theirs` does."""
        return apart_m(self.lon[mine], self.lat[mine], other.lon[theirs], other.lat[theirs])


class SectionPoints(Points):
    """The records in a section and its margins, in order of time. `own` says which are in the section itself."""

    def __init__(self, at_s: Sequence[float], positions: Sequence[Position | None], number: int) -> None:
        lon = np.array([each.lon_deg if each else None for each in positions], float)
        lat = np.array([each.lat_deg if each else None for each in positions], float)
        height_m = metres([each.height_m if each else None for each in positions])
        super().__init__(np.array(at_s, float), lon, lat, height_m)
        self.own: list[bool] = (self.at_s // SECTION_S == number).tolist()

    def point(self, index: int) -> Point:
        return rounded(self.lon.item(index), self.lat.item(index))

    def steps(self, which: Array | slice) -> list[int]:
        return steps(np.column_stack([self.lon[which], self.lat[which]]))


def steps(points: Array) -> list[int]:
    """Rows of longitude and latitude in the short form of `PictureTrail.steps`."""
    micro = np.rint(points * 1e6).astype(np.int64)
    micro[1:] -= micro[:-1].copy()
    return list(micro.ravel().tolist())


def usable(position: Position | None) -> Position | None:
    """None if it is not on the Earth, or is the 0, 0 that a receiver gives before its first fix."""
    if position is None:
        return None
    lat, lon = position.lat_deg, position.lon_deg
    return position if -90 <= lat <= 90 and -180 <= lon <= 180 and (lat or lon) else None


def rounded(lon_deg: float, lat_deg: float, digits: int = 6) -> Point:
    """Six digits are a tenth of a metre."""
    return Point(round(lon_deg, digits), round(lat_deg, digits))


def wrapped(degrees: Degrees) -> Array:
    """The same angles, from -180 to 180."""
    return np.asarray((degrees + 180) % 360 - 180)


def apart_m(lon_a: Degrees, lat_a: Degrees, lon_b: Degrees, lat_b: Degrees) -> Array:
    """The ground between them is taken to be flat."""
    east = wrapped(lon_a - lon_b) * np.cos(np.radians(lat_a))
    return np.asarray(np.hypot(east, lat_a - lat_b) * METRES_PER_DEG)


def length_m(line: list[Point]) -> float:
    lon, lat = np.array(line).T
    legs_m: list[float] = apart_m(lon[:-1], lat[:-1], lon[1:], lat[1:]).tolist()
    return round(sum(legs_m), 1)


def metres(values: Sequence[float | None]) -> Array:
    """A column of heights, with NaN for each that is unknown or absurd."""
    column = np.array(values, float)
    return np.where(abs(column) < 1e6, column, math.nan)


def tenths(value: float | None) -> float | None:
    return round(value, 1) if value is not None and math.isfinite(value) else None
