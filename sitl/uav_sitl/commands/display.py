"""Shows a flight as it goes, and its summary."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from uav_runtime.cli.common import printable
from uav_sitl.flights.flying import FlyingDrone, TakenPicture

MISSED = "missed"
COLOURS = {"wifi": "#009e73", "lte": "#0072b2", "local": "#e69f00", MISSED: "#d5003c"}  # safe for the colour-blind
_MARKS = {"wifi": "W", "lte": "L", "local": "o", MISSED: "x"}
_REDRAW_S, _LINE_S = 0.25, 2.0


def route_of(shot: TakenPicture) -> str:
    result = shot.answer.result()
    return result.route if result.status == "ok" and result.route else MISSED


@contextlib.contextmanager
def live(console: Console, drones: Sequence[FlyingDrone]) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the time. It redraws a terminal, and otherwise prints a line now and then."""
    due_s, shown = 0.0, [0] * len(drones)

    def watch(time_s: float) -> None:
        nonlocal due_s
        if time_s < due_s:
            return
        due_s = time_s + (_REDRAW_S if console.is_interactive else _LINE_S)
        if console.is_interactive:
            screen.update(_strips(time_s, drones, console.width), refresh=True)
            return
        for number, each in enumerate(drones):
            new = _answered(each.shots[shown[number] :])
            shown[number] += len(new)
            routes = ", ".join(f"{count} {route}" for route, count in Counter(new).items())
            console.print(Text(f"{_state(time_s, each)}  {routes}".rstrip()), soft_wrap=True)

    screen = Live(console=console, auto_refresh=False)
    with screen if console.is_interactive else contextlib.nullcontext():
        yield watch


def _answered(shots: Sequence[TakenPicture]) -> list[str]:
    """The routes of the pictures before the first one that still awaits its answer."""
    ready = next((index for index, shot in enumerate(shots) if not shot.answer.done()), len(shots))
    return [route_of(shot) for shot in shots[:ready]]


def _state(time_s: float, drone: FlyingDrone) -> str:
    vehicle = drone.vehicle
    distance = f"{vehicle.place.distance_m:.0f}" if vehicle.place else "?"
    wifi, lte = (f"{link.rate_mbps:4.1f} Mbit/s" if link.rate_mbps else "out" for link in drone.links.values())
    doing = "" if vehicle.doing == "flying" else f"  {printable(vehicle.doing)}"
    return f"{time_s:3.0f} s  {drone.name} {distance:>5} m  Wi-Fi {wifi:<11}  LTE {lte:<11}{doing}"


def _strips(time_s: float, drones: Sequence[FlyingDrone], width: int) -> Text:
    text = Text()
    for each in drones:
        text.append(f"{_state(time_s, each)}\n")
        for route in _answered(each.shots[-width:]):
            text.append(_MARKS[route], f"bold {COLOURS[route]}")
        text.append("\n")
    for route, mark in _MARKS.items():
        text.append(f"{mark} {route}  ", COLOURS[route])
    return text


def show_summary(console: Console, summary: Mapping[str, Any]) -> None:
    """A row for each policy where several flew, else for each drone."""
    rows = summary["policies"] if len(summary["policies"]) > 1 else summary["drones"]
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("local", "wifi", "lte", "missed", "mean s", "p95 s", "J each", "cost"):
        table.add_column(heading, justify="right")
    if summary["targets"]:
        table.add_column("sighted", justify="right")
    for name, row in rows.items():
        counts = [*row["routes"].values(), row["submitted"] - row["ok"]]
        figures = [f"{row[key]:.2f}" for key in ("latency_mean_s", "latency_p95_s", "energy_j", "cost")]
        targets = ["{found}/{planted}".format_map(row["targets"])] if row["targets"] and summary["targets"] else []
        table.add_row("all-local" if name == "local" else name, *map(str, counts), *figures, *targets)
    console.print(table)
    lines = ["{answered} of {submitted} pictures were answered, {ok} with a result in time.".format_map(summary)]
    lines += [f"{count} failed: {error}" for error, count in summary["errors"].items()]
    for name, drone in summary["drones"].items():
        lines += [f"{name}: {note}" for note in drone["notes"]]
        if learning := drone["learning"]:
            lines.append(f"{name} learned in flight: updates {learning['updates']}, peers {learning['peers']}.")
    if summary["targets"]:
        lines.append("Sighted counts a target once for each picture that it is in.")
    lines.append("Cost is half seconds plus half joules; a miss counts as twice the deadline. Joules are modelled.")
    for line in lines:
        console.print(Text(printable(line)))


def show_search(console: Console, search: Mapping[str, Any]) -> None:
    lines = {"Found": "{found} of the {targets} targets pictured, as {finds} finds from {detections} detections"}
    lines["Found"] += "; false alarms: {false}" if search["false"] else ""
    lines["Found"] += "; finds that merge targets: {merged}" if search["merged"] else ""
    if search["error_median_m"] is not None:
        lines["Error"] = (
            "median {error_median_m:.1f} m, at most {error_max_m:.1f} m; "
            "{within_radius} of {placed} within their radius"
        )
    lines["Ground"] = "{coverage}"
    console.print()
    for heading, line in lines.items():
        console.print(Text.assemble((f"{heading:<8}", "bold"), line.format_map(search)), soft_wrap=True)
