"""Flies several policies through the same runs and compares them by the yardstick."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_training.papers.baselines.baseline import essentials, load
from uav_training.papers.baselines.shipped import baseline_path, shipped_baselines
from uav_training.papers.claims import resamples
from uav_training.policies import POLICIES, PolicyInputs
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import MISSED, TaskScores
from uav_training.sim.parallel import mapping
from uav_training.sim.traces import Array

REPORT_VERSION = 1
EVALUATION_STREAM = 0  # training draws its flights from other random streams
FEWEST_RUNS_FOR_INTERVALS = 5

Outcomes = dict[str, TaskScores]  # by policy


@dataclass(frozen=True)
class Comparison:
    world: World
    policies: Sequence[str]
    model: Path
    duration_s: float
    seed: int
    baselines: Path | None = None  # a folder of trained ones, in place of the shipped

    @property
    def baselines_folder(self) -> Path:
        return self.baselines or shipped_baselines(self.world.scenario)

    def notes(self) -> list[str]:
        """What a reader must know about these policies. A baseline's file that is unusable is an error."""
        notes = []
        methods = [method for name in self.policies if (method := POLICIES[name].method)]
        cards = [load(baseline_path(self.baselines_folder, method))[1] for method in methods]
        if any(card.trained_for != essentials(self.world.scenario) for card in cards):
            notes.append(
                f"The learned baselines were trained for another scenario ({self.baselines_folder.name}), which may "
                "understate them. `uav-train train-baselines` trains them for this one."
            )
        if any(POLICIES[name].reference for name in self.policies):
            notes.append("foresight knows the traces: it is a reference, not a policy.")
        return notes

    def fly(self, run: int) -> Outcomes:
        flights = draw_flights(self.world, self.duration_s, (self.seed, EVALUATION_STREAM, run))
        if not any(flight.arrivals_s for flight in flights):
            raise UserError(f"a run of {self.duration_s:g} s had no task in it: give a longer --duration")
        inputs = PolicyInputs(self.model, self.baselines_folder, run)
        return {name: POLICIES[name].fleet(self.world.scenario, flights, inputs).run() for name in self.policies}

    def runs(self, count: int, jobs: int) -> Iterator[Outcomes]:
        with mapping(min(jobs, count)) as spread:
            yield from spread(self.fly, range(count))


def summarise(runs: Sequence[Outcomes]) -> dict[str, Any]:
    """Means over all tasks, and each as a ratio to the first policy's.

    The 95 % intervals resample whole runs, the same ones for every policy, so those of the ratios are paired.
    """
    picks = resamples(len(runs))
    picks[0] = np.arange(len(runs))  # the runs as they were
    means = {name: _means([run[name] for run in runs], picks) for name in runs[0]}
    reference = next(iter(means))
    policies = {}
    for name, metrics in means.items():
        routes = np.concatenate([run[name].route for run in runs])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = {metric: values / means[reference][metric] for metric, values in metrics.items()}
        policies[name] = {metric: float(values[0]) for metric, values in metrics.items()} | {
            "latency_p95_s": float(np.percentile(np.concatenate([run[name].latency_s for run in runs]), 95)),
            "routes_pct": {label: float(100 * (routes == route).mean()) for route, label in enumerate(ROUTE_NAMES)},
            "ci95": {metric: _interval(values, len(runs)) for metric, values in metrics.items()},
            "ratio": {metric: float(r[0]) if np.isfinite(r[0]) else None for metric, r in ratios.items()},
            "ratio_ci95": {metric: _interval(values, len(runs)) for metric, values in ratios.items()},
        }
    tasks = sum(len(run[reference].cost) for run in runs)
    return {"version": REPORT_VERSION, "runs": len(runs), "tasks": tasks, "reference": reference, "policies": policies}


def _means(outcomes: Sequence[TaskScores], picks: Any) -> dict[str, Array]:
    tasks = np.array([len(outcome.cost) for outcome in outcomes])[picks].sum(axis=1)
    sums = {
        "cost": [outcome.cost.sum() for outcome in outcomes],
        "latency_mean_s": [outcome.latency_s.sum() for outcome in outcomes],
        "energy_j": [outcome.energy_j.sum() for outcome in outcomes],
        "miss_pct": [100 * (outcome.route == MISSED).sum() for outcome in outcomes],
    }
    return {metric: np.array(by_run)[picks].sum(axis=1) / tasks for metric, by_run in sums.items()}


def _interval(resampled: Array, runs: int) -> list[float] | None:
    if runs < FEWEST_RUNS_FOR_INTERVALS or not np.isfinite(resampled).all():
        return None
    return [float(bound) for bound in np.percentile(resampled, [2.5, 97.5])]
