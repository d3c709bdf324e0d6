"""Drives a scheduler through its live interface, in continuous time, on the survey's job times."""

import math

import numpy as np
from rich.table import Table

from uav_runtime.scheduling.base import Grant, Job, Scheduler, book
from uav_runtime.scheduling.shortest import ShortestFirst
from uav_training.papers.claims import gain_pct

Arrivals = list[tuple[float, Job]]  # in order of time
RUNS, JOBS_PER_RUN = 35, 200


def compare_with_rule(scheduler: Scheduler, seed: int) -> Table:
    rng = np.random.default_rng([seed, 1])
    table = Table("Drones", "DPG (s)", "Shortest-first (s)", "Gain, % (95 % interval)", title="Mean latency")
    for drones in (2, 4, 10, 20, 50):
        runs = [survey_jobs(drones, JOBS_PER_RUN, rng) for _ in range(RUNS)]
        ours, rule = ([mean_latency_s(each, run) for run in runs] for each in (scheduler, ShortestFirst()))
        table.add_row(str(drones), f"{np.mean(ours):.2f}", f"{np.mean(rule):.2f}", str(gain_pct(ours, rule)))
    return table


def survey_jobs(drones: int, count: int, rng: np.random.Generator) -> Arrivals:
    """A still per drone every 4 s on average: 6 s on board, 0.3 s at the edge, 0.5 to 10 s to upload."""
    arrivals_s = rng.exponential(4 / drones, count).cumsum()
    uploads_s = np.exp(rng.uniform(math.log(0.5), math.log(10), count))
    return [(at_s, Job(up_s, 0.3, 6.0)) for at_s, up_s in zip(arrivals_s.tolist(), uploads_s.tolist(), strict=True)]


def mean_latency_s(scheduler: Scheduler, arrivals: Arrivals) -> float:
    """With one uplink and one server, every time known exactly, and no queue on board."""
    coming = arrivals[::-1]
    waiting: Arrivals = []
    now_s = uplink_free_at_s = server_free_at_s = total_s = 0.0
    while coming or waiting:
        now_s = min(coming[-1][0] if coming else math.inf, uplink_free_at_s if waiting else math.inf)
        while coming and coming[-1][0] <= now_s:
            waiting.append(coming.pop())
        while True:
            busy_s = max(uplink_free_at_s - now_s, 0), max(server_free_at_s - now_s, 0)
            decision = scheduler.decide([job for _, job in waiting], *busy_s)
            if decision is None:
                break
            arrived_at_s, job = waiting.pop(decision.index)
            if isinstance(decision, Grant):
                uplink_free_at_s, server_free_at_s = (now_s + each for each in book(job, *busy_s))
                total_s += server_free_at_s - arrived_at_s
            else:
                total_s += now_s + job.local_s - arrived_at_s
    return total_s / len(arrivals)
