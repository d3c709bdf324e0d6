"""Which trained baselines a scenario gets."""

from math import dist, log
from pathlib import Path

from uav_runtime.system.shipped import shipped_model
from uav_training.papers.baselines.methods import METHODS
from uav_training.sim.scenario import SCENARIOS, Scenario


def baseline_path(folder: Path, method: str) -> Path:
    return folder / f"{METHODS[method].weights}.npz"


def shipped_baselines(scenario: Scenario) -> Path:
    """Those of the built-in scenario that is most like this one."""
    name = min(SCENARIOS, key=lambda name: dist(_character(SCENARIOS[name]), _character(scenario)))
    return shipped_model("baselines") / name


def _character(scenario: Scenario) -> list[float]:
    """What decides between the routes, whatever the time scale."""
    work = scenario.workload
    per_local_run = (work.payload_mb, work.deadline_s, work.edge_s, sum(work.gap_s))
    return [*(log(value / work.local_s) for value in per_local_run), log(0.1 + scenario.board.local_w)]
