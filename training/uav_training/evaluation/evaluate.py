"""Flies several policies through the same runs and compares them by the yardstick."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_training.papers.baselines.baseline import essentials, load
from uav_training.papers.baselines.shipped import baseline_path, shipped_baselines
from uav_training.papers.claims import resamples
from uav_training.policies import POLICIES, PolicyInputs, PolicyRecipe
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import MISSED, TaskScores
from uav_training.sim.fleet_learning import saved_maps
from uav_training.sim.parallel import mapping
from uav_training.sim.sweep.conditions import SweepConditions, draw_sweep
from uav_training.sim.sweep.fleet import SweepScores
from uav_training.sim.traces import Array

REPORT_VERSION = 1
EVALUATION_STREAM = 0  # training draws its flights from other random streams
OTHER_GROUND_STREAM = 20
FEWEST_RUNS_FOR_INTERVALS = 5

# The times to a find are counted into bins, each 1 % wider than the last, so that resampling them is quick.
FINDING_EDGES_S = np.geomspace(0.01, 100_000, 1620)

Outcomes = dict[str, Any]  # by policy: `TaskScores`, or `SweepScores` in a sweep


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
        notes, sweep = [], self.world.scenario.sweep
        for name in self.policies:
            if not POLICIES[name].flies(self.world.scenario):
                raise UserError(f"{name} flies {'no' if sweep else 'only a'} sweep: change --policies or --scenario")
        if sweep and sweep.dead_share:
            notes.append("The dead patches are synthetic.")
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
        scenario, seed = self.world.scenario, (self.seed, EVALUATION_STREAM, run)
        flights: Sequence[Any] = (draw_sweep if scenario.sweep else draw_flights)(self.world, self.duration_s, seed)
        if not any(flight.arrivals_s for flight in flights):
            raise UserError(f"a run of {self.duration_s:g} s had no task in it: give a longer --duration")
        inputs = PolicyInputs(self.model, self.baselines_folder, run)
        if scenario.sweep:
            return {name: self._sweep(POLICIES[name], flights, inputs, seed) for name in self.policies}
        return {name: POLICIES[name].fleet(scenario, flights, inputs).run() for name in self.policies}

    def _sweep(
        self, recipe: PolicyRecipe, flights: Sequence[SweepConditions], inputs: PolicyInputs, seed: Sequence[int]
    ) -> SweepScores:
        if recipe.earlier_ground:
            site = seed if recipe.earlier_ground == "same" else (self.seed, OTHER_GROUND_STREAM, inputs.seed)
            earlier_flights = draw_sweep(self.world, self.duration_s, site, flight=1, ground_s=0)
            earlier = recipe.sweep_fleet(self.world.scenario, earlier_flights, inputs)
            earlier.run()
            inputs = replace(inputs, maps=saved_maps(earlier))
        return recipe.sweep_fleet(self.world.scenario, flights, inputs).run()

    def runs(self, count: int, jobs: int) -> Iterator[Outcomes]:
        with mapping(min(jobs, count)) as spread:
            yield from spread(self.fly, range(count))


def summarise(runs: Sequence[Outcomes]) -> dict[str, Any]:
    """Figures over all runs together, and each as a ratio to the first policy's. An infinite one is None.

    The 95 % intervals resample whole runs, the same ones for every policy, so those of the ratios are paired.
    """
    picks = resamples(len(runs))
    picks[0] = np.arange(len(runs))  # the runs as they were
    weights = np.array([np.bincount(picked, minlength=len(runs)) for picked in picks], float)
    reference, first = next(iter(runs[0].items()))
    measure = _of_sweeps if isinstance(first, SweepScores) else _of_tasks
    figures = {name: measure([run[name] for run in runs], weights) for name in runs[0]}
    policies = {}
    for name, (metrics, others) in figures.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = {metric: values / figures[reference][0][metric] for metric, values in metrics.items()}
        policies[name] = {metric: _finite(values[0]) for metric, values in metrics.items()} | others
        policies[name] |= {
            "ci95": {metric: _interval(values, len(runs)) for metric, values in metrics.items()},
            "ratio": {metric: _finite(values[0]) for metric, values in ratios.items()},
            "ratio_ci95": {metric: _interval(values, len(runs)) for metric, values in ratios.items()},
        }
    tasks = sum(run[reference].stills if measure is _of_sweeps else len(run[reference].cost) for run in runs)
    return {"version": REPORT_VERSION, "runs": len(runs), "tasks": tasks, "reference": reference, "policies": policies}


def _of_tasks(runs: Sequence[TaskScores], weights: Array) -> tuple[dict[str, Array], dict[str, Any]]:
    """The figures that get intervals, by resample, and those that do not. `weights` are by resample and run."""
    tasks = weights @ [len(run.cost) for run in runs]
    sums = {
        "cost": [run.cost.sum() for run in runs],
        "latency_mean_s": [run.latency_s.sum() for run in runs],
        "energy_j": [run.energy_j.sum() for run in runs],
        "miss_pct": [100 * (run.route == MISSED).sum() for run in runs],
    }
    metrics = {metric: weights @ by_run / tasks for metric, by_run in sums.items()}
    metrics["lte_mb_per_h"] = weights @ [run.lte_mb_per_h for run in runs] / len(runs)
    routes = np.concatenate([run.route for run in runs])
    return metrics, {
        "latency_p95_s": float(np.percentile(np.concatenate([run.latency_s for run in runs]), 95)),
        "routes_pct": {label: float(100 * (routes == route).mean()) for route, label in enumerate(ROUTE_NAMES)},
    }


def _of_sweeps(runs: Sequence[SweepScores], weights: Array) -> tuple[dict[str, Array], dict[str, Any]]:
    def total(figure: Callable[[SweepScores], Any]) -> Array:
        return np.asarray(weights @ np.array([figure(run) for run in runs]))

    stills, targets = total(lambda run: run.stills), total(lambda run: len(run.finding_s)).clip(1)
    found = total(lambda run: np.searchsorted(np.sort(run.finding_s), FINDING_EDGES_S)) / targets[:, None]
    times_s = np.append(FINDING_EDGES_S, np.inf)
    metrics = {
        "late_pct": 100 * total(lambda run: run.late_m2) / total(lambda run: run.photographed_m2),
        "lte_mb_per_h": total(lambda run: run.lte_mb) / total(lambda run: run.flown_h),
        "energy_j": total(lambda run: run.energy_j) / stills,
        "after_landing_min": total(lambda run: run.after_landing_s.mean()) / len(runs) / 60,
        "find_median_s": times_s[(found < 0.5).sum(axis=1)],
        "find_p90_s": times_s[(found < 0.9).sum(axis=1)],
        "never_found_pct": 100 * (1 - found[:, -1]),
        "unexamined_pct": 100 * total(lambda run: run.unexamined) / stills,
    }
    shares = 100 * total(lambda run: run.first_looks)[0] / stills[0]
    return metrics, {"routes_pct": dict(zip(ROUTE_NAMES, shares.tolist(), strict=True))}


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _interval(resampled: Array, runs: int) -> list[float] | None:
    if runs < FEWEST_RUNS_FOR_INTERVALS or not np.isfinite(resampled).all():
        return None
    return [float(bound) for bound in np.percentile(resampled, [2.5, 97.5])]
