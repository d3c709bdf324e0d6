"""Chooses which of a stream's frames to examine, so that the ground is covered and little is examined twice."""

import math
from typing import NamedTuple

import numpy as np

from uav_runtime.common.result import Position
from uav_runtime.ground.footprint import Point, area_m2, offset_m, sides
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.projection import Cameras
from uav_runtime.ground.view import Array, View, rotation

OVERLAP = 1 / 3  # of one footprint with the next. A gust or a lost frame then leaves no gap.
TURN_DEG = 30.0  # A footprint that spins on the spot still overlaps the last, but its corners sweep new ground.
LEAST_GAP_S = 0.2  # No faster than this, however small the footprint.
HOVER_GAP_S = 5.0  # No slower than this, since a person may walk into the picture.
UNKNOWN_GAP_S = 1.0  # With no footprint. This covers the ground at 10 m/s from 25 m up.
STILL_M = 2.0  # A GPS wanders this far in a hover.


class Vantage(NamedTuple):
    """Where the camera was, and how it looked, at one time."""

    at: float
    position: Position | None
    view: View | None


class FramePicker:
    def __init__(self) -> None:
        self._last: Vantage | None = None
        self._last_footprint: list[Point] | None = None
        self._size = (math.nan, math.nan)

    def wants(self, vantage: Vantage) -> bool:
        """Whether a frame that was taken then is worth examining."""
        last = self._last
        if last is None or vantage.at - last.at >= HOVER_GAP_S:
            return True
        if vantage.at - last.at < LEAST_GAP_S:
            return False
        if _turn_deg(last.view, vantage.view) >= TURN_DEG:
            return True
        footprint = self._footprint(vantage)
        if footprint and self._last_footprint:
            return self._overlap(vantage, footprint) <= OVERLAP
        if footprint:  # It has just become known, so none of its ground counts as covered.
            return True
        return vantage.at - last.at >= UNKNOWN_GAP_S and not _moved_m(last.position, vantage.position) < STILL_M

    def picked(self, vantage: Vantage, size: tuple[int, int]) -> bool:
        """Notes a frame that will be examined. False if ground is known to lie between it and the last."""
        self._size = size
        footprint = self._footprint(vantage)
        joins = not (footprint and self._last_footprint) or self._overlap(vantage, footprint) > 0
        self._last, self._last_footprint = vantage, footprint
        return joins

    def _footprint(self, vantage: Vantage) -> list[Point] | None:
        if vantage.position is None or vantage.view is None or vantage.view.lacks:
            return None
        corners = Cameras([vantage.view], [self._size]).footprints()[0]
        return None if np.isnan(corners).any() else [(east, north) for east, north in corners.tolist()]

    def _overlap(self, vantage: Vantage, footprint: list[Point]) -> float:
        """The share of the footprint that the last frame showed."""
        assert self._last and self._last.position and self._last_footprint and vantage.position
        east_m, north_m = offset_m(vantage.position, self._last.position)
        last = [(east + east_m, north + north_m) for east, north in self._last_footprint]
        shared = footprint
        for start, end in sides(last):
            shared = _left_of(start, end, shared)
        return area_m2(shared) / max(area_m2(footprint), 1e-9)


def _moved_m(a: Position | None, b: Position | None) -> float:
    return ground_distance_m(a.lat_deg, a.lon_deg, b.lat_deg, b.lon_deg) if a and b else math.nan


def _rotation(view: View) -> Array:
    return rotation(view.yaw_deg or 0.0, view.pitch_deg or 0.0, view.roll_deg)


def _turn_deg(a: View | None, b: View | None) -> float:
    """The angle of the one turn that takes a view to the other. It is 0 if either direction is unknown."""
    if a is None or b is None or None in (a.yaw_deg, a.pitch_deg, b.yaw_deg, b.pitch_deg):
        return 0.0
    return math.degrees(math.acos(min(1.0, max(-1.0, ((_rotation(a) * _rotation(b)).sum() - 1) / 2))))


def _left_of(start: Point, end: Point, polygon: list[Point]) -> list[Point]:
    """The part of a convex polygon that is to the left of a line. Shapely is too heavy for the daemon."""

    def leftness(point: Point) -> float:
        return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])

    kept = []
    for a, b in sides(polygon):
        left_a, left_b = leftness(a), leftness(b)
        if left_a >= 0:
            kept.append(a)
        if left_a * left_b < 0:
            share = left_a / (left_a - left_b)
            kept.append((a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])))
    return kept
