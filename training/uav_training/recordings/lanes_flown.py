"""The keys of a scenario's `[sweep]`, from the tracks and the pictures in flight logs."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from uav_runtime.flightlog.records import Sample
from uav_runtime.ground.projection import Cameras, metres_per_deg
from uav_runtime.ground.view import View
from uav_runtime.ground.wobble import Wobble
from uav_training.sim.sweep.conditions import QUICK_WOBBLE
from uav_training.sim.traces import Array

MOVING_MPS = 2.0
ALONG_LANE = 0.94  # the cosine of 20°
SHORTEST_LANE = 0.5  # of the longest; a shorter leg is a part of a turn
MOST_WOBBLE_M = 100.0  # that a scenario takes
FEWEST_LANES = 2
SAME_LANE_M = 10.0  # Legs that are closer are one way out and back.
# Unless the drone flew this many times as far as Wi-Fi reached, its range is taken to be twice that.
OUT_OF_RANGE = 1.2


def footprint(views: Sequence[View], sizes: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """The views are in the order of their pictures, whose top is taken to be towards the nose."""
    if not views:
        return {}
    corners = Cameras(views, sizes).footprints(margin=False)
    corners = corners[np.isfinite(corners).all(axis=(1, 2))]
    if not len(corners):
        return {}
    sides_m = np.median(np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=-1), axis=0)
    return {
        "footprint_m": [round(float(sides_m[first::2].mean()), 1) for first in (1, 0)],
        "height_m": round(median(view.above_ground_m for view in views if view.above_ground_m is not None), 1),
        "wobble_m": round(min(median(map(Wobble().metres, views)) / QUICK_WOBBLE, MOST_WOBBLE_M), 1),
    }


def lanes(tracks: Sequence[Sequence[Sample]]) -> dict[str, Any]:
    """Each track is one run's samples, in order."""
    figures = [each for samples in tracks if (each := _lanes_of(samples))]
    if not figures:
        return {}
    medians = np.median(figures, axis=0).round(1).tolist()
    return dict(zip(("lane_m", "spacing_m", "speed_mps"), medians, strict=True))


def _lanes_of(samples: Sequence[Sample]) -> tuple[float, float, float] | None:
    fixes = np.array([(s.at_s, s.position.lon_deg, s.position.lat_deg) for s in samples if s.position]).reshape(-1, 3)
    if len(fixes) < 3:
        return None
    places_m = (fixes[:, 1:] - fixes[0, 1:]) * metres_per_deg(fixes[0, 2])
    steps_m = np.diff(places_m, axis=0)
    speeds_mps = np.hypot(*steps_m.T) / np.diff(fixes[:, 0])
    if not (moving := speeds_mps > MOVING_MPS).any():
        return None
    headings: Array = steps_m / np.hypot(*steps_m.T).clip(1e-9)[:, None]
    across, along = np.linalg.eigh(headings[moving].T @ headings[moving])[1].T
    way = np.sign(headings @ along) * (moving & (np.abs(headings @ along) > ALONG_LANE))
    turns = [0, *(np.flatnonzero(np.diff(way)) + 1), len(way)]
    legs = [places_m[start : end + 1] for start, end in pairwise(turns) if way[start]]
    lengths_m = np.array([abs((leg[-1] - leg[0]) @ along) for leg in legs])
    long = lengths_m >= SHORTEST_LANE * lengths_m.max(initial=0)
    if long.sum() < FEWEST_LANES:
        return None
    gaps_m = np.abs(np.diff(np.array([np.median(leg @ across) for leg in legs])[long]))
    if (spacing_m := float(np.median(gaps_m))) < SAME_LANE_M:
        return None
    return float(np.median(lengths_m[long])), spacing_m, float(np.median(speeds_mps[way != 0]))


def wifi_range(samples: Sequence[Sample]) -> dict[str, Any]:
    states = [(s.senses.distance_m, s.links["wifi"].up) for s in samples if "wifi" in s.links and s.senses.distance_m]
    reached_m = [distance_m for distance_m, up in states if up]
    if not reached_m:
        return {}
    range_m = float(np.percentile(reached_m, 99))
    return {"wifi_range_m": round(range_m if max(states)[0] > OUT_OF_RANGE * range_m else 2 * range_m)}
