"""Reads missions: `QGC WPL 110` text (.waypoints, .txt) and QGroundControl's .plan."""

import math
import re
from pathlib import Path
from typing import Annotated

import msgspec

from uav_runtime.errors import UserError
from uav_runtime.sensors.autopilot.config import Base
from uav_sitl.missions import ABOVE_HOME, ABOVE_SEA, ABOVE_TERRAIN, JUMP, LAST_NAVIGATION, NO_PLACE, Item, Mission

MAX_BYTES, MAX_ITEMS = 20_000_000, 10_000
_FRAMES = {f: f for f in (ABOVE_SEA, NO_PLACE, ABOVE_HOME, ABOVE_TERRAIN)} | {
    5: 0,
    6: 3,
    11: 10,
}  # and their _INT twins
_COLUMNS = ("index", "current", "frame", "command", "p1", "p2", "p3", "p4", "latitude", "longitude", "altitude", "auto")
_LARGEST = 2e9  # fits the protocol's 32-bit fields


def read_mission(path: Path) -> Mission:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES // 10**6} MB")
        return parse_mission(text)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except ValueError as error:
        raise UserError(f"{path} is not a usable mission: {error}") from error


def parse_mission(text: str) -> Mission:
    """Raises ValueError with the cause."""
    home, items = _plan(text) if text.lstrip().startswith("{") else _waypoints(text)
    if len(items) > MAX_ITEMS:
        raise ValueError(f"it has over {MAX_ITEMS:,} items")
    for number, item in enumerate(items, 1):
        if item.command == JUMP and not 1 <= item.params[0] <= len(items):
            raise ValueError(f"item {number} jumps to item {item.params[0]:g}, which is not there")
    moves = [item for item in items if item.command <= LAST_NAVIGATION]
    if not moves:
        raise ValueError("it has no take-off or waypoint")
    if not home.lat_deg and not home.lon_deg:  # Mission Planner saves this when no home was set
        first = next((item for item in moves if item.lat_deg or item.lon_deg), None)
        if first is None:
            raise ValueError("neither its home nor any waypoint has a place")
        home = Base(first.lat_deg, first.lon_deg, home.alt_msl_m)
    return Mission(home, items)


def _item(where: str, frame: float, command: float, values: list[float]) -> Item:
    """NaN means "no change" in MAVLink, for which ArduPilot takes 0."""
    *params, lat, lon, alt = values = [0.0 if math.isnan(value) else value for value in values]
    if frame not in _FRAMES:
        raise ValueError(f"{where}: frame {frame:g} is not one of latitude, longitude and altitude")
    if not (0 < command < 65536 and command == int(command)):
        raise ValueError(f"{where}: {command:g} is not a MAVLink command")
    if max(map(abs, values)) > _LARGEST:
        raise ValueError(f"{where}: {max(values, key=abs):g} is too large")
    if (frame != NO_PLACE or command <= LAST_NAVIGATION) and (abs(lat) > 90 or abs(lon) > 180):
        raise ValueError(f"{where}: {lat:g}, {lon:g} is not a latitude and a longitude")
    return Item(int(command), _FRAMES[int(frame)], tuple(params), lat, lon, alt)


def _home(lat_deg: float, lon_deg: float, alt_msl_m: float) -> Base:
    try:
        return Base(lat_deg, lon_deg, alt_msl_m)
    except ValueError as error:
        raise ValueError(f"its home's {error}") from None


def _waypoints(text: str) -> tuple[Base, list[Item]]:
    lines = [(n, line) for n, raw in enumerate(text.split("\n"), 1) if (line := raw.partition("#")[0].strip(" \t\r,;"))]
    start = next((i for i, (_, line) in enumerate(lines[:20]) if re.match(r"(?i)QGC\s+WPL", line)), None)
    if start is None:
        raise ValueError("it neither starts with `QGC WPL 110` nor is a QGroundControl .plan")
    if lines[start][1].split()[2:] != ["110"]:
        raise ValueError(f"it is {lines[start][1][:40]!r}, and only QGC WPL 110 is read")
    items: list[Item] = []
    for number, line in lines[start + 1 : start + MAX_ITEMS + 3]:
        # A comma separates only where nothing else does; otherwise it is a decimal comma.
        cells = re.split(r"\s*;\s*|\s+", line) if re.search(r";|[^,\s]\s", line) else line.split(",")
        if len(cells) != len(_COLUMNS):
            raise ValueError(f"line {number} has {len(cells)} columns, not {len(_COLUMNS)}")
        index, _, frame, command, *values, _ = (_number(c, n, number) for c, n in zip(cells, _COLUMNS, strict=True))
        if index != len(items):
            raise ValueError(f"line {number} is item {index:g}, but {len(items)} comes next (item 0 is home)")
        items.append(_item(f"line {number}", frame, command if items else 16, values))
    if not items:
        raise ValueError("it has no items")
    return _home(items[0].lat_deg, items[0].lon_deg, items[0].alt_m), items[1:]


def _number(cell: str, column: str, line: int) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError(f"line {line}: {column} is {cell[:40]!r}, which is not a number") from None


class _Transects(msgspec.Struct, rename="pascal"):
    items: "list[_PlanItem]" = []


class _PlanItem(msgspec.Struct, rename="camel"):
    type: str
    command: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    frame: Annotated[int, msgspec.Meta(ge=0, le=255)] = NO_PLACE
    params: list[float | None] = []
    coordinate: list[float | None] = []  # older files keep the last three parameters here
    do_jump_id: int | None = None
    complex_item_type: str = ""
    transects: _Transects | None = msgspec.field(default=None, name="TransectStyleComplexItem")


class _PlanMission(msgspec.Struct, rename="camel"):
    items: list[_PlanItem]
    planned_home_position: tuple[float, float, float | None] = (0.0, 0.0, 0.0)


class _Plan(msgspec.Struct, rename="camel"):
    file_type: str
    version: int
    mission: msgspec.Raw = msgspec.Raw()


def _plan(text: str) -> tuple[Base, list[Item]]:
    try:
        plan = msgspec.json.decode(text, type=_Plan)
        if (plan.file_type, plan.version) != ("Plan", 1):
            raise ValueError(f"it is a {plan.file_type[:40]!r} of version {plan.version}, and only Plan 1 is read")
        if not plan.mission:
            raise ValueError("this plan has no mission in it")
        mission = msgspec.json.decode(plan.mission, type=_PlanMission)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    simple: list[_PlanItem] = []
    for entry in mission.items:
        if entry.type != "SimpleItem" and not (entry.transects and entry.transects.items):
            kind = entry.complex_item_type or entry.type
            raise ValueError(f"its {kind[:40]!r} pattern is saved without waypoints: export the plan as .waypoints")
        simple += entry.transects.items if entry.transects else [entry]
    numbers: dict[float | None, int] = {entry.do_jump_id: number for number, entry in enumerate(simple, 1)}
    items = []
    for number, entry in enumerate(simple, 1):
        if len(values := [value or 0.0 for value in entry.params + entry.coordinate]) != 7:
            raise ValueError(f"item {number} has {len(values)} parameters, not 7")
        if entry.command == JUMP:
            if values[0] not in numbers:
                raise ValueError(f"item {number} jumps to item {values[0]:g}, which is not there")
            values[0] = numbers[values[0]]
        items.append(_item(f"item {number}", entry.frame, entry.command, values))
    lat, lon, alt = mission.planned_home_position
    return _home(lat, lon, alt or 0.0), items
