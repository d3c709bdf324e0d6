"""How a section was flown, so that a mission over its gaps can be flown alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import Sample
from uav_runtime.ground.view import View
from uav_runtime.report.attempts import Attempt
from uav_runtime.report.places import apart_m, metres, usable
from uav_runtime.report.sections import Point

LANDED_M = 2.0  # A drone that is this near the height of its home is taken to be there.
KEPT_PICTURES = 12  # of a section


class FlownPicture(NamedTuple):
    view: View  # with its yaw from the drone's nose
    size: tuple[float, float]
    height_m: float  # above home
    heading_deg: float
    speed_mps: float  # on the way to the next picture; NaN for the last
    interval_s: float  # until the next


class Flown(NamedTuple):
    first: Point
    landed: Point | None  # where it stood before it climbed, or else afterwards
    home_msl_m: float | None
    highest_m: float  # above home, with pictures or without
    pictures: list[FlownPicture]  # a few, evenly spread


def flown(
    attempts: Sequence[Attempt], samples: Sequence[Sample], searching: Sequence[Attempt], usual: tuple[float, float]
) -> Flown | None:
    """`searching` are the attempts that have a view from a search's height. `usual` is for those of no known size."""
    track = [at for each in samples if (at := usable(each.position))]
    places = track + [each.position for each in attempts if each.position]
    if not places:
        return None
    heights_m = metres([each.height_m for each in places])
    homes_m = metres([each.alt_msl_m for each in places]) - heights_m
    homes_m = homes_m[: len(track) or None]  # A geotag's altitude may be from another datum.
    home_m = None if np.isnan(homes_m).all() else float(np.nanmedian(homes_m))
    spread = np.unique(np.linspace(0, len(searching) - 1, min(KEPT_PICTURES, len(searching))).round()).astype(int)
    pictures = [_picture(searching[index : index + 2], usual) for index in spread.tolist()]
    highest_m = float(np.nan_to_num([*heights_m, *metres([each.height_m for each in pictures])]).max())
    stood = np.flatnonzero(abs(heights_m[: len(track)]) < LANDED_M)
    before = stood[stood <= np.nan_to_num(heights_m).argmax()]
    landed = _point(track[before[-1] if len(before) else stood[0]]) if len(stood) else None
    return Flown(_point(places[0]), landed, home_m, highest_m, pictures)


def _point(position: Position) -> Point:
    return Point(position.lon_deg, position.lat_deg)


def _picture(it_and_next: Sequence[Attempt], usual: tuple[float, float]) -> FlownPicture:
    attempt, after = it_and_next[0], it_and_next[-1]
    view, here, there = attempt.view, attempt.position, after.position
    assert here and there and view.yaw_deg is not None and view.above_ground_m is not None
    heading_deg = view.yaw_deg if here.heading_deg is None else here.heading_deg
    interval_s = after.at_s - attempt.at_s or math.nan
    speed_mps = float(apart_m(*_point(here), *_point(there))) / interval_s
    height_m = here.height_m if here.height_m is not None and abs(here.height_m) < 1e6 else view.above_ground_m
    from_nose = replace(view, yaw_deg=view.yaw_deg - heading_deg)
    return FlownPicture(from_nose, attempt.size or usual, height_m, heading_deg, speed_mps, interval_s)
