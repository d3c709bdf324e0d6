"""A mission as ArduPilot takes it."""

from collections.abc import Sequence
from typing import NamedTuple

from uav_runtime.ground.geodesy import Base

# MAV_CMD and MAV_FRAME
WAYPOINT, LOITER_FOREVER, RETURN, LAND, TAKEOFF, VTOL_TAKEOFF, VTOL_LAND = 16, 17, 20, 21, 22, 84, 85
LAST_NAVIGATION, DELAY, JUMP, CHANGE_SPEED, SET_HOME = 95, 112, 177, 178, 179
YAW, TRIGGER_EVERY = 115, 206  # CONDITION_YAW, and DO_SET_CAM_TRIGG_DIST
FENCE_IN, FENCE_OUT = 5001, 5002  # a corner of a polygon to stay in, or out of
ABOVE_SEA, NO_PLACE, ABOVE_HOME, ABOVE_TERRAIN = 0, 2, 3, 10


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
