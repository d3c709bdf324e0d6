"""Shows a flight as it goes, and its summary."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from uav_runtime.cli.common import printable
from uav_runtime.system.shipped import shipped_model
from uav_sitl.flights.flying import FlyingDrone, TakenPicture

MISSED, WAITING = "missed", "waiting"
COLOURS = {"wifi": "#009e73", "lte": "#0072b2", "local": "#e69f00", MISSED: "#d5003c"}  # safe for the colour-blind
COLOURS[WAITING] = "#999999"
_MARKS = {"wifi": "W", "lte": "L", "local": "o", MISSED: "x", WAITING: "."}
_REDRAW_S, _LINE_S = 0.25, 2.0


def route_of(shot: TakenPicture) -> str:
    """Of its first examination."""
    return (shot.look and shot.look.result.route) or (MISSED if shot.finished else WAITING)


@contextlib.contextmanager
def live(console: Console, drones: Sequence[FlyingDrone], time_scale: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the time. It redraws a terminal, and otherwise prints a line now and then."""
    due_s, shown = 0.0, [Counter[str]() for _ in drones]

    def watch(time_s: float) -> None:
        nonlocal due_s
        if time_s < due_s:
            return
        due_s = time_s + (_REDRAW_S if console.is_interactive else _LINE_S)
        if console.is_interactive:
            screen.update(_strips(time_s * time_scale, drones, console.width), refresh=True)
            return
        for number, each in enumerate(drones):
            counts = Counter(map(route_of, each.shots))
            new, shown[number] = counts - shown[number], counts
            new[WAITING] = counts[WAITING]
            routes = ", ".join(f"{new[route]} {route}" for route in _MARKS if new[route])
            console.print(Text(f"{_state(time_s * time_scale, each)}  {routes}".rstrip()), soft_wrap=True)

    screen = Live(console=console, auto_refresh=False)
    with screen if console.is_interactive else contextlib.nullcontext():
        yield watch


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
        for route in map(route_of, each.shots[-width:]):
            text.append(_MARKS[route], f"bold {COLOURS[route]}")
        text.append("\n")
    for route, mark in _MARKS.items():
        text.append(f"{mark} {route}  ", COLOURS[route])
    return text


def show_summary(console: Console, summary: Mapping[str, Any]) -> None:
    lines = ["{answered} of {submitted} pictures were answered, {ok} with a result in time.".format_map(summary)]
    if summary["sweep"]:
        lines = ["{answered} of {submitted} pictures have had their exact examination.".format_map(summary)]
    lines += [f"{count} failed: {error}" for error, count in summary["errors"].items()]
    for name, drone in summary["drones"].items():
        lines += [f"{name}: {note}" for note in drone["notes"]]
        if (routing := drone["status"]["routing"])["model"] != str(shipped_model("actor.onnx")):
            lines.append(f"{name} flew actor {routing['model_hash']}.")
        if (learning := drone["learning"]) and (learning["updates"] or not summary["sweep"]):
            lines.append(f"{name} learned in flight: updates {learning['updates']}, peers {learning['peers']}.")
    for line in lines:
        console.print(Text(printable(line)))


def show_table(console: Console, summary: Mapping[str, Any]) -> None:
    """It compares the policies where several flew, else the drones."""
    compared = summary["policies"] if len(summary["policies"]) > 1 else summary["drones"]
    named = {"all-local" if name == "local" else name: figures for name, figures in compared.items()}
    if summary["sweep"]:
        _show_sweeps(console, named, summary["deadline_s"] * summary["time_scale"])
    else:
        _show_tasks(console, named, bool(summary["targets"]))


def _show_sweeps(console: Console, compared: Mapping[str, Any], within_s: float) -> None:
    def cell(form: str, *figures: float | None) -> str:
        return "unknown" if None in figures else form.format(*figures)

    def column(figures: Mapping[str, Any]) -> dict[str, str]:
        sweep, search = figures["sweep"], figures.get("search")
        in_time_pct = None if sweep["late_pct"] is None else 100 - sweep["late_pct"]
        cells = {
            f"Ground examined within {within_s:.0f} s": cell("{:.1f} %", in_time_pct),
            "LTE data": cell("{:.2f} MB", sweep["lte_mb"]),
            "On board / Wi-Fi / LTE": "{local} / {wifi} / {lte}".format_map(figures["routes"]),
        }
        if search:
            cells["Targets found"] = "{found} of {targets}".format_map(search)
            cells["Their median error"] = cell("{:.1f} m", search["error_median_m"])
        estimate = "about " if sweep["waiting"] else ""
        return cells | {
            "Time to a find: median, 90 %": cell(
                "{:.0f} s, {:.0f} s", sweep["finding_median_s"], sweep["finding_p90_s"]
            ),
            "Energy a picture, modelled": cell("{:.1f} J", sweep["energy_j"]),
            "Backlog empty after landing": cell(estimate + "{:.0f} s", sweep["after_landing_s"]),
        }

    columns = [column(figures) for figures in compared.values()]
    table = Table("", *(Column(name, justify="right") for name in compared), box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in columns[0]:
        table.add_row(heading, *(cells.get(heading) for cells in columns))
    console.print(table)


def _show_tasks(console: Console, compared: Mapping[str, Any], sighted: bool) -> None:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("local", "wifi", "lte", "missed", "mean s", "p95 s", "J each", "cost"):
        table.add_column(heading, justify="right")
    if sighted:
        table.add_column("sighted", justify="right")
    for name, row in compared.items():
        counts = [*row["routes"].values(), row["submitted"] - row["ok"]]
        figures = [f"{row[key]:.2f}" for key in ("latency_mean_s", "latency_p95_s", "energy_j", "cost")]
        targets = ["{found}/{planted}".format_map(row["targets"])] if row["targets"] and sighted else []
        table.add_row(name, *map(str, counts), *figures, *targets)
    console.print(table)
    if sighted:
        console.print("Sighted counts a target once for each picture that it is in.")
    console.print("Cost is half seconds plus half joules; a miss counts as twice the deadline. Joules are modelled.")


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
