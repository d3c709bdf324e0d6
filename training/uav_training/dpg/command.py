"""The commands that reproduce the scheduling paper and train the shipped scheduler."""

import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import click

from uav_training.claims import claims_table, prepare_folder

seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)


@click.command()
@click.option("--quick", is_flag=True, help="Fewer seeds, iterations and job sets: about two minutes.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs/dpg",
    show_default=True,
    help="Folder for the figures and results.json.",
)
@seed_option
def dpg(quick: bool, as_json: bool, out: Path, seed: int) -> None:
    """Redraw figures 3 to 6 of Cheng, Zhang and Liu's scheduling paper and test its claims."""
    _prepare(out)
    from rich.console import Console

    from uav_training.dpg import experiment, findings

    effort = experiment.QUICK if quick else experiment.FULL
    measured = experiment.measure(effort, seed, lambda line: click.echo(line, err=True))
    claims = findings.judge(measured)
    report = json.dumps({"version": 1, "seed": seed, **asdict(effort), **findings.to_json(measured, claims)}, indent=2)
    (out / "results.json").write_text(report + "\n")
    findings.draw(measured, out)
    if as_json:
        click.echo(report)
    else:
        Console().print(claims_table(claims), findings.gains_table(measured))
    click.echo(f"Figures and results.json are in {out}", err=True)


@click.command("train-scheduler")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="runs/scheduler.onnx",
    show_default=True,
    help="The model file to write.",
)
@click.option("--iterations", type=click.IntRange(1), default=3000, show_default=True)
@seed_option
def train_scheduler(out: Path, iterations: int, seed: int) -> None:
    """Train the edge's DPG scheduler, export it to ONNX and compare it with shortest-first."""
    _prepare(out.parent)
    from rich.console import Console

    from uav_runtime.scheduling.dpg import DpgScheduler
    from uav_training.dpg.env import RescaledTurns
    from uav_training.dpg.export import export
    from uav_training.dpg.jobs import draw_fleet
    from uav_training.dpg.rehearsal import rehearse
    from uav_training.dpg.reinforce import Settings, train

    def progress(iteration: int, _: object) -> None:
        if iteration % 250 == 0:
            click.echo(f"Iteration {iteration} of {iterations}", err=True)

    settings = Settings(iterations, seed)
    provenance = {
        "command": f"uav-train train-scheduler --iterations {iterations} --seed {seed}",
        "release": version("uav-runtime"),
        "torch": version("torch"),
        **asdict(settings),
    }
    export(train(RescaledTurns, draw_fleet, settings, progress), out, provenance)
    click.echo(f"Wrote {out}", err=True)
    Console().print(rehearse(DpgScheduler(out), seed))


def _prepare(folder: Path) -> None:
    prepare_folder(folder)
    import torch

    torch.set_num_threads(1)  # the networks are too small to gain from more, and a seed then repeats exactly
