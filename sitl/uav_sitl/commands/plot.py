"""Draws each picture's route along the track, and against time and distance, as SVG. Each drone has a row."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from uav_runtime.ground.geodesy import METRES_PER_DEG
from uav_sitl.commands.display import COLOURS, MISSED, route_of
from uav_sitl.flights.flying import FlyingDrone

_SIDE, _WIDE, _LEFT, _TOP = 340, 620, 75, 40  # pixels: a panel's height, the second one's width, and the margins
_ROW = _TOP + _SIDE + 50
_LEAST_SPAN_M, _LEAST_SPAN_S = 20, 2


class _Axis(NamedTuple):
    label: str
    values: list[float]
    least_span: float


def plot(drones: Sequence[FlyingDrone]) -> str:
    size = f'width="{2 * _LEFT + _SIDE + _WIDE + 30}" height="{_TOP + _ROW * len(drones)}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">',
        f'<rect {size} fill="white"/>',
        _text(_LEFT, 28, "Where each picture was processed (emulated radios and board)", "start", 17),
    ]
    for row, each in enumerate(drones):
        parts += [f'<g transform="translate(0 {_TOP + _ROW * row})">', *_row(each), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _row(drone: FlyingDrone) -> Iterator[str]:
    counts = Counter(map(route_of, drone.shots))
    yield _text(_LEFT, 28, drone.name, "start", 14)
    for order, route in enumerate(COLOURS, 1):
        yield _mark(x := _LEFT + 100 * order, 24, route)
        yield _text(x + 10, 28, f"{route} {counts[route]}", "start")
    track = [(shot, shot.place) for shot in drone.shots if shot.place]
    if not track:
        yield _text(_LEFT, _TOP + 20, "It had no GPS fix, so there is no track.", "start")
        return
    origin, routes = track[0][1].position, [route_of(shot) for shot, _ in track]
    east_m_per_deg = METRES_PER_DEG * math.cos(math.radians(origin.lat_deg))
    east = [math.remainder(place.position.lon_deg - origin.lon_deg, 360) * east_m_per_deg for _, place in track]
    north = [(place.position.lat_deg - origin.lat_deg) * METRES_PER_DEG for _, place in track]
    span_m = max(max(east) - min(east), max(north) - min(north), _LEAST_SPAN_M)
    yield from _panel(_LEFT, _SIDE, _Axis("metres east", east, span_m), _Axis("metres north", north, span_m), routes)
    times = _Axis("seconds", [shot.time_s for shot, _ in track], _LEAST_SPAN_S)
    distances = _Axis("metres from home", [place.distance_m for _, place in track], _LEAST_SPAN_M)
    yield from _panel(2 * _LEFT + _SIDE, _WIDE, times, distances, routes)


def _scale(axis: _Axis, start: float, length: float) -> tuple[Callable[[float], float], list[float]]:
    """Returns a function from values to pixels, and up to seven round values to mark."""
    _, values, least_span = axis
    span = 1.1 * max(max(values) - min(values), least_span)
    low = (max(values) + min(values) - span) / 2
    unit = 10 ** math.floor(math.log10(span / 7))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= span / 7)
    ticks = [step * index for index in range(math.ceil(low / step), math.floor((low + span) / step) + 1)]
    return lambda value: start + length * (value - low) / span, ticks


def _panel(left: int, width: int, across: _Axis, up: _Axis, routes: list[str]) -> Iterator[str]:
    bottom = _TOP + _SIDE
    (to_x, x_ticks), (to_y, y_ticks) = _scale(across, left, width), _scale(up, bottom, -_SIDE)
    for tick in x_ticks:
        yield f'<path d="M{to_x(tick):.1f} {_TOP}V{bottom}" stroke="#eee"/>'
        yield _text(to_x(tick), bottom + 16, f"{tick:g}")
    for tick in y_ticks:
        yield f'<path d="M{left} {to_y(tick):.1f}h{width}" stroke="#eee"/>'
        yield _text(left - 6, to_y(tick) + 4, f"{tick:g}", "end")
    yield f'<rect x="{left}" y="{_TOP}" width="{width}" height="{_SIDE}" fill="none" stroke="#888"/>'
    yield _text(left + width / 2, bottom + 36, across.label)
    yield f'<g transform="translate({left - 48} {_TOP + _SIDE / 2}) rotate(-90)">{_text(0, 0, up.label)}</g>'
    points = [(to_x(x), to_y(y)) for x, y in zip(across.values, up.values, strict=True)]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    yield f'<polyline points="{line}" fill="none" stroke="#bbb"/>'
    yield from (_mark(x, y, route) for (x, y), route in zip(points, routes, strict=True))


def _mark(x: float, y: float, route: str) -> str:
    if route == MISSED:
        return f'<path d="M{x - 4:.1f} {y - 4:.1f}l8 8m0 -8l-8 8" stroke="{COLOURS[route]}" stroke-width="2"/>'
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{COLOURS[route]}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle", size: int = 12) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{escape(text)}</text>'
