"""Gives each detection its place on the ground, for a client's result and for the report alike."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from uav_runtime.common.detections import Detection, size_in
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position, Sighting
from uav_runtime.ground.projection import Cameras, metres_per_deg
from uav_runtime.ground.view import View

_UNKNOWN = (math.nan, math.nan)
_NO_VIEW = View()


class ExaminedPicture(NamedTuple):
    position: Position | None
    view: View | None
    size: tuple[float, float] | None  # upright, in the pixels that the boxes are in
    detections: Sequence[Detection]


def picture_size(check: PictureCheck | None, output: Any) -> tuple[float, float] | None:
    """As the worker found it, or else as the workload's output gives it."""
    return (check.width, check.height) if check else size_in(output)


def sightings(pictures: Sequence[ExaminedPicture]) -> list[list[Sighting | None]]:
    """For each picture, one for each detection. It is None if the drone's place is unknown, or the ray is too flat."""
    rows = [(picture, detection) for picture in pictures for detection in picture.detections]
    if not rows:
        return [[] for _ in pictures]
    cameras = Cameras([each.view or _NO_VIEW for each, _ in rows], [each.size or _UNKNOWN for each, _ in rows])
    offsets_m, errors_m = cameras.sightings(np.array([_centre(detection, each.size) for each, detection in rows]))
    drones_deg = np.array([_lon_lat(each.position) for each, _ in rows])
    lon_deg, lat_deg = (drones_deg + offsets_m / metres_per_deg(drones_deg[:, 1])).T
    lon_deg, lat_deg = (lon_deg + 180) % 360 - 180, lat_deg.clip(-90, 90)
    table = np.stack([lat_deg.round(7), lon_deg.round(7), errors_m.round(2)], axis=1)  # to about a centimetre
    known = np.isfinite(table).all(axis=1).tolist()
    found = (Sighting(*row) if is_known else None for row, is_known in zip(table.tolist(), known, strict=True))
    return [[next(found) for _ in picture.detections] for picture in pictures]


def _centre(detection: Detection, size: tuple[float, float] | None) -> tuple[float, float]:
    """A box whose centre is outside the picture is in some other pixels, so it says nothing of the place."""
    if not detection.box or not size:
        return _UNKNOWN
    x0, y0, x1, y1 = detection.box
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    return (x, y) if 0 <= x <= size[0] and 0 <= y <= size[1] else _UNKNOWN


def _lon_lat(position: Position | None) -> tuple[float, float]:
    if position and abs(position.lon_deg) <= 360 and abs(position.lat_deg) <= 90:
        return position.lon_deg, position.lat_deg
    return _UNKNOWN
