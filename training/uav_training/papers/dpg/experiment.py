"""Trains DPG and DPGM, and measures every policy at every point of the paper's figures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from uav_runtime.scheduling.shortest import ShortestFirst
from uav_runtime.scheduling.state import Floats
from uav_training.papers.dpg.baselines import all_local, all_offloaded, by_coin, by_scheduler
from uav_training.papers.dpg.env import BaseStation, Halves, Shares, Turns
from uav_training.papers.dpg.jobs import ArrivalReading, JobSet, Point, draw_from
from uav_training.papers.dpg.reinforce import DpgNetwork, DpgSettings, train

PROBE_SETS, PROBES = 40, 30  # figure 3: job sets, and points along the curve
# The paper does not say whether DPGM's equal shares take up capacity that is idle, so both kinds are trained.
DPGMS: dict[str, type[BaseStation]] = {"DPGM": Shares, "DPGM-halves": Halves}


@dataclass(frozen=True)
class DpgEffort:
    seeds: int
    iterations: int
    test_sets: int  # for each point


FULL, QUICK = DpgEffort(3, 600, 500), DpgEffort(2, 200, 200)


@dataclass(frozen=True)
class DpgMeasurements:
    reading: ArrivalReading
    latency: dict[Point, dict[str, Floats]]  # by policy: total slots, (training seeds or 1, job sets)
    probed_at: list[int]  # iterations
    rollouts: Floats  # DPG's total latency while it trains: (probes, training seeds, job sets, rollouts)


def measure(reading: ArrivalReading, effort: DpgEffort, seed: int, progress: Callable[[str], None]) -> DpgMeasurements:
    points = list(dict.fromkeys(point for sweep in reading.sweeps.values() for point in sweep))
    rng = np.random.default_rng([seed, 1])  # a stream apart from the trainer's, so no test set is trained on
    probe_sets = [reading.point().draw(rng) for _ in range(PROBE_SETS)]
    probed_at = sorted({round(effort.iterations * (probe / PROBES) ** 2) for probe in range(PROBES + 1)})
    rollouts = []

    def probe(iteration: int, policy: DpgNetwork) -> None:
        if iteration in probed_at:
            rollouts.append(Turns(probe_sets, DpgSettings.rollouts).play(partial(policy.act, rng=rng)).latency())

    dpg: list[DpgNetwork] = []
    dpgm: dict[str, list[DpgNetwork]] = {name: [] for name in DPGMS}
    for run in range(effort.seeds):
        progress(f"Training DPG and both kinds of DPGM, seed {run + 1} of {effort.seeds}")
        settings = DpgSettings(effort.iterations, seed * effort.seeds + run)
        dpg.append(train(Turns, partial(draw_from, points), settings, probe))
        for name, station in DPGMS.items():
            dpgm[name].append(train(station, partial(draw_from, points), settings))

    def compare(job_sets: list[JobSet]) -> dict[str, Floats]:
        heads = rng.random((len(job_sets), job_sets[0].shape[1])) < 0.5
        played = {
            "DPG": [Turns(job_sets).play(policy.act) for policy in dpg],
            **{name: [DPGMS[name](job_sets).play(policy.act) for policy in dpgm[name]] for name in DPGMS},
            "shortest-first": [Turns(job_sets).play(partial(by_scheduler, ShortestFirst()))],
            "all-local": [Turns(job_sets).play(all_local)],
            "random": [Turns(job_sets).play(partial(by_coin, heads))],
            "all-offloaded": [Turns(job_sets).play(all_offloaded)],
            # A check on DPGM's training: what the rule makes of the same stations.
            "rule-with-halves": [Halves(job_sets).play(partial(by_scheduler, ShortestFirst()))],
            "rule-with-sharing": [Shares(job_sets).play(partial(by_scheduler, ShortestFirst()))],
        }
        return {name: np.array([station.latency() for station in stations]) for name, stations in played.items()}

    def test_sets(point: Point) -> list[JobSet]:
        """Points with the same users and window get the same jobs, as along the paper's figures 5 and 6."""
        same = np.random.default_rng([seed, 2])
        return [point.draw(same) for _ in range(effort.test_sets)]

    progress(f"Testing on {effort.test_sets} new job sets at each of {len(points)} points")
    latency = {point: compare(test_sets(point)) for point in points}
    by_seed = np.reshape(rollouts, (effort.seeds, len(probed_at), PROBE_SETS, DpgSettings.rollouts))
    return DpgMeasurements(reading, latency, probed_at, by_seed.swapaxes(0, 1))
