"""The built-in missions, and what the bench adds to any other."""

import math

from uav_runtime.ground.geodesy import Base, moved
from uav_runtime.missions.items import (
    ABOVE_HOME,
    ABOVE_TERRAIN,
    CHANGE_SPEED,
    JUMP,
    LAND,
    LAST_NAVIGATION,
    RETURN,
    TAKEOFF,
    VTOL_LAND,
    VTOL_TAKEOFF,
    WAYPOINT,
    Item,
    Mission,
)

HEIGHT_M, SPEED_MPS = 60.0, 12.0
BUILT_IN = {  # metres ahead and to the right
    "survey": [(100, 0), (1000, 0), (1000, 80), (100, 80)],
    "out-and-back": [(1500, 0)],
}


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
