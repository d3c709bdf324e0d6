"""Reads missions as `QGC WPL 110` text (.waypoints, .txt) and QGroundControl's .plan, and writes the first."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.ground.geodesy import Base
from uav_runtime.missions.items import (
    ABOVE_HOME,
    ABOVE_SEA,
    ABOVE_TERRAIN,
    JUMP,
    LAST_NAVIGATION,
    NO_PLACE,
    SET_HOME,
    TAKEOFF,
    VTOL_TAKEOFF,
    WAYPOINT,
    Item,
    Mission,
)
from uav_runtime.system.spreadsheets import is_error_value
from uav_runtime.system.text_files import read_text

MAX_BYTES, MAX_ITEMS = 20_000_000, 10_000
_INT_FRAMES = {5: ABOVE_SEA, 6: ABOVE_HOME, 11: ABOVE_TERRAIN}  # MAVLink's _INT frames mean the same as these
_FRAMES = {frame: frame for frame in (ABOVE_SEA, NO_PLACE, ABOVE_HOME, ABOVE_TERRAIN)} | _INT_FRAMES
_COLUMNS = ("index", "current", "frame", "command", "p1", "p2", "p3", "p4", "latitude", "longitude", "altitude", "auto")
_PADDING = " \t\r,;"  # a spreadsheet fills short rows with separators
_TITLE = re.compile(r"(?i)QGC\s+WPL")
_LARGEST = 2e9  # fits the protocol's 32-bit fields


def read_mission(path: Path) -> Mission:
    try:
        return parse_mission(read_text(path, MAX_BYTES))
    except ValueError as error:
        raise UserError(f"{path} is not a usable mission: {error}") from error


def parse_mission(text: str) -> Mission:
    """Raises ValueError with the cause."""
    home, items = _plan(text) if text.lstrip().startswith("{") else _waypoints(text)
    if len(items) > MAX_ITEMS:
        raise ValueError(f"it has over {MAX_ITEMS:,} items")
    moves = [item for item in items if item.command <= LAST_NAVIGATION]
    if not moves:
        raise ValueError("it has no take-off or waypoint")
    if not home.lat_deg and not home.lon_deg:  # the file has no home, or Mission Planner saved it with none set
        first = next((item for item in moves if item.lat_deg or item.lon_deg), None)
        if first is None:
            raise ValueError("neither its home nor any waypoint has a place")
        home = Base(first.lat_deg, first.lon_deg, home.alt_msl_m)
    return Mission(home, items)


def waypoints_text(mission: Mission) -> str:
    """With tabs and no comments, which is all that some ground stations read. Item 0 is the home."""
    home = mission.home
    first = Item(WAYPOINT, ABOVE_SEA, lat_deg=home.lat_deg, lon_deg=home.lon_deg, alt_m=home.alt_msl_m or 0.0)
    lines = ["QGC WPL 110"]
    for number, item in enumerate([first, *mission.items]):
        values = (f"{each:.7f}" for each in (*item.params, item.lat_deg, item.lon_deg, item.alt_m))
        lines.append("\t".join(map(str, (number, int(not number), item.frame, item.command, *values, 1))))
    return "\n".join(lines) + "\n"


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


def is_waypoints(text: str) -> bool:
    return bool(_TITLE.search(text))


def waypoint_items(text: str) -> list[Item]:
    """Unlike a mission, they may be only a fence."""
    return _waypoints(text)[1]


def uncommented_lines(text: str) -> list[tuple[int, str]]:
    """Those that are not empty, with their numbers."""
    return [(n, line) for n, raw in enumerate(text.split("\n"), 1) if (line := _uncommented(raw))]


def _waypoints(text: str) -> tuple[Base, list[Item]]:
    lines = uncommented_lines(text)
    start = next((i for i, (_, line) in enumerate(lines[:20]) if _TITLE.match(line)), None)
    if start is None:
        raise ValueError("it neither starts with `QGC WPL 110` nor is a QGroundControl .plan")
    if lines[start][1].split()[2:] != ["110"]:
        raise ValueError(f"it is {lines[start][1][:40]!r}, and only QGC WPL 110 is read")
    rows: dict[float, Item] = {}  # by the number that the file gives each
    for number, line in lines[start + 1 : start + MAX_ITEMS + 3]:
        if len(cells := cells_of(line)) != len(_COLUMNS):
            raise ValueError(f"line {number} has {len(cells)} columns, not {len(_COLUMNS)}")
        index, _, frame, command, *values, _ = (_number(c, n, number) for c, n in zip(cells, _COLUMNS, strict=True))
        if not (index.is_integer() and index > next(reversed(rows), -1)):
            raise ValueError(f"line {number} is item {index:g}, but items need whole numbers that rise, from 0 or more")
        if index == 0 and command in (0, SET_HOME):  # other ways to write the home row
            command = WAYPOINT
        rows[index] = _item(f"line {number}", frame, command, values)
    if not rows:
        raise ValueError("it has no items")
    home = _take_home(rows)
    return home, _renumbered(list(rows.items()))


def _uncommented(line: str) -> str:
    """A row whose number is a spreadsheet's error value looks like a comment, but dropping it would lose a waypoint."""
    cells = cells_of(row := line.strip(_PADDING))
    if len(cells) == len(_COLUMNS) and is_error_value(cells[0]):
        return row
    return row.partition("#")[0].strip(_PADDING)


def cells_of(line: str) -> list[str]:
    """A comma separates only where nothing else does; otherwise it is a decimal comma."""
    return re.split(r";\s*|\s+(?:;\s*)?", line) if re.search(r";|[^,\s]\s", line) else line.split(",")


def _take_home(rows: dict[float, Item]) -> Base:
    """Removes the first row if it is the home: a waypoint that is numbered 0, or that lies on the ground."""
    (index, first), *rest = rows.items()
    moves = [item for _, item in rest if item.command <= LAST_NAVIGATION]
    others_above_sea = any(map(_above_sea, moves))
    before_takeoff = bool(moves) and moves[0].command in (TAKEOFF, VTOL_TAKEOFF)
    on_the_ground = first.frame == ABOVE_SEA and (before_takeoff or not others_above_sea)
    if first.command == WAYPOINT and (index == 0 or on_the_ground):
        del rows[index]
        return _home(first.lat_deg, first.lon_deg, first.alt_m)
    if others_above_sea or _above_sea(first):
        raise ValueError("it has heights above sea level, but no home to give the ground's: add home as item 0")
    return Base(0.0, 0.0, 0.0)


def _above_sea(item: Item) -> bool:
    return item.command <= LAST_NAVIGATION and item.frame == ABOVE_SEA and item.alt_m != 0


def _renumbered(named: Sequence[tuple[float | None, Item]]) -> list[Item]:
    """Jumps name their targets as the file does. An autopilot counts the items from 1."""
    numbers = {name: number for number, (name, _) in enumerate(named, 1)}
    items = []
    for number, (name, item) in enumerate(named, 1):
        if item.command == JUMP:
            target, *others = item.params
            if target not in numbers:
                raise ValueError(f"item {name or number:g} jumps to item {target:g}, which is not there")
            item = item._replace(params=(numbers[target], *others))
        items.append(item)
    return items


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
    do_jump_id: float | None = None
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
    named: list[tuple[float | None, Item]] = []
    for number, entry in enumerate(simple, 1):
        if len(values := [value or 0.0 for value in entry.params + entry.coordinate]) != 7:
            raise ValueError(f"item {number} has {len(values)} parameters, not 7")
        named.append((entry.do_jump_id, _item(f"item {number}", entry.frame, entry.command, values)))
    lat, lon, alt = mission.planned_home_position
    return _home(lat, lon, alt or 0.0), _renumbered(named)
