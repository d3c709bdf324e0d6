"""The command that reproduces the offloading paper."""

from pathlib import Path

from uav_training.marl import experiment, findings
from uav_training.reproduction import paper_command, reproduce


@paper_command
def marl(quick: bool, as_json: bool, out: Path, seed: int) -> None:
    """Redraw figures 2 to 5 of Sacco et al.'s offloading paper and test its claims."""
    reproduce(experiment.measure, experiment.QUICK if quick else experiment.FULL, findings, as_json, out, seed)
