"""How a camera saw the ground when it took a picture: its pose, its lens, and how well they are known.

Angles are those of an aircraft whose nose is the camera's axis and whose roof is the top of the upright picture: first
the yaw, clockwise from true north; then the pitch, which is -90 straight down; then the roll, right side down.
"""

import math
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class PoseErrors(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Standard deviations along each axis. The defaults are those of an autopilot with a plain GPS and compass."""

    position_m: float = 2.0
    height_m: float = 2.0
    tilt_deg: float = 3.0
    yaw_deg: float = 3.0


class View(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """None is unknown. Flight logs keep these fields in this order, so new ones go at the end."""

    above_ground_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None  # None: the mounting is neither reported nor configured
    roll_deg: float = 0.0
    hfov_deg: float | None = None  # across the upright picture's width
    errors: PoseErrors = PoseErrors()

    @property
    def lacks(self) -> str | None:
        """What must still be known to put the picture on the ground."""
        if self.pitch_deg is None:
            return "mounting"
        if self.hfov_deg is None:
            return "lens"
        if self.above_ground_m is None:
            return "height"
        return "heading" if self.yaw_deg is None else None


def rotation(yaw_deg: ArrayLike, pitch_deg: ArrayLike, roll_deg: ArrayLike) -> Array:
    """The matrices that turn (forward, right, down) into (north, east, down). A mount's goes right of its vehicle's."""
    angles = np.radians(np.broadcast_arrays(yaw_deg, pitch_deg, roll_deg))
    (sy, sp, sr), (cy, cp, cr) = np.sin(angles), np.cos(angles)
    rows = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def angles_deg(matrix: Array) -> tuple[float, float, float]:
    """The yaw, pitch and roll of one rotation. Straight down, where yaw and roll are the same turn, it is all yaw."""
    level = math.hypot(matrix[0, 0], matrix[1, 0])
    pitch = math.atan2(-matrix[2, 0], level)
    if level < 1e-6:
        yaw, roll = math.atan2(-matrix[0, 1], matrix[1, 1]), 0.0
    else:
        yaw, roll = math.atan2(matrix[1, 0], matrix[0, 0]), math.atan2(matrix[2, 1], matrix[2, 2])
    return math.degrees(yaw) % 360, math.degrees(pitch), math.degrees(roll)
