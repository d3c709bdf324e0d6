"""The command that reproduces the offloading paper."""

import json
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console

from uav_training.claims import claims_table, prepare_folder
from uav_training.marl import experiment, findings


@click.command()
@click.option("--quick", is_flag=True, help="Fewer seeds and shorter trainings: about two minutes.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="runs/marl", help="For figures and results.json."
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="Of everything random.")
def marl(quick: bool, as_json: bool, out: Path, seed: int) -> None:
    """Redraw figures 2 to 5 of Sacco et al.'s offloading paper and test its claims."""
    import matplotlib  # noqa: F401  # fail now, not after the trainings

    prepare_folder(out)
    effort = experiment.QUICK if quick else experiment.FULL
    measured = experiment.measure(effort, seed, lambda line: click.echo(line, err=True))
    claims = findings.judge(measured)
    report = json.dumps({"version": 1, "seed": seed, **asdict(effort), **findings.to_json(measured, claims)}, indent=2)
    (out / "results.json").write_text(report + "\n")
    findings.draw(measured, out)
    if as_json:
        click.echo(report)
    else:
        Console().print(claims_table(claims))
    click.echo(f"Figures and results.json are in {out}", err=True)
