"""A pinhole camera on a vehicle. It works forwards, from the ground to the picture; the product works the other way."""

import functools
import io
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from uav_sitl.scenery import terrain
from uav_sitl.scenery.chart import Place
from uav_sitl.scenery.ground import PERSON_M, Ground, Target
from uav_sitl.scenery.terrain import SUBPIXEL_BITS, Array

Box = tuple[int, int, int, int]  # x0, y0, x1, y1

SIGHT_M = 2000.0  # Beyond this, east or north, all is haze.
_HAZE = (196, 206, 216)
_LOWEST_M = 0.2  # a camera on a landed vehicle
_MOST_SHRINKING = 1.5  # Terrain that is drawn smaller than this would shimmer, so a coarser level takes over.
_SENSOR_NOISE, _NOISE_SHIFTS = 3, 64  # grey levels, and how many places the sheet of noise has along each axis
_QUALITY = 75


class Pose(NamedTuple):
    """A vehicle's, with MAVLink's angles: the yaw clockwise from north, then the nose up, then the right side down."""

    place: Place
    height_m: float
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0


@dataclass(frozen=True)
class Picture:
    rgb: Array
    boxes: dict[Target, Box]  # of the targets whose waists are in it
    cut: dict[Target, Box]  # and of those that only reach into it

    def jpeg(self) -> bytes:
        Image.fromarray(self.rgb).save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
        return file.getvalue()


@dataclass(frozen=True)
class Camera:
    """By default it looks down, and sees 80 × 60 m from 60 m. The angles are those of the `[camera]` table."""

    size: tuple[int, int] = (1600, 1200)
    hfov_deg: float = 67.4
    pitch_deg: float = -90.0
    yaw_deg: float = 0.0
    roll_deg: float = 0.0
    stabilised: bool = False

    @property
    def table(self) -> dict[str, Any]:
        """The `[camera]` table that describes it."""
        return {name: value for name, value in vars(self).items() if name != "size"}

    @property
    def focal_px(self) -> float:
        return self.size[0] / 2 / math.tan(math.radians(self.hfov_deg) / 2)

    def picture(self, ground: Ground, pose: Pose, number: int = 0) -> Picture:
        """Pictures with different `number`s differ in their noise, as a real sensor's do."""
        view = _View(self, ground, pose)
        rgb = view.terrain()
        boxes, cut = view.draw_targets(rgb)
        top, left = divmod(number * 37 % _NOISE_SHIFTS**2, _NOISE_SHIFTS)
        noise = _noise_sheet(self.size)[top:, left:][: self.size[1], : self.size[0]]
        return Picture(cv2.addWeighted(rgb, 1, noise, 1, -128, dst=rgb), boxes, cut)

    def footprint(self, ground: Ground, pose: Pose) -> list[Place]:
        """The corners of all the ground in the picture, anticlockwise. There are none if it shows only sky."""
        view = _View(self, ground, pose)
        return [ground.chart.place(*corner) for corner in view.below + view.seen(SIGHT_M)]


class _View:
    """One camera in one pose. Points are in the chart's metres, east and north of the point below the camera."""

    def __init__(self, camera: Camera, ground: Ground, pose: Pose) -> None:
        self._size, self._ground, self._focal_px = camera.size, ground, camera.focal_px
        self.below, self._scale = np.array(ground.chart.point(pose.place)), ground.chart.scale(pose.place)
        self._height_m = max(pose.height_m, _LOWEST_M) * self._scale
        axes = np.array([(0.0, 1.0, 0.0), (1.0, 0.0, 0.0), (0.0, 0.0, -1.0)])  # ahead, right, down; in east, north, up
        tilt = (0.0, 0.0) if camera.stabilised else (pose.pitch_deg, pose.roll_deg)
        ahead, right, down = _turned(
            _turned(axes, pose.yaw_deg, *tilt), camera.yaw_deg, camera.pitch_deg, camera.roll_deg
        )
        width, height = camera.size
        rows = [self._focal_px * right + width / 2 * ahead, self._focal_px * down + height / 2 * ahead, ahead]
        self._to_picture = np.array(rows) * (1, 1, -self._height_m)  # from (east, north, 1) to (x, y, 1) × depth

    def seen(self, reach_m: float) -> Array:
        """The corners of what is in the picture, of the square that reaches this far each way."""
        x, y, depth = self._to_picture
        corners = [
            np.array([east * reach_m, north * reach_m, 1]) for east, north in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        ]
        for side in (x, y, self._size[0] * depth - x, self._size[1] * depth - y):
            kept = []
            for start, end in itertools.pairwise(corners + corners[:1]):
                if (inside := side @ start) >= 0:
                    kept.append(start)
                if (inside >= 0) != (side @ end >= 0):
                    kept.append(start + (end - start) * inside / (inside - side @ end))
            corners = kept
        return np.array(corners).reshape(-1, 3)[:, :2]

    def terrain(self) -> Array:
        """Far ground is drawn first and coarsely, and nearer ground over it."""
        layers, whole = [], self.seen(SIGHT_M)
        furthest_m = abs(whole).max(initial=0)
        for level in itertools.count():
            # A pixel's side on the ground, taken as the root of its area, grows with the range to the power of 1.5.
            range_m = (_MOST_SHRINKING * terrain.pixel_m(level) * self._focal_px * self._height_m**0.5) ** (2 / 3)
            reach_m = math.sqrt(max(range_m**2 - self._height_m**2, 0))
            if reach_m >= furthest_m:
                break
            if reach_m and len(corners := self.seen(reach_m)):
                layers.append((level, corners))
        if 0 < furthest_m < SIGHT_M * 0.999:  # There is no haze, so the furthest layer fills the picture.
            rgb = self._warped(level, whole, (0, 0, *self._size))
        else:
            rgb = np.tile(np.array(_HAZE, np.uint8), (self._size[1], self._size[0], 1))
            layers += [(level, whole)] if len(whole) else []
        for level, corners in reversed(layers):
            outline = self._pixels(corners).round().clip(0, np.subtract(self._size, 1)).astype(np.int32)
            left, top, width, height = window = cv2.boundingRect(outline)
            mask = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], (1,), offset=(-left, -top))
            cv2.copyTo(self._warped(level, corners, window), mask, rgb[top : top + height, left : left + width])
        return rgb

    def draw_targets(self, rgb: Array) -> tuple[dict[Target, Box], dict[Target, Box]]:
        boxes: dict[Target, Box] = {}
        cut: dict[Target, Box] = {}
        # Further off than this, a person is smaller than two pixels.
        if not len(seen := self.below + self.seen(min(SIGHT_M, PERSON_M * self._focal_px / 2))):
            return boxes, cut
        for target in self._ground.targets_between(seen.min(axis=0) - PERSON_M, seen.max(axis=0) + PERSON_M):
            waist = self._ground.chart.point(target.place) - self.below
            if self._to_picture[2] @ (*waist, 1) < PERSON_M:  # It is behind the camera, or all but touches it.
                continue
            parts = [(self._pixels(waist + corners * self._scale), colour) for corners, colour in target.parts()]
            for corners, colour in parts:
                outline = ((corners - 0.5) * 2**SUBPIXEL_BITS).round().astype(np.int32)
                cv2.fillConvexPoly(rgb, outline, colour, cv2.LINE_AA, SUBPIXEL_BITS)
            corners, middle = np.vstack([corners for corners, _ in parts]), self._pixels(waist[None])
            low, high = corners.min(axis=0).round().astype(int), corners.max(axis=0).round().astype(int)
            if (high >= 0).all() and (low <= self._size).all():
                inside = (middle >= 0).all() and (middle < self._size).all()
                (boxes if inside else cut)[target] = (*low.tolist(), *high.tolist())
        return boxes, cut

    def _pixels(self, points: Array) -> Array:
        """Measured from the picture's corner, so the middle of its first pixel is (0.5, 0.5)."""
        scaled = np.column_stack([points, np.ones(len(points))]) @ self._to_picture.T
        return np.asarray(scaled[:, :2] / scaled[:, 2:])

    def _warped(self, level: int, corners: Array, window: Any) -> Array:
        """The terrain that takes in `corners`, as it looks in a window of the picture: left, top, width and height."""
        low_m, high_m = self.below + corners.min(axis=0), self.below + corners.max(axis=0)
        patch, first_m = terrain.patch(self._ground.seed, level, low_m, high_m)
        (east_m, north_m), step_m = first_m - self.below, terrain.pixel_m(level)
        from_patch = np.array([(step_m, 0, east_m), (0, step_m, north_m), (0, 0, 1)])
        to_window = np.array([(1, 0, -0.5 - window[0]), (0, 1, -0.5 - window[1]), (0, 0, 1)])
        warp = to_window @ self._to_picture @ from_patch
        return cv2.warpPerspective(patch, warp, window[2:], borderMode=cv2.BORDER_REPLICATE)


def _turned(axes: Array, yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """Turns the axes (ahead, right, down) as a pilot would: each turn swings one of them towards another."""
    axes = axes.copy()
    for one, other, angle_deg in ((0, 1, yaw_deg), (2, 0, pitch_deg), (1, 2, roll_deg)):
        sin, cos = math.sin(math.radians(angle_deg)), math.cos(math.radians(angle_deg))
        axes[[one, other]] = cos * axes[one] + sin * axes[other], cos * axes[other] - sin * axes[one]
    return axes


@functools.lru_cache(2)
def _noise_sheet(size: tuple[int, int]) -> Array:
    """Grey noise round 128, a little larger than the picture."""
    shape = size[1] + _NOISE_SHIFTS, size[0] + _NOISE_SHIFTS
    grey = np.random.default_rng(0).integers(128 - _SENSOR_NOISE, 129 + _SENSOR_NOISE, shape, np.uint8)
    return cv2.merge([grey] * 3)
