"""Commands that look after one drone."""

import contextlib
import time
from pathlib import Path

import click

from uav_runtime.cli.common import config_option, drone_config, echo_json, json_option, printable
from uav_runtime.client import Client, DaemonError
from uav_runtime.common.errors import UserError


@click.command()
@config_option
@json_option
@click.option("--watch", is_flag=True, help="Show it again every second; with --json, one line each time.")
def status(config_path: Path, as_json: bool, watch: bool) -> None:
    """Show what the running daemon sees and has done."""
    from uav_runtime.cli.render import status_text

    path = drone_config(config_path).socket
    if not watch:
        with Client(path, wait_s=0) as client:
            state = client.status()
        echo_json(state) if as_json else click.echo(status_text(state))
        return
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            try:
                with Client(path, wait_s=0) as client:
                    state = client.status()
            except DaemonError as error:
                state = {"error": str(error)}
            if as_json:
                echo_json(state, indent=-1)
            else:
                click.clear()
                click.echo(printable(state["error"]) if "error" in state else status_text(state))
            time.sleep(1.0)


@click.command()
@config_option
@json_option
def doctor(config_path: Path, as_json: bool) -> None:
    """Check everything before a flight, with the daemon running or not. Exits 1 if a check fails."""
    import asyncio

    from uav_runtime.cli.render import diagnosis_text
    from uav_runtime.drone.doctor import examine

    diagnoses = asyncio.run(examine(config_path))
    failed = sum(diagnosis.level == "fail" for diagnosis in diagnoses)
    if as_json:
        echo_json({"format": 1, "ok": not failed, "checks": diagnoses})
    else:
        for diagnosis in diagnoses:
            click.echo(diagnosis_text(diagnosis))
        click.echo(f"\n{failed} of {len(diagnoses)} checks failed." if failed else "\nNo check failed.")
    if failed:
        raise SystemExit(1)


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
    """Give a flight's logged observations to an actor, and count where it decides otherwise."""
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
