"""The view of the fleet as text for a terminal."""

from typing import Any

import click
import msgspec

from uav_runtime.cli.common import printable
from uav_runtime.cli.render import diagnosis_text, known_figures
from uav_runtime.edge.fleet.view import DEVICES, Fleet, FleetDrone, Judgement, duration

_COLOURS = {"yes": "green", "no": "red", "unknown": "yellow"}
_LINK_STATES = {True: "up", False: "DOWN", None: "unknown"}


def fleet_text(state: dict[str, Any]) -> str:
    fleet = msgspec.convert(state, Fleet)
    lines = [f"edge, release {fleet.release}", *_row("search", [fleet.search["title"]] if fleet.search else [])]
    lines += [line for link in state["page"] for line in _row("page", [link])]
    lines += _row("workloads", list(fleet.workloads.values()))
    return "\n".join([*lines, *map(diagnosis_text, fleet.faults), drones_text(fleet.drones)])


def drones_text(drones: list[FleetDrone]) -> str:
    lines = [line for drone in drones for line in ["", *_drone(drone)]]
    ready = [drone.name for drone in drones if drone.ready.answer == "yes"]
    safe = [drone.name for drone in drones if drone.safe_to_switch_off.answer == "yes"]
    for what, names in (("\nReady to fly", ready), ("Safe to switch off", safe)):
        lines.append(f"{what}: {printable(', '.join(names)) or 'none'} ({len(names)} of {len(drones)})")
    return "\n".join(lines)


def _row(name: str, parts: list[str]) -> list[str]:
    return [f"  {name:<11} {printable(', '.join(parts))}"] if parts else []


def _judgement(name: str, judgement: Judgement) -> str:
    why = f" ({printable(judgement.why)})" if judgement.why else ""
    return f"  {name:<11} {click.style(judgement.answer, fg=_COLOURS[judgement.answer])}{why}"


def _drone(drone: FleetDrone) -> list[str]:
    title = click.style(printable(drone.name), bold=True)
    if drone.state == "never_heard":
        return [f"{title}, enrolled but never heard"]
    ago = "" if drone.heard_s_ago is None else f" {duration(drone.heard_s_ago)} ago"
    state = {"heard": "heard", "silent": "SILENT, last heard", "refused": "REFUSED"}[drone.state]
    links = [
        f"{DEVICES.get(name, name)} {_LINK_STATES[link.up]}"
        + "".join(known_figures((" ({:,.0f} MB left)", link.budget_left_mb)))
        for name, link in drone.links.items()
    ]
    backlog = known_figures(("{:,} waiting", drone.backlog), ("{:,} find(s) to send", drone.unsent_finds or None))
    return [
        f"{title}, {state}{ago}, release {printable(drone.release or 'unknown')}",
        *_row("flight", _flight(drone) or ["unknown"]),
        *_row("links", links or ["unknown"]),
        *_row("workloads", list(drone.workloads.values()) or ["unknown"]),
        *_row("actor", [drone.actor or "unknown"]),
        *_row("following", [drone.following.text] if drone.following else []),
        *_row("backlog", backlog or ["unknown"]),
        _judgement("ready", drone.ready),
        _judgement("switch off", drone.safe_to_switch_off),
        *("  " + line for fault in drone.faults for line in diagnosis_text(fault).split("\n")),
    ]


def _flight(drone: FleetDrone) -> list[str]:
    position, age_s = drone.position, drone.position_age_s
    age = "" if age_s is None else f" ({duration(age_s)} ago)"
    return known_figures(
        ("{}", {True: "flying", False: "on the ground", None: None}[drone.flying]),
        ("at {0.lat_deg:.5f} {0.lon_deg:.5f}" + age, position),
        ("{:.0f} m high", position.height_m if position and drone.flying is not False else None),
        ("battery {:.0f} %", drone.battery_pct),
    )
