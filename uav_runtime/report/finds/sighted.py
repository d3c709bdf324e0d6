"""A picture's sightings, in the form in which pictures are compared."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from uav_runtime.common.detections import Detection
from uav_runtime.common.result import Sighting
from uav_runtime.ground.projection import Cameras, metres_per_deg
from uav_runtime.ground.sightings import sightings
from uav_runtime.ground.view import Array
from uav_runtime.report.records.attempts import Attempt
from uav_runtime.report.records.places import wrapped
from uav_runtime.report.records.times import finite, gps_s
from uav_runtime.report.storage.decided import PictureKey

MOST_COMPARED = 300  # detections in one picture. Any more are finds of their own.
AT_ONCE = 1000
STRAIGHT_DOWN_DEG = -80.0  # From here on, all of a picture is at about the scale of its middle.


@dataclass(frozen=True, eq=False, slots=True)
class SightedPicture:
    """Its lists have an item for each detection. Its arrays have a row for each that can be compared."""

    key: PictureKey
    taken_s: float
    identity: tuple[object, ...] | None  # which other examinations of the picture have too; None if it is unknown
    made_by: str | None
    size: tuple[float, float]  # NaN if it is unknown
    detections: list[Detection]
    sightings: list[Sighting | None]
    pixel_m: list[float | None]  # the width of the ground in a pixel
    cells: list[int]  # which detection each row is of
    labels: Array
    centres: Array  # of the boxes, in widths of the picture
    sides: Array  # of squares as large as the boxes, likewise
    places: Array  # longitudes and latitudes
    errors_m: Array
    camera: Array  # its longitude and latitude
    corners_m: Array  # of all the ground that it shows well, from its camera; NaN if that is unknown
    from_ground: Array  # the homography from metres east and north of its camera to widths of the picture; or NaN
    width_m: float  # of the ground across its middle; NaN if that is unknown

    def offsets_m(self, places: Array) -> Array:
        """East and north of its camera."""
        return np.asarray(wrapped(places - self.camera) * metres_per_deg(self.camera[1]))


def in_order(pictures: Iterable[SightedPicture]) -> list[SightedPicture]:
    """As they were taken. The same pictures get the same numbers, wherever they are read from."""
    return sorted(pictures, key=lambda each: (each.taken_s, each.key))


def identity_of(drone: str, attempt: Attempt) -> tuple[object, ...] | None:
    """Release 0.1.0 recorded no `picture_id`, so a file's name and time must do."""
    if attempt.picture_id:
        return drone, attempt.workload, attempt.picture_id
    return (drone, attempt.workload, attempt.picture.rpartition("/")[2], attempt.time_s) if attempt.picture else None


def sighted(attempts: Iterable[tuple[str, Attempt]]) -> Iterator[SightedPicture]:
    """Each attempt is given with its drone's own name."""
    rest = iter(attempts)
    while some := list(islice(rest, AT_ONCE)):
        yield from _sighted(some)


def _sighted(attempts: Sequence[tuple[str, Attempt]]) -> Iterator[SightedPicture]:
    pictures = [attempt.examined for _, attempt in attempts]
    sizes = [each.size or (math.nan, math.nan) for each in pictures]
    cameras = Cameras([attempt.view for _, attempt in attempts], sizes)
    to_pixels = cameras.to_pixels()
    with np.errstate(all="ignore"):
        # This row of each inverse homography takes a pixel to the reciprocal of how far away its ground is.
        nearness = np.cross(to_pixels[:, :, 0], to_pixels[:, :, 1]).tolist()
    columns = cameras.footprints(margin=False), to_pixels, nearness, cameras.pixel_m().tolist()
    for (drone, attempt), its_sightings, (width, height), corners_m, homography, near, pixel_m in zip(
        attempts, sightings(pictures), sizes, *columns, strict=True
    ):
        usable = [
            (cell, each.label, (*each.box, at.lon_deg, at.lat_deg, at.error_m))
            for cell, (each, at) in enumerate(zip(attempt.detections[:MOST_COMPARED], its_sightings, strict=False))
            if each.box and at and min(width, height) >= 1
        ]
        rows = np.array([row for _, _, row in usable], float).reshape(-1, 7)
        starts, ends, at = rows[:, :2] / width, rows[:, 2:4] / width, attempt.position
        if math.isnan(sum(near)) and (attempt.view.pitch_deg or 0.0) <= STRAIGHT_DOWN_DEG:
            near = [0.0, 0.0, 1.0]
        yield SightedPicture(
            PictureKey(drone, attempt.run, attempt.id, len(attempt.detections)),
            gps_s(at) or finite(attempt.time_s),
            identity_of(drone, attempt),
            attempt.made_by or attempt.model_hash,
            (width, height),
            attempt.detections,
            its_sightings,
            [_pixel_m(each.box, (width, height), near, pixel_m) for each in attempt.detections],
            [cell for cell, _, _ in usable],
            np.array([label for _, label, _ in usable], object),
            (starts + ends) / 2,
            np.sqrt(abs((ends - starts).prod(axis=1))),
            rows[:, 4:6],
            rows[:, 6],
            np.array((at.lon_deg, at.lat_deg) if at else (math.nan, math.nan)),
            corners_m,
            homography * [[1], [1], [width]],
            pixel_m * width,
        )


def _pixel_m(box: list[float] | None, size: tuple[float, float], near: list[float], middle_m: float) -> float | None:
    """A pixel is wider than the picture's middle one by as much as its ground is further along the camera's axis."""
    if not box:
        return None
    corners = (size, (box[0] + box[2], box[1] + box[3]))
    at_middle, at_box = (near[0] * x / 2 + near[1] * y / 2 + near[2] for x, y in corners)
    pixel_m = middle_m * at_middle / at_box if at_box else math.nan
    return float(f"{pixel_m:.3g}") if 0 < pixel_m < math.inf else None
