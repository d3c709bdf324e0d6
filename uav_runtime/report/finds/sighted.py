"""A picture's sightings, in the form in which pictures are compared."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from uav_runtime.common.detections import Detection
from uav_runtime.ground.projection import Cameras, metres_per_deg
from uav_runtime.ground.sightings import sightings
from uav_runtime.ground.view import Array
from uav_runtime.report.attempts import Attempt
from uav_runtime.report.places import wrapped
from uav_runtime.report.times import finite, gps_s

MOST_COMPARED = 300  # detections in one picture. Any more are finds of their own.
AT_ONCE = 1000


class PictureKey(NamedTuple):
    drone: str  # its own name
    run: str
    task: int
    detections: int  # how many: a record whose output was left out may come again with it


class Contents(NamedTuple):
    """What pairs the examination of a light copy with that of its exact picture."""

    picture: tuple[str, str, str]  # the drone's own name, the workload and the `picture_id`
    light: bool
    detections: list[Detection]


@dataclass(frozen=True, eq=False, slots=True)
class SightedPicture:
    """Its arrays have a row for each detection that can be compared, which `cells` numbers."""

    key: PictureKey
    cells: list[int]
    labels: Array
    centres: Array  # of the boxes, in widths of the picture
    sides: Array  # of squares as large as the boxes, likewise
    places: Array  # longitudes and latitudes
    errors_m: Array
    camera: Array  # its longitude and latitude
    corners_m: Array  # of all the ground that it shows well, from its camera; NaN if that is unknown
    from_ground: Array  # the homography from metres east and north of its camera to widths of the picture; or NaN
    width_m: float  # of the ground across its middle; NaN if that is unknown
    contents: Contents | None  # None without a `picture_id`

    def offsets_m(self, places: Array) -> Array:
        """East and north of its camera."""
        return np.asarray(wrapped(places - self.camera) * metres_per_deg(self.camera[1]))


class DronesPicture(Protocol):
    @property
    def drone(self) -> str:
        """Its own name."""

    @property
    def attempt(self) -> Attempt: ...


P = TypeVar("P", bound=DronesPicture)


def key_of(drone: str, attempt: Attempt) -> PictureKey:
    return PictureKey(drone, attempt.run, attempt.id, len(attempt.detections))


def in_order(pictures: Iterable[P]) -> list[P]:
    """As they were taken. The same pictures get the same numbers, wherever they are read from."""

    def taken(each: P) -> tuple[float, PictureKey]:
        return gps_s(each.attempt.position) or finite(each.attempt.time_s), key_of(each.drone, each.attempt)

    return sorted(pictures, key=taken)


def sighted(pictures: Iterable[DronesPicture]) -> Iterator[SightedPicture]:
    rest = ((each.drone, each.attempt) for each in pictures)
    while some := list(islice(rest, AT_ONCE)):
        yield from _sighted(some)


def _sighted(attempts: Sequence[tuple[str, Attempt]]) -> Iterator[SightedPicture]:
    pictures = [attempt.examined for _, attempt in attempts]
    sizes = [each.size or (math.nan, math.nan) for each in pictures]
    cameras = Cameras([attempt.view for _, attempt in attempts], sizes)
    columns = cameras.footprints(margin=False), cameras.to_pixels(), cameras.pixel_m().tolist()
    for (drone, attempt), its_sightings, (width, height), corners_m, to_pixels, pixel_m in zip(
        attempts, sightings(pictures), sizes, *columns, strict=True
    ):
        usable = [
            (cell, each.label, (*each.box, at.lon_deg, at.lat_deg, at.error_m))
            for cell, (each, at) in enumerate(zip(attempt.detections[:MOST_COMPARED], its_sightings, strict=False))
            if each.box and at and min(width, height) >= 1
        ]
        rows = np.array([row for _, _, row in usable], float).reshape(-1, 7)
        starts, ends, at = rows[:, :2] / width, rows[:, 2:4] / width, attempt.position
        yield SightedPicture(
            key_of(drone, attempt),
            [cell for cell, _, _ in usable],
            np.array([label for _, label, _ in usable], object),
            (starts + ends) / 2,
            np.sqrt(abs((ends - starts).prod(axis=1))),
            rows[:, 4:6],
            rows[:, 6],
            np.array((at.lon_deg, at.lat_deg) if at else (math.nan, math.nan)),
            corners_m,
            to_pixels * [[1], [1], [width]],
            pixel_m * width,
            contents_of(drone, attempt),
        )


def contents_of(drone: str, attempt: Attempt) -> Contents | None:
    picture_id = attempt.picture_id
    return Contents((drone, attempt.workload, picture_id), attempt.light, attempt.detections) if picture_id else None
