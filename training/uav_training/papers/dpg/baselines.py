"""The policies that need no training. DPGM is the trainer run on `env.Shares` or `env.Halves`."""

import numpy as np

from uav_runtime.scheduling.base import Grant, Job, Scheduler
from uav_runtime.scheduling.state import LOCAL, OFFLOAD, WAIT, Ints
from uav_training.papers.dpg.env import BaseStation


def all_local(station: BaseStation) -> Ints:
    return np.full(len(station.rows), LOCAL)


def all_offloaded(station: BaseStation) -> Ints:
    return np.full(len(station.rows), OFFLOAD)


def by_coin(heads: np.ndarray, station: BaseStation) -> Ints:
    """One toss per job: `heads` is (episodes, jobs), and the jobs are placed in order."""
    job = station.unplaced[station.rows].argmax(axis=1)
    return np.where(heads[station.rows, job], OFFLOAD, LOCAL)


def by_scheduler(scheduler: Scheduler, station: BaseStation) -> Ints:
    """Asks one of the edge's schedulers, showing it the same job slots as the learners get."""
    state = station.state
    actions = []
    for times, waiting, uplink, server in zip(
        state.jobs.transpose(1, 2, 0).tolist(), state.waiting, state.uplink.tolist(), state.server.tolist(), strict=True
    ):
        decision = scheduler.decide([Job(*each) for each in times[:waiting]], uplink, server)
        actions.append(WAIT if decision is None else decision.index + (OFFLOAD if type(decision) is Grant else LOCAL))
    return np.array(actions)
