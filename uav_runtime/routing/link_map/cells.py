"""How places are named on the map: LTE's by where they are on the Earth, and Wi-Fi's by their distance from the base.

A cell is an integer. A point is three coordinates in metres, which are near where links are likely to be alike.
"""

from math import cos, floor, hypot, radians, sin
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from uav_runtime.ground.geodesy import EARTH_RADIUS_M, METRES_PER_DEG
from uav_runtime.routing.link_map.course import Array, Course

Cells = NDArray[np.int64]

CELL_M = 30.0  # three seconds of flight, and about half of the space between lanes
CELL_DEG = CELL_M / METRES_PER_DEG
ROWS, COLUMNS, LEVELS = int(180 / CELL_DEG) + 1, 1 << 21, 1 << 8
HEIGHT_WEIGHT = 2.0  # a climb changes which masts are in sight more than a step aside does
RINGS = 1000


class Grid(Protocol):
    def cell(self, course: Course) -> int | None: ...

    def valid(self, cells: Cells) -> NDArray[np.bool_]: ...

    def points(self, cells: Cells) -> Array: ...

    def place(self, cell: int, course: Course | None) -> tuple[float, float, float] | None:
        """Where to draw it: a latitude, a longitude, and the radius of a ring around that or 0."""

    def path(self, course: Course, north_m: Array, east_m: Array, known: Array) -> Array:
        """The points at those offsets from the drone. `known` has the points that the map holds."""


class Squares:
    """Rows run from the south pole, columns from the date line, and levels up from home."""

    def cell(self, course: Course) -> int:
        row = floor((course.lat_deg + 90) / CELL_DEG)
        column = floor((course.lon_deg + 180) % 360 * cos(radians(min((row + 0.5) * CELL_DEG - 90, 90))) / CELL_DEG)
        level = min(max(round(course.height_m / CELL_M), 0), LEVELS - 1)
        return (row * COLUMNS + column) * LEVELS + level

    def valid(self, cells: Cells) -> NDArray[np.bool_]:
        return (cells >= 0) & (cells < ROWS * COLUMNS * LEVELS)

    def centres(self, cells: Cells) -> tuple[Array, Array, Array]:
        """Latitudes, longitudes and heights."""
        lat_deg = np.minimum((cells // (COLUMNS * LEVELS) + 0.5) * CELL_DEG - 90, 90)
        lon_deg = (cells // LEVELS % COLUMNS + 0.5) * CELL_DEG / np.cos(np.radians(lat_deg)) % 360 - 180
        return lat_deg, lon_deg, (cells % LEVELS).astype(np.float64) * CELL_M

    def place(self, cell: int, course: Course | None) -> tuple[float, float, float]:
        lat_deg, lon_deg, _ = self.centres(np.array([cell]))
        return lat_deg.item(), lon_deg.item(), 0.0

    def points(self, cells: Cells) -> Array:
        lat_deg, lon_deg, height_m = self.centres(cells)
        lat, lon, radius_m = np.radians(lat_deg), np.radians(lon_deg), EARTH_RADIUS_M + HEIGHT_WEIGHT * height_m
        from_axis_m = radius_m * np.cos(lat)
        return np.array([from_axis_m * np.cos(lon), from_axis_m * np.sin(lon), radius_m * np.sin(lat)]).T

    def path(self, course: Course, north_m: Array, east_m: Array, known: Array) -> Array:
        lat, lon = radians(course.lat_deg), radians(course.lon_deg)
        radius_m = EARTH_RADIUS_M + HEIGHT_WEIGHT * max(course.height_m, 0.0)
        here = radius_m * cos(lat) * cos(lon), radius_m * cos(lat) * sin(lon), radius_m * sin(lat)
        north, east = (-sin(lat) * cos(lon), -sin(lat) * sin(lon), cos(lat)), (-sin(lon), cos(lon), 0.0)
        points: Array = np.array([north_m, east_m]).T @ np.array([north, east]) + here
        return points


class Rings:
    """Around the base, so that what is known of Wi-Fi moves with it."""

    def cell(self, course: Course) -> int | None:
        if course.base is None:
            return None
        return min(int(hypot(*course.offset_m(course.base), course.height_m) / CELL_M), RINGS - 1)

    def valid(self, cells: Cells) -> NDArray[np.bool_]:
        return (cells >= 0) & (cells < RINGS)

    def place(self, cell: int, course: Course | None) -> tuple[float, float, float] | None:
        return (*course.base, (cell + 0.5) * CELL_M) if course and course.base else None

    def points(self, cells: Cells) -> Array:
        return np.outer((cells + 0.5) * CELL_M, (1.0, 0.0, 0.0))

    def path(self, course: Course, north_m: Array, east_m: Array, known: Array) -> Array:
        """Wi-Fi gets no better beyond the furthest ring that is known, so that ring stands for the rest."""
        assert course.base
        base_north_m, base_east_m = course.offset_m(course.base)
        points = np.zeros((len(north_m), 3))
        distance_m = np.hypot(np.hypot(north_m - base_north_m, east_m - base_east_m), course.height_m)
        points[:, 0] = np.minimum(distance_m, known[:, 0].max())
        return points
