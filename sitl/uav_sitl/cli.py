"""The `uav-sitl` command. Each subcommand imports what it needs when it runs."""

import math
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

from uav_runtime.cli.common import SETTINGS, Commands, json_option


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number", param, ctx)
        return number


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_EXCLUSIVE = {
    "tlog": ("attach", "ardupilot", "mission", "params", "wind"),
    "attach": ("ardupilot", "params", "speedup", "wind"),
    "images": ("pose_error",),
    "fleet": ("vehicles", "actor"),
    "wifi_traces": ("wifi_range",),
}
_SHARED = [
    click.option(
        "--images",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Your pictures.  [default: pictures of a generated ground with people on it]",
    ),
    click.option(
        "--pose-error",
        type=(_Number(0, 100), _Number(0, 45)),
        metavar="M DEG",
        help="Of the camera's place and angles, for each axis.  [default: 2 3 in the demo, else none]",
    ),
    click.option("--workload", metavar="NAME", help="What to run on each.  [default: anomaly, or --config's only one]"),
    click.option("--config", type=_FILE, help="A config file whose [workloads] tables are taken."),
    click.option("--model", type=_FILE, help="An ONNX model to run, with default settings."),
    click.option("--local-time", type=_Number(0.001, 600), metavar="S", help="What a picture takes on your board."),
    click.option("--gap", type=_Number(0.05, 600), metavar="S", help="Between pictures.  [default: by the workload]"),
    click.option("--seed", type=click.IntRange(0), default=0, help="Of the fading, the ground and the pose errors."),
    click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Keeps the fleet, its flight logs and the summary.  [default: a new folder in runs/]",
    ),
    json_option,
]


def _feed_option(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    meaning = "Pictures wait on the card, as a watched folder's do, or each is a task with a deadline."
    return click.option("--feed", type=click.Choice(["backlog", "tasks"]), default=default, help=meaning)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def _checked(options: dict[str, Any]) -> SimpleNamespace:
    for name, others in _EXCLUSIVE.items():
        for other in others:
            if options.get(name) and options.get(other):
                raise click.UsageError(f"--{other} does not go with --{name}".replace("_", "-"))
    return SimpleNamespace(**options)


@click.group(cls=Commands, context_settings=SETTINGS)
@click.version_option(package_name="uav-runtime")
def main() -> None:
    """Fly real daemons behind emulated radios, on this machine."""


@main.command()
@click.option(
    "--duration", type=_Number(5, 3600), metavar="S", help="Of the flight.  [default: 36, or more on a busy machine]"
)
@_feed_option("backlog")
@_shared_options
def demo(**options: Any) -> None:
    """Sweep a field with two drones, out of radio range and back, beside two simpler policies."""
    from uav_sitl.commands.demo import run_demo

    run_demo(_checked(options))


@main.command()
@click.option("--mission", metavar="NAME|FILE", help="survey, out-and-back, .waypoints or .plan.  [default: survey]")
@click.option("--vehicles", type=click.IntRange(1, 32), help="How many.  [default: 1, or one per --attach or --tlog]")
@click.option("--ardupilot", metavar="PROGRAM", help="arducopter or sim_vehicle.py.  [default: from PATH]")
@click.option("--params", type=_FILE, help="ArduPilot parameters for the simulators that are started.")
@click.option("--wind", type=(_Number(0, 30), _Number(0, 360)), metavar="M/S FROM_DEG", help="With gusts, likewise.")
@click.option("--attach", multiple=True, metavar="URL", help="A running SITL, as tcp:127.0.0.1:5760. Repeatable.")
@click.option("--tlog", multiple=True, metavar="FILE", help="Replay this, or `sample`, with no ArduPilot. Repeatable.")
@click.option("--speedup", type=_Number(0.1, 100), metavar="X", help="Of the flight, not of radios or camera.")
@click.option("--duration", type=_Number(1), default=math.inf, show_default=False, metavar="S", help="Stop after this.")
@click.option("--radios", type=click.Choice(["auto", "namespaces", "relays"], case_sensitive=False), default="auto")
@click.option("--wifi-range", type=_Number(10, 1e5), metavar="M", help="Where Wi-Fi is mostly out.  [default: 800]")
@click.option("--wifi-traces", type=click.Path(exists=True, path_type=Path), help="Replay this file or folder.")
@click.option("--lte-traces", type=click.Path(exists=True, path_type=Path), help="Likewise.")
@click.option(
    "--fleet",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Fly a copy of an earlier run's fleet, with all that it has learned and been given.",
)
@click.option("--policy", type=click.Choice(["actor", "greedy", "wifi-first", "local"]), default="actor")
@click.option("--actor", type=_FILE, help="Your retrained actor.  [default: the shipped one]")
@_feed_option("tasks")
@_shared_options
def fly(**options: Any) -> None:
    """Fly a mission in ArduPilot SITL, or replay a recorded flight. Each vehicle has a real daemon."""
    from uav_sitl.commands.fly import run_fly

    run_fly(_checked(options))
