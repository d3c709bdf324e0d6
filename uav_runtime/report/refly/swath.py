"""The strip of ground that a lane examines, by the pictures that the drones really took."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from msgspec.structs import replace

from uav_runtime.ground.projection import Cameras
from uav_runtime.ground.view import Array
from uav_runtime.report.coverage.flown import FlownPicture

STEP = 0.6  # of a footprint's length, from one picture to the next
SIDELAP = 0.15  # of the width. It allows for gusts, and for a lane that is not held exactly.
SLOWEST_MPS, FASTEST_MPS = 2.0, 10.0  # The latter is ArduCopter's own speed between waypoints.
NARROWEST_M = 2.0
FITS, CALM_PRIOR = 10, 0.02  # The latter is the weight of a guess that there is no wind, beside all the pictures' 1.


class Swath(NamedTuple):
    width_m: float
    right_m: float  # from the drone to its middle
    ahead_m: float
    blown_m: tuple[float, float]  # and then east and north, whichever way the nose points
    step_m: float  # between pictures
    speed_mps: float
    keeps_up: bool  # whether the camera has shown that it is quick enough for that step


def swath_of(pictures: Sequence[FlownPicture], height_m: float) -> Swath | None:
    """With the nose along the lane, and less the footprints' margins. None if no ground would count from there."""
    views = [
        replace(each.view, above_ground_m=(each.view.above_ground_m or 0.0) + height_m - each.height_m)
        for each in pictures
    ]
    corners = Cameras(views, [each.size for each in pictures]).footprints()
    if not (shown := ~np.isnan(corners[:, 0, 0])).any():
        return None
    # As complex numbers, these turn east and north into right and ahead.
    turns = np.exp(1j * np.radians([each.heading_deg for each in pictures]))[shown]
    blown_m = _blown_m(corners[shown].mean(axis=1) @ (1, 1j), turns)
    corners = corners[shown] - np.stack([(blown_m * turns).real, (blown_m * turns).imag], axis=-1)[:, None]
    middles, footprints = corners.mean(axis=1), shapely.make_valid(shapely.polygons(corners))
    along = shapely.linestrings(middles[:, None] + np.array([(0, -1e5), (0, 1e5)]))
    step_m = STEP * float(np.median(shapely.length(shapely.intersection(footprints, along))))
    # A lane leaves no hole where one footprint reaches the next. That is less than its width if the camera is askew.
    following = shapely.transform(footprints, lambda points: points + np.array([0, step_m]))
    bounds = shapely.bounds(shapely.intersection(footprints, following))
    if not len(bounds := bounds[~np.isnan(bounds[:, 0])]):
        return None
    left_m, right_m = float(np.percentile(bounds[:, 0], 75)), float(np.percentile(bounds[:, 2], 25))
    if min(right_m - left_m, step_m) < NARROWEST_M:
        return None
    # Turns are slower, and pictures that still wait make the others seem further apart.
    flown_mps = _percentile([each.speed_mps for each in pictures], 75, FASTEST_MPS)
    camera_mps = step_m / _percentile([each.interval_s for each in pictures], 25, step_m / FASTEST_MPS)
    speed_mps = round(max(min(flown_mps, camera_mps, FASTEST_MPS), SLOWEST_MPS), 1)
    width_m, ahead_m = (1 - SIDELAP) * (right_m - left_m), float(np.median(middles[:, 1]))
    offsets_m = (left_m + right_m) / 2, ahead_m, (blown_m.real, blown_m.imag)
    return Swath(width_m, *offsets_m, step_m, speed_mps, camera_mps >= STEP * SLOWEST_MPS)


def _blown_m(middles_m: Array, turns: Array) -> complex:
    """How far the drone's lean on the wind moves its pictures. That keeps its bearing, while a mount's tilt turns.

    Pictures far off the fit, as in turns, weigh little. If all have one heading, the mount is taken to be the cause.
    """
    terms, weights = np.stack([np.ones_like(turns), turns], axis=1), np.ones(len(turns))
    for _ in range(FITS):
        weighted = terms.conj().T * weights
        fit = np.linalg.solve(weighted @ terms + np.diag([0, CALM_PRIOR * weights.sum()]), weighted @ middles_m)
        weights = 1 / np.maximum(abs(middles_m - terms @ fit), 1.0)
    return complex(fit[1])


def _percentile(values: Sequence[float], percent: float, unknown: float) -> float:
    known = [each for each in values if each > 0]
    return float(np.percentile(known, percent)) if known else unknown


def narrowest(swaths: Sequence[Swath]) -> Swath:
    """What any of these cameras can fly, if they are mounted alike."""
    step_m, speed_mps = min(each.step_m for each in swaths), min(each.speed_mps for each in swaths)
    least = min(swaths, key=lambda each: each.width_m)
    return least._replace(step_m=step_m, speed_mps=speed_mps, keeps_up=all(each.keeps_up for each in swaths))
