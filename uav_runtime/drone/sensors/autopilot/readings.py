"""What the daemon learns from the autopilot link, and what it shows there."""

from typing import Literal

import msgspec

Origin = Literal["base", "home", "takeoff"]  # "takeoff" stands in for a home that the autopilot does not give


class Flight(msgspec.Struct, frozen=True):
    """The vehicle's state; None is unknown or stale."""

    distance_m: float | None = None  # in three dimensions, from `origin`
    height_m: float | None = None  # above home
    speed_mps: float | None = None  # over the ground
    battery_pct: float | None = None
    battery_v: float | None = None
    origin: Origin | None = None


class GroundStatus(msgspec.Struct):
    """What the ground station is shown."""

    route: str | None = None  # of the latest task
    wifi_mbps: float | None = None  # None: down or absent
    lte_mbps: float | None = None
    lte_left_pct: float | None = None
    warnings: dict[str, str] = {}  # stable code -> short text
