"""Missions as ArduPilot takes them, and the built-in ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from uav_runtime.ground.geodesy import Base, moved

# MAV_CMD and MAV_FRAME
WAYPOINT, LOITER_FOREVER, RETURN, LAND, TAKEOFF, VTOL_TAKEOFF, VTOL_LAND = 16, 17, 20, 21, 22, 84, 85
LAST_NAVIGATION, DELAY, JUMP, CHANGE_SPEED, SET_HOME = 95, 112, 177, 178, 179
ABOVE_SEA, NO_PLACE, ABOVE_HOME, ABOVE_TERRAIN = 0, 2, 3, 10

HEIGHT_M, SPEED_MPS = 60.0, 12.0
BUILT_IN = {  # metres ahead and to the right
    "survey": [(100, 0), (1000, 0), (1000, 80), (100, 80)],
    "out-and-back": [(1500, 0)],
}


class Item(NamedTuple):
    command: int
    frame: int = ABOVE_HOME
    params: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    lat_deg: float = 0.0  # where a command has no place, these are its last three parameters
    lon_deg: float = 0.0
    alt_m: float = 0.0


class Mission(NamedTuple):
    home: Base
    items: Sequence[Item]  # numbered from 1, as jumps count them

    @property
    def endless(self) -> bool:
        return any(i.command == LOITER_FOREVER or (i.command == JUMP and i.params[1] < 0) for i in self.items)


def built_in(name: str, home: Base, bearing_deg: float = 0.0) -> Mission:
    cos, sin = math.cos(math.radians(bearing_deg)), math.sin(math.radians(bearing_deg))
    items = [Item(TAKEOFF, alt_m=HEIGHT_M / 3), Item(CHANGE_SPEED, params=(1, SPEED_MPS, -1, 0))]
    for ahead_m, right_m in BUILT_IN[name]:
        lat, lon = moved(home.lat_deg, home.lon_deg, ahead_m * cos - right_m * sin, ahead_m * sin + right_m * cos)
        items.append(Item(WAYPOINT, lat_deg=lat, lon_deg=lon, alt_m=HEIGHT_M))
    overhead = Item(WAYPOINT, lat_deg=home.lat_deg, lon_deg=home.lon_deg, alt_m=HEIGHT_M / 3)
    return Mission(home, [*items, overhead, Item(RETURN)])


def flyable(mission: Mission) -> Mission:
    """Adds a take-off and a way home, if missing. Heights above terrain become above home: the ground is flat."""
    items = [item._replace(frame=ABOVE_HOME) if item.frame == ABOVE_TERRAIN else item for item in mission.items]
    moves = [item.command for item in items if item.command <= LAST_NAVIGATION]
    if moves[0] not in (TAKEOFF, VTOL_TAKEOFF):
        items = [i._replace(params=(i.params[0] + 1, *i.params[1:])) if i.command == JUMP else i for i in items]
        items.insert(0, Item(TAKEOFF, alt_m=HEIGHT_M / 3))
    if moves[-1] not in (RETURN, LAND, VTOL_LAND):
        items.append(Item(RETURN))
    return Mission(mission.home, items)
