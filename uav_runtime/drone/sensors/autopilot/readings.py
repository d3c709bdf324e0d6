"""What the daemon learns from the autopilot link, and what it shows there."""

from typing import Literal, NamedTuple

import msgspec

from uav_runtime.common.result import Position
from uav_runtime.ground.view import Array

Origin = Literal["base", "home", "takeoff"]  # "takeoff" stands in for a home that the autopilot does not give
Angles = tuple[float, float, float]  # yaw, pitch and roll in degrees, as in `ground.view`


class Flight(msgspec.Struct, frozen=True):
    """The vehicle's state; None is unknown or stale."""

    distance_m: float | None = None  # in three dimensions, from `origin`
    height_m: float | None = None  # above home
    speed_mps: float | None = None  # over the ground
    battery_pct: float | None = None
    battery_v: float | None = None
    origin: Origin | None = None
    gimbal_pitch_deg: float | None = None  # -90 is straight down


class Ground(NamedTuple):
    """Below the vehicle."""

    alt_msl_m: float
    error_m: float  # of a height above it


class Shot(NamedTuple):
    """A picture that the autopilot had a camera take."""

    at: float  # on our monotonic clock
    error_s: float
    position: Position
    attitude: Angles
    follows_lost: bool = False  # The report of the shot before it did not come.


class Pose(NamedTuple):
    """What the autopilot knew at one moment, beside the position. None is unknown."""

    attitude: Angles | None = None
    unseen_s: float = 0.0  # the time to the nearest reading of the angles
    from_home_m: float = 0.0  # over the ground
    ground: Ground | None = None
    gimbal: Array | None = None  # the camera's rotation from the horizon and the vehicle's heading
    has_gimbal: bool = False  # One had reported by then.


class GroundStatus(msgspec.Struct):
    """What the ground station is shown."""

    route: str | None = None  # of the latest task
    wifi_mbps: float | None = None  # None: down or absent
    lte_mbps: float | None = None
    lte_left_pct: float | None = None
    warnings: dict[str, str] = {}  # stable code -> short text
