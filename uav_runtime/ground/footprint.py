"""One picture's ground, in a frame that all the pictures of a run share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_runtime.common.result import Position, Sighting
from uav_runtime.ground.projection import Cameras, metres_per_deg
from uav_runtime.ground.view import View
from uav_runtime.ground.wobble import Wobble

Point = tuple[float, float]  # metres east and north


class Footprint(NamedTuple):
    corners: Sequence[Point]  # four, anticlockwise, with no margin
    pixel_m: float
    error_m: float  # the standard deviation of its place, along each axis
    wobble_m: float = 0.0  # likewise, how far the camera's tilt has lately thrown one footprint from the next

    @property
    def middle(self) -> Point:
        return sum(east for east, _ in self.corners) / 4, sum(north for _, north in self.corners) / 4


class Footprints:
    """The frame starts at the first position that it is given."""

    def __init__(self) -> None:
        self._origin: Position | None = None
        self._wobble = Wobble()

    def of(self, position: Position | None, view: View | None, size: tuple[float, float]) -> Footprint | None:
        """None if the ground is unknown. `size` is the upright picture's width and height."""
        if position is None or view is None or view.lacks:
            return None
        camera = Cameras([view], [size])
        corners, pixel_m, error_m = camera.footprints(margin=False)[0], camera.pixel_m().item(), camera.error_m().item()
        if not np.isfinite([*corners.flat, pixel_m, error_m]).all():
            return None
        self._origin, wobble_m = self._origin or position, self._wobble.metres(view)
        corners = corners + offset_m(self._origin, position)
        return Footprint([(east, north) for east, north in corners.tolist()], pixel_m, error_m, wobble_m)

    def place_of(self, sighting: Sighting) -> Point | None:
        return offset_m(self._origin, sighting) if self._origin else None


def offset_m(start: Position, end: Position | Sighting) -> Point:
    degrees = math.remainder(end.lon_deg - start.lon_deg, 360), end.lat_deg - start.lat_deg
    east_m, north_m = (metres_per_deg(start.lat_deg) * degrees).tolist()
    return east_m, north_m


def sides(polygon: Sequence[Point]) -> list[tuple[Point, Point]]:
    return list(zip(polygon, [*polygon[1:], *polygon[:1]], strict=True))


def area_m2(polygon: Sequence[Point]) -> float:
    return sum(a[0] * b[1] - a[1] * b[0] for a, b in sides(polygon)) / 2
