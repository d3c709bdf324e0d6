"""The command that reproduces the offloading paper."""

from pathlib import Path

from uav_training.papers.marl import experiment, verdicts
from uav_training.papers.reproduction import paper_command, reproduce


@paper_command(experiment.READINGS)
def marl(quick: bool, only: str | None, as_json: bool, out: Path, seed: int) -> None:
    """Redraw figures 2 to 5 of Sacco et al.'s offloading paper and test its claims."""
    effort = experiment.QUICK if quick else experiment.FULL
    reproduce(experiment.measure, experiment.READINGS, effort, verdicts, only, as_json, out, seed)
