"""The commands that reproduce the scheduling paper and train the shipped scheduler."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import click
from rich.console import Console

from uav_training.papers.claims import prepare_folder
from uav_training.papers.dpg.jobs import READINGS, draw_fleet
from uav_training.papers.reproduction import FILE, paper_command, reproduce, seed_option


@paper_command(READINGS)
def dpg(quick: bool, only: str | None, as_json: bool, out: Path, seed: int) -> None:
    """Redraw figures 3 to 6 of Cheng, Zhang and Liu's scheduling paper and test its claims."""
    from uav_training.papers.dpg import experiment, verdicts

    effort = experiment.QUICK if quick else experiment.FULL
    reproduce(experiment.measure, READINGS, effort, verdicts, only, as_json, out, seed)


@click.command("train-scheduler")
@click.option("--out", type=FILE, default="runs/scheduler.onnx", help="The model file to write.")
@click.option("--iterations", type=click.IntRange(1), default=3000)
@seed_option
def train_scheduler(out: Path, iterations: int, seed: int) -> None:
    """Train the edge's DPG scheduler, export it to ONNX and compare it with shortest-first."""
    prepare_folder(out.parent)
    from uav_runtime.scheduling.dpg import DpgScheduler
    from uav_training.papers.dpg.env import RescaledTurns
    from uav_training.papers.dpg.export import export
    from uav_training.papers.dpg.live_check import compare_with_rule
    from uav_training.papers.dpg.reinforce import DpgSettings, train

    def progress(iteration: int, _: object) -> None:
        if iteration % 250 == 0:
            click.echo(f"Iteration {iteration} of {iterations}", err=True)

    settings = DpgSettings(iterations, seed)
    provenance = {
        "command": f"uav-train train-scheduler --iterations {iterations} --seed {seed}",
        "release": version("uav-runtime"),
        "torch": version("torch"),
        **asdict(settings),
    }
    export(train(RescaledTurns, draw_fleet, settings, progress), out, provenance)
    click.echo(f"Wrote {out}", err=True)
    Console().print(compare_with_rule(DpgScheduler(out), seed))
