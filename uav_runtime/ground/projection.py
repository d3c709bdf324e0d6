"""Puts pictures on the ground, which is taken to be level: their footprints, and the sightings of their detections.

It works on many pictures at once. Places are in metres east and north of each picture's camera.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from uav_runtime.ground.geodesy import METRES_PER_DEG
from uav_runtime.ground.view import Array, View, rotation

COARSEST_PIXEL_M = 0.25  # With larger pixels, a person is under two of them across.
LEAST_FOOTPRINT_DIP_DEG = 15.0  # Below the horizon. Ground that is seen more flatly hides behind grass and bushes.
LEAST_SIGHTING_DIP_DEG = 10.0  # A ray that is flatter may miss its place by more than the way there.
NINE_IN_TEN = 2.146  # standard deviations: the radius that holds 9 in 10 of a round scatter
ONE_SIDED = 1.96  # standard deviations: a side of a footprint moves further in than this 1 time in 40

# What a sighting's radius allows for where the view is unknown.
HIGHEST_M = 120.0  # the legal ceiling in most countries
WIDEST_CORNER_DEG = 50.0  # from the axis to the corner of a wide lens

_ECCENTRICITY_SQUARED = 0.00669437999014  # of WGS 84
_CORNERS = np.array([(0.0, 0.0), (0.0, 1.0), (1.0, 1.0), (1.0, 0.0)])  # anticlockwise on the ground, from above
_NEXT, _BEFORE = [1, 2, 3, 0], [3, 0, 1, 2]


class Cameras:
    """A row for each picture. `sizes` are the upright pictures' widths and heights, with NaN where unknown."""

    def __init__(self, views: Sequence[View], sizes: Sequence[tuple[float, float]]) -> None:
        rows = [
            (
                *(view.above_ground_m, view.yaw_deg, view.pitch_deg, view.roll_deg, view.hfov_deg),
                *(view.errors.position_m, view.errors.height_m, view.errors.tilt_deg, view.errors.yaw_deg),
            )
            for view in views
        ]
        columns = np.array(rows, float).reshape(-1, 9)
        columns[~(abs(columns) < 1e6)] = math.nan  # A damaged record may hold anything.
        height_m, yaw_deg, pitch_deg, roll_deg, hfov_deg = columns.T[:5, :, None]
        self._position_error_m, self._height_error_m = columns.T[5:7, :, None]
        self._tilt_error, self._yaw_error = np.radians(columns.T[7:, :, None])
        self._height_m = np.maximum(height_m, 0.0)
        self._has_heading = ~np.isnan(yaw_deg)
        self._turn = rotation(np.nan_to_num(yaw_deg), pitch_deg, roll_deg)[:, 0]
        size = np.array(sizes, float).reshape(-1, 1, 2)
        self._size = np.where(size >= 1, size, math.nan)
        hfov_deg = np.where((hfov_deg > 0.01) & (hfov_deg < 180), hfov_deg, math.nan)
        self._focal_px = self._size[..., 0] / 2 / np.tan(np.radians(hfov_deg) / 2)

    def footprints(self, margin: bool = True) -> Array:
        """Each picture's four corners, anticlockwise. They are NaN if it is unknown, or shows nothing well enough.

        With the `margin`, each side is moved in by as far as the pose's errors may have moved it.
        """
        with np.errstate(all="ignore"):
            rays = self._near_enough(self._rays(_CORNERS * self._size))
            corners = self._height_m[..., None] * rays[..., :2] / rays[..., 2:]
            sides = corners[:, _NEXT] - corners
            if margin:
                corners = self._less_margin(corners, sides, rays)
            # A side that has turned round has been eaten up by the margins.
            whole = (((corners[:, _NEXT] - corners) * sides).sum(axis=-1) > 0).all(axis=1)
        return np.where((whole & self._has_heading[:, 0])[:, None, None], corners, math.nan)

    def sightings(self, pixels: Array) -> tuple[Array, Array]:
        """Where one pixel of each picture lies, and the radius that holds it 9 times in 10. NaN near the horizon.

        Where the view is not known well enough, the place is the camera's, and the radius says so. A NaN pixel may be
        anywhere in its picture.
        """
        with np.errstate(all="ignore"):
            rays = self._rays(np.asarray(pixels, float).reshape(-1, 1, 2))
            slope = rays[..., :2] / rays[..., 2:]
            out = np.linalg.norm(slope, axis=-1)  # metres out for each metre down
            along_m, across_m = self._errors_m(out)
            major_m, minor_m = np.maximum(along_m, across_m), np.minimum(along_m, across_m)
            # This fits the circle that holds 9 in 10 of an oval scatter to within 1 %.
            radius_m = major_m * (1.645 + (NINE_IN_TEN - 1.645) * np.nan_to_num(minor_m / major_m) ** 2.4)
            too_flat = rays[..., 2] < math.sin(math.radians(LEAST_SIGHTING_DIP_DEG)) * np.linalg.norm(rays, axis=-1)
            placed = self._has_heading & ~np.isnan(radius_m)
            places = np.where(placed[..., None], self._height_m[..., None] * slope, 0.0)
            radius_m = np.where(placed, radius_m, self._reach_m(out))
        return np.where(too_flat[..., None], math.nan, places)[:, 0], np.where(too_flat, math.nan, radius_m)[:, 0]

    def pixel_m(self) -> Array:
        """The width of the ground in each picture's middle pixel. NaN if it is unknown, or sky."""
        down = self._turn[:, 2, :1]
        return np.asarray(self._height_m / np.where(down > 1e-9, down, math.nan) / self._focal_px)[:, 0]

    def error_m(self) -> Array:
        """The standard deviation, along each axis, of the place straight below each camera."""
        return self._errors_m(np.zeros(1))[0][:, 0]

    def to_pixels(self) -> Array:
        """Each picture's homography from the ground to its pixels. NaN if its view is not known well enough."""
        ground = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]) + self._height_m[..., None] * np.diag([0, 0, 1])
        forward, *across = np.moveaxis(self._turn.transpose(0, 2, 1) @ ground, 1, 0)
        rows = [self._focal_px * across[axis] + self._size[..., axis] / 2 * forward for axis in (0, 1)]
        return np.where(self._has_heading[..., None], np.stack([*rows, forward], axis=1), math.nan)

    def _rays(self, pixels: Array) -> Array:
        """East, north and down, for a step of one along the camera's axis."""
        offsets = (pixels - self._size / 2) / self._focal_px[..., None]
        in_camera = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=-1)
        return np.asarray(in_camera @ self._turn.transpose(0, 2, 1))[..., [1, 0, 2]]

    def _near_enough(self, rays: Array) -> Array:
        """Slides each corner that is too far off along a side of the picture, until it is not."""
        flattest = math.sin(math.radians(LEAST_FOOTPRINT_DIP_DEG)) * np.linalg.norm(rays, axis=-1)
        spare = rays[..., 2] - np.maximum(flattest, self._height_m / (COARSEST_PIXEL_M * self._focal_px))
        towards = np.where(spare[:, _NEXT] > spare[:, _BEFORE], _NEXT, _BEFORE)
        its_spare = np.take_along_axis(spare, towards, axis=1)
        share = np.where(spare >= 0, 0.0, np.where(its_spare > 0, spare / (spare - its_spare), math.nan))
        return np.asarray(rays + share[..., None] * (np.take_along_axis(rays, towards[..., None], axis=1) - rays))

    def _errors_m(self, out: Array) -> tuple[Array, Array]:
        """The standard deviations of a point on the ground, along the way out to it and across that."""
        tilt_m, position_m = self._height_m * self._tilt_error, self._position_error_m
        along_m = np.sqrt(position_m**2 + (tilt_m * (1 + out**2)) ** 2 + (self._height_error_m * out) ** 2)
        return along_m, np.sqrt(position_m**2 + tilt_m**2 + (self._height_m * out * self._yaw_error) ** 2)

    def _less_margin(self, corners: Array, sides: Array, rays: Array) -> Array:
        inwards = sides[..., ::-1] * (-1, 1) / np.linalg.norm(sides, axis=-1, keepdims=True)
        out = np.linalg.norm(rays[..., :2], axis=-1) / rays[..., 2]
        along_m, across_m = self._errors_m(out)
        outwards = np.nan_to_num(corners / np.linalg.norm(corners, axis=-1, keepdims=True))

        def moved_in(ends: list[int] | slice) -> Array:
            share_along = (outwards[:, ends] * inwards).sum(axis=-1) ** 2
            error_m = np.sqrt(share_along * along_m[:, ends] ** 2 + (1 - share_along) * across_m[:, ends] ** 2)
            return np.asarray(corners[:, ends] + inwards * ONE_SIDED * error_m[..., None])

        starts = moved_in(np.s_[:])
        steps = moved_in(_NEXT) - starts
        shares = _cross(starts[:, _BEFORE] - starts, steps[:, _BEFORE]) / _cross(steps, steps[:, _BEFORE])
        return np.asarray(starts + shares[..., None] * steps)  # where each side meets the one before

    def _reach_m(self, out: Array) -> Array:
        """How far from the camera a pixel can be. Whatever is unknown is taken at its worst."""
        to_corner = np.arctan(np.linalg.norm(self._size / 2, axis=-1) / self._focal_px)
        from_below = np.arccos(np.clip(self._turn[:, 2, :1], -1, 1))
        furthest = from_below + np.nan_to_num(to_corner, nan=math.radians(WIDEST_CORNER_DEG))
        angle = np.where(np.isnan(out), furthest, np.arctan(out)) + NINE_IN_TEN * self._tilt_error
        angle = np.fmin(angle, math.radians(90 - LEAST_SIGHTING_DIP_DEG))
        height_m = np.nan_to_num(self._height_m + self._height_error_m, nan=HIGHEST_M)
        return np.asarray(height_m * np.tan(angle) + NINE_IN_TEN * np.nan_to_num(self._position_error_m))


def metres_per_deg(lat_deg: ArrayLike) -> Array:
    """Of longitude and of latitude, along a last axis. They are the ellipsoid's: the sphere is up to 0.7 % out."""
    lat = np.radians(lat_deg)
    squash = 1 - _ECCENTRICITY_SQUARED * np.sin(lat) ** 2
    east, north = np.maximum(np.cos(lat), 1e-6), (1 - _ECCENTRICITY_SQUARED) / squash
    return np.asarray(METRES_PER_DEG * np.stack([east, north], axis=-1) / np.sqrt(squash)[..., None])


def holds(corners: Array, points: Array) -> Array:
    """Whether each footprint has its point inside it."""
    return np.asarray((_cross(corners[..., _NEXT, :] - corners, points[..., None, :] - corners) > 0).all(axis=-1))


def _cross(a: Array, b: Array) -> Array:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
