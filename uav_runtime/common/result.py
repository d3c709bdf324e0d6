"""The answer to a task."""

from typing import Any, Literal

import msgspec

from uav_runtime.common.picture_check import Blindness

Status = Literal["ok", "expired", "dropped", "failed"]
EnergySource = Literal["measured", "dvfs", "assumed", "modelled"]


class Position(msgspec.Struct, frozen=True):
    """Where the drone (not the target) was when a picture was taken."""

    lat_deg: float
    lon_deg: float
    alt_msl_m: float | None  # a camera's EXIF may lack these
    height_m: float | None  # above home
    heading_deg: float | None = None
    gps_time_s: float | None = None  # Unix seconds by the autopilot's GPS clock


class Sighting(msgspec.Struct, frozen=True, gc=False):
    """Where a detection is on the ground."""

    lat_deg: float
    lon_deg: float
    error_m: float  # the radius that holds the object 9 times in 10


class Result(msgspec.Struct, kw_only=True):
    """Every accepted task gets exactly one of these, by its deadline at the latest."""

    status: Status
    output: Any = None
    error: str | None = None
    route: str | None = None  # "local", "wifi" or "lte"; None if the task never got one
    latency_s: float = 0.0
    energy_j: float = 0.0  # spent on the drone, abandoned attempts included
    energy_source: EnergySource = "modelled"
    position: Position | None = None
    workload: str = ""
    model_hash: str | None = None
    made_by: str | None = None  # the workload with its settings, such as "anomaly 3fa2c1d8 threshold=0.5"
    # A flight log leaves these out, since they follow from its record's `view` and `check`.
    sightings: list[Sighting | None] = []  # one for each of the output's detections
    blind: Blindness | None = None  # why the picture does not show its ground
