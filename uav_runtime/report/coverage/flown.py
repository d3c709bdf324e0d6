"""How a section was flown, so that a mission over its gaps can be flown alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import Sample
from uav_runtime.ground.view import View
from uav_runtime.report.records.attempts import Attempt
from uav_runtime.report.records.places import apart_m, metres, usable
from uav_runtime.report.records.sections import Point

LANDED_M = 2.0  # A drone that is this near the height of its home is taken to be there.
KEPT_PICTURES = 32  # of a section
CRUISING = 0.6  # of its higher speeds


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
    pictures: list[FlownPicture]  # a few, from along its lanes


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
    pictures = _cruising(searching, usual) if searching else []
    highest_m = float(np.nan_to_num([*heights_m, *metres([each.height_m for each in pictures])]).max())
    stood = np.flatnonzero(abs(heights_m[: len(track)]) < LANDED_M)
    before = stood[stood <= np.nan_to_num(heights_m).argmax()]
    landed = _point(track[before[-1] if len(before) else stood[0]]) if len(stood) else None
    return Flown(_point(places[0]), landed, home_m, highest_m, pictures)


def _point(position: Position) -> Point:
    return Point(position.lon_deg, position.lat_deg)


def _cruising(attempts: Sequence[Attempt], usual: tuple[float, float]) -> list[FlownPicture]:
    """A drone leans otherwise while it climbs, turns or hovers, so those pictures say little of a lane's."""
    rows = [(each.at_s, at.lon_deg, at.lat_deg) for each in attempts if (at := each.position)]
    at_s, lon, lat = np.array([*rows, rows[-1]]).T
    intervals_s = np.where(np.diff(at_s) > 0, np.diff(at_s), math.nan)
    speeds_mps = apart_m(lon[:-1], lat[:-1], lon[1:], lat[1:]) / intervals_s
    known_mps = np.nan_to_num(speeds_mps)
    either_side_mps = np.minimum(known_mps, np.roll(known_mps, 1))
    steady = np.flatnonzero(either_side_mps >= CRUISING * np.percentile(either_side_mps, 90))
    chosen = steady[np.unique(np.linspace(0, len(steady) - 1, KEPT_PICTURES).round().astype(int))].tolist()
    return [_picture(attempts[at], usual, speeds_mps.item(at), intervals_s.item(at)) for at in chosen]


def _picture(attempt: Attempt, usual: tuple[float, float], speed_mps: float, interval_s: float) -> FlownPicture:
    view, here = attempt.view, attempt.position
    assert here and view.yaw_deg is not None and view.above_ground_m is not None
    heading_deg = view.yaw_deg if here.heading_deg is None else here.heading_deg
    height_m = here.height_m if here.height_m is not None and abs(here.height_m) < 1e6 else view.above_ground_m
    from_nose = replace(view, yaw_deg=view.yaw_deg - heading_deg)
    return FlownPicture(from_nose, attempt.size or usual, height_m, heading_deg, speed_mps, interval_s)
