"""The `uav-sitl` command. Each subcommand imports what it needs when it runs."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from uav_runtime.cli.common import SETTINGS, Commands, json_option

if TYPE_CHECKING:
    from uav_sitl.camera import Job


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number", param, ctx)
        return number


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SHARED = [
    click.option(
        "--images",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Your pictures.  [default: generated scenes with people planted in them]",
    ),
    click.option("--workload", metavar="NAME", help="What to run on each.  [default: anomaly, or --config's only one]"),
    click.option("--config", type=_FILE, help="A config file whose [workloads] tables are taken."),
    click.option("--model", type=_FILE, help="An ONNX model to run, with default settings."),
    click.option("--local-time", type=_Number(0.001, 600), metavar="S", help="What a picture takes on your board."),
    click.option("--gap", type=_Number(0.05, 600), metavar="S", help="Between pictures.  [default: by the workload]"),
    click.option("--seed", type=click.IntRange(0), default=0, help="Of the fading and the scenes."),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Keeps the fleet, its flight logs and the summary.  [default: a new folder in runs/]",
    ),
    json_option,
]


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def _job(
    daemons: int,
    seed: int,
    images: Path | None,
    workload: str | None,
    config: Path | None,
    model: Path | None,
    local_time: float | None,
    gap: float | None,
) -> "Job":
    from uav_sitl.camera import choose_workload, find_pictures, plan_job

    return plan_job(*choose_workload(workload, config, model), find_pictures(images, seed), daemons, local_time, gap)


@click.group(cls=Commands, context_settings=SETTINGS)
@click.version_option(package_name="uav-runtime")
def main() -> None:
    """Fly real daemons behind emulated radios, on this machine."""


@main.command()
@click.option("--duration", type=_Number(5, 3600), default=36.0, metavar="S", help="Of the flight.")
@_shared_options
def demo(duration: float, seed: int, out: Path | None, as_json: bool, **camera: Any) -> None:
    """Fly two drones out of Wi-Fi range, through an LTE outage and home, beside two simpler policies."""
    from uav_sitl import outing
    from uav_sitl.demo import ABOUT, fleets

    flown = fleets(outing.run_folder(out, "demo"), duration, seed)
    job = _job(sum(len(fleet.aircraft) for fleet in flown), seed, **camera)
    outing.run(flown, job, [ABOUT], as_json, duration)
