"""Commands that look after one drone, or the edge and its fleet."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from uav_runtime.cli.common import (
    config_option,
    drone_config,
    echo_json,
    edge_config,
    either_config_option,
    json_option,
    printable,
)
from uav_runtime.client import Client, DaemonError
from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError

if TYPE_CHECKING:
    from uav_runtime.config.files import EdgeConfig
    from uav_runtime.edge.fleet.view import Fleet, FleetDrone

FLEET_S = 30.0  # The page's process may still be starting.
_StatusSource = tuple[Callable[[], dict[str, Any]], Callable[[dict[str, Any]], str]]  # to ask, and to put in words


@click.command()
@either_config_option
@json_option
@click.option("--watch", is_flag=True, help="Show it again every second; with --json, one line each time.")
def status(config_path: Path, as_json: bool, watch: bool) -> None:
    """Show how a running drone is, or the edge's whole fleet."""
    from uav_runtime.cli.running_edge import is_edge_config

    ask, as_text = _fleet_status(config_path) if is_edge_config(config_path) else _drone_status(config_path)
    if not watch:
        echo_json(ask()) if as_json else click.echo(as_text(ask()))
        return
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            try:
                state = ask()
            except (DaemonError, UserError) as error:
                state = {"error": str(error)}
            if as_json:
                echo_json(state, indent=-1)
            else:
                click.clear()
                click.echo(printable(state["error"]) if "error" in state else as_text(state))
            time.sleep(1.0)


def _drone_status(config_path: Path) -> _StatusSource:
    from uav_runtime.cli.render import status_text

    path = drone_config(config_path).socket

    def ask() -> dict[str, Any]:
        with Client(path, wait_s=0) as client:
            return client.status()

    return ask, status_text


def _fleet_status(config_path: Path) -> _StatusSource:
    from uav_runtime.cli.fleet_text import fleet_text
    from uav_runtime.cli.running_edge import ask_edge, page_link

    config = edge_config(config_path)
    return lambda: {
        **ask_edge(config, "/fleet", timeout_s=FLEET_S),
        "page": page_link(config).for_viewers(),
    }, fleet_text


@click.command()
@either_config_option
@json_option
def doctor(config_path: Path, as_json: bool) -> None:
    """Check a drone, or the edge and its fleet. It need not be running. Exits 1 if a check fails."""
    from uav_runtime.cli.fleet_text import drones_text
    from uav_runtime.cli.render import diagnosis_text

    diagnoses, drones = _examine(config_path)
    failed = sum(diagnosis.level == "fail" for diagnosis in diagnoses)
    if as_json:
        echo_json({"format": 1, "ok": not failed, "checks": diagnoses} | ({} if drones is None else {"drones": drones}))
    else:
        for diagnosis in diagnoses:
            click.echo(diagnosis_text(diagnosis))
        if drones is not None:
            click.echo(drones_text(drones))
        click.echo(f"\n{failed} of {len(diagnoses)} checks failed." if failed else "\nNo check failed.")
    if failed:
        raise SystemExit(1)


def _examine(config_path: Path) -> "tuple[list[Diagnosis], list[FleetDrone] | None]":
    import asyncio

    from uav_runtime.cli.running_edge import is_edge_config

    try:
        config = edge_config(config_path) if is_edge_config(config_path) else None
    except UserError as error:
        return [Diagnosis("config", "fail", str(error), "correct it, and check again")], None
    if config is None:
        from uav_runtime.drone.doctor import examine

        return asyncio.run(examine(config_path)), None
    from uav_runtime.edge.doctor import examine_edge

    answer, fleet = _ask_fleet(config)
    diagnoses, drones = examine_edge(config, fleet, stopped=answer.level == "warn")
    return [Diagnosis("config", "ok", f"{config_path} is that of an edge"), answer, *diagnoses], drones


def _ask_fleet(config: "EdgeConfig") -> "tuple[Diagnosis, Fleet | None]":
    import msgspec

    from uav_runtime.cli.running_edge import EdgeNotRunning, ask_edge, page_link
    from uav_runtime.edge.fleet.view import Fleet

    try:
        fleet = msgspec.convert(ask_edge(config, "/fleet", timeout_s=FLEET_S), Fleet)
    except EdgeNotRunning:
        return Diagnosis("edge", "warn", "the edge is not running", "start it before take-off"), None
    except UserError as error:
        return Diagnosis("edge", "fail", str(error), "run doctor as the edge's user, or restart the edge"), None
    return Diagnosis("edge", "ok", f"the edge is running, with its page at {page_link(config).url}"), fleet


@click.command()
@config_option
@click.option("--seconds", type=click.FloatRange(1, 3600), default=30.0, help="How long to measure.")
@json_option
def calibrate(config_path: Path, seconds: float, as_json: bool) -> None:
    """Fit the energy model to the board's power sensor. Loads the CPU: do it on the ground."""
    from uav_runtime.drone.sensors.energy import calibration

    config = drone_config(config_path)
    fitted = calibration.calibrate(
        config.board, Path(config.state_dir), seconds, lambda step: click.echo(step, err=True)
    )
    if as_json:
        echo_json(fitted)
    else:
        click.echo(
            f"A local task adds {fitted.busy_w:.2f} W by {fitted.sensor}. The daemon uses this from its next start."
        )


@click.command()
@click.argument("logs", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", type=click.Path(path_type=Path), help="An actor file.  [default: the shipped one that flew]")
@json_option
def replay(logs: tuple[Path, ...], model: Path | None, as_json: bool) -> None:
    """Replay a flight's logs to an actor. It counts where that decides otherwise."""
    from collections import Counter

    from uav_runtime.drone.policy.installed import load_actor
    from uav_runtime.flightlog import replay as replaying
    from uav_runtime.flightlog.files import log_files
    from uav_runtime.system.shipped import shipped_model

    files = [file for path in logs for file in log_files(path)]
    if not files:
        raise UserError(f"there is no flight log in {logs[0]}")
    paths = [model] if model else [shipped_model("actor.onnx"), shipped_model("actor-0.1.0.onnx")]
    pairs = Counter((record.decision, now) for record, now in replaying.replay(files, *map(load_actor, paths)))
    changed = {f"{then} -> {now}": count for (then, now), count in pairs.items() if then != now}
    same = pairs.total() - sum(changed.values())
    if as_json:
        echo_json({"decisions": pairs.total(), "same": same, "changed": changed})
    else:
        click.echo(f"{same} of {pairs.total()} decisions are the same.")
        for change, count in changed.items():
            click.echo(printable(f"  {change}: {count}"))
