"""What `GET /fleet` and the edge's `status --json` give. `null` is unknown. Fields are only ever added."""

from typing import Any, Literal

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position
from uav_runtime.protocol.condition import FollowingCondition, LinkCondition

FLEET_FORMAT = 1
DroneState = Literal["heard", "silent", "never_heard", "refused"]
# By the first part of a fault's code.
DEVICES = {
    "wifi": "Wi-Fi",
    "lte": "LTE",
    "modem": "LTE modem",
    "interface": "Network interface",
    "autopilot": "Autopilot",
    "camera": "Camera",
    "watch": "Camera's folder",
    "backlog": "Backlog",
    "disk": "Card",
    "board": "Board",
}


class Judgement(msgspec.Struct, frozen=True):
    answer: Literal["yes", "no", "unknown"]
    why: str | None = None  # It may also qualify a yes.


class FleetDrone(msgspec.Struct, kw_only=True):
    """Of a drone that is not heard, all but the links' states is its last word."""

    name: str
    state: DroneState
    heard_s_ago: float | None = None
    run: str | None = None
    release: str | None = None
    position: Position | None = None
    position_age_s: float | None = None
    flying: bool | None = None
    links: dict[str, LinkCondition] = {}
    battery_pct: float | None = None
    backlog: int | None = None
    unsent_finds: int | None = None
    workloads: dict[str, str] = {}
    actor: str | None = None
    following: FollowingCondition | None = None
    faults: list[Diagnosis] = []  # the worst first
    ready: Judgement  # to fly
    safe_to_switch_off: Judgement


class Fleet(msgspec.Struct, kw_only=True):
    """All but `drones` is the edge's own."""

    format: int = FLEET_FORMAT
    release: str
    workloads: dict[str, str] = {}
    search: dict[str, Any] | None = None  # the current one's id, name, title and start; the page's process adds it
    faults: list[Diagnosis] = []
    drones: list[FleetDrone] = []


def duration(seconds: float) -> str:
    for unit, size_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds / size_s:.0f} {unit}"
    return f"{seconds:.0f} s"
