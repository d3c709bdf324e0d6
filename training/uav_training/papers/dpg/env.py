"""The paper's slotted base station, stepping many episodes at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from uav_runtime.scheduling.state import FEATURES, JOB_SLOTS, LOCAL, OFFLOAD, UNIT, WAIT, Floats, Ints, State
from uav_training.papers.dpg.jobs import JobSet

Observation = tuple[State, Floats, NDArray[np.bool_]]  # the state, its features and the allowed actions


class BaseStation(ABC):
    """An episode's time stands still while it places jobs, and moves one slot on a wait or an invalid action."""

    feature_count = len(FEATURES)

    def __init__(self, job_sets: Sequence[JobSet], rollouts: int = 1) -> None:
        """Each job set is played by `rollouts` consecutive episodes."""
        width = max(jobs.shape[1] for jobs in job_sets)
        padded = np.zeros((4, len(job_sets), width), np.float32)  # padding arrives and finishes at 0
        for row, jobs in enumerate(job_sets):
            padded[:, row, : jobs.shape[1]] = jobs
        padded = padded.repeat(rollouts, axis=1)
        self.arrival, self.times = padded[0], padded[1:]
        self.unplaced = self.times[2] > 0
        self.finish = np.zeros_like(self.arrival)
        self.now = np.zeros(len(self.arrival), np.float32)
        self._open()
        self._look()

    def play(self, policy: Callable[["BaseStation"], Ints]) -> "BaseStation":
        """Runs to the end. `policy` gives an action for each episode in `rows`."""
        while len(self.rows):
            self.step(policy(self))
        return self

    def step(self, actions: Ints) -> None:
        """`actions`, like `state`, `features` and `allowed`, covers `rows`: the episodes with a job waiting."""
        each = np.arange(len(actions))
        actions = np.where(self.allowed[each, actions], actions, WAIT)
        jobs = self._slots[each, (actions - OFFLOAD) % JOB_SLOTS]
        waits, local = actions == WAIT, actions >= LOCAL
        self.unplaced[self.rows[~waits], jobs[~waits]] = False
        rows, kept = self.rows[local], jobs[local]
        self.finish[rows, kept] = self.now[rows] + self.times[2, rows, kept]
        self._offload(self.rows[~waits & ~local], jobs[~waits & ~local])
        self._advance(self.rows[waits], self.now[self.rows[waits]] + 1)
        self._look()

    def latency(self) -> Floats:
        """Each finished episode's total, in slots."""
        total: Floats = (self.finish - self.arrival).sum(axis=1)
        return total

    def rewards(self) -> Floats:
        """(episodes, time slots), once finished: -1 for each job that has arrived and is not done."""
        finish = np.ceil(self.finish).astype(int)
        change = np.zeros((len(finish), finish.max() + 1), np.float32)
        episode = np.arange(len(finish))[:, None]
        np.add.at(change, (episode, self.arrival.astype(int)), -1)
        np.add.at(change, (episode, finish), 1)
        return change.cumsum(axis=1)

    def _look(self) -> None:
        """Skips the slots in which nothing waits, then fills the job slots from the backlog."""
        next_arrival = np.where(self.unplaced, self.arrival, np.inf).min(axis=1)
        self.rows = np.flatnonzero(next_arrival < np.inf)
        idle = self.rows[next_arrival[self.rows] > self.now[self.rows]]
        self._advance(idle, next_arrival[idle])
        if not len(self.rows):
            self._drain()
        row, job = np.nonzero(self.unplaced[self.rows] & (self.arrival[self.rows] <= self.now[self.rows, None]))
        waiting = np.bincount(row, minlength=len(self.rows))
        first = waiting.cumsum() - waiting
        self._slots = job.take(first[:, None] + np.arange(JOB_SLOTS), mode="clip")
        in_view = self.times[:, self.rows[:, None], self._slots] * (np.arange(JOB_SLOTS) < waiting[:, None])
        self.state, self.features, self.allowed = self._observe(in_view, waiting)

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _observe(self, in_view: Floats, waiting: Ints) -> Observation: ...

    @abstractmethod
    def _offload(self, rows: Ints, jobs: Ints) -> None: ...

    @abstractmethod
    def _advance(self, rows: Ints, until: Floats) -> None: ...

    @abstractmethod
    def _drain(self) -> None: ...


class Turns(BaseStation):
    """The uplink and the server each take one job at a time, in the order booked."""

    parts = 1  # into which each is divided for good. A part takes one job, and is that many times slower

    def _open(self) -> None:
        self.times[:2] *= self.parts
        self._free_at = np.zeros((2, len(self.now), self.parts), np.float32)  # the uplink's parts, then the server's

    def _busy(self) -> Floats:
        """For how long each part stays busy, the soonest free first."""
        busy: Floats = np.maximum(self._free_at[:, self.rows] - self.now[self.rows, None], 0)
        return busy

    def _observe(self, in_view: Floats, waiting: Ints) -> Observation:
        uplink, server = self._busy()[:, :, 0]
        state = self._in_slots(State(in_view, waiting, uplink, server))
        return state, state.features(), state.allowed()

    def _in_slots(self, state: State) -> State:
        return state

    def _offload(self, rows: Ints, jobs: Ints) -> None:
        uploaded_at = np.maximum(self._free_at[0, rows, 0], self.now[rows]) + self.times[0, rows, jobs]
        done_at = np.maximum(self._free_at[1, rows, 0], uploaded_at) + self.times[1, rows, jobs]
        self._free_at[0, rows, 0] = uploaded_at
        self._free_at[1, rows, 0] = self.finish[rows, jobs] = done_at
        self._free_at.sort(axis=2)

    def _advance(self, rows: Ints, until: Floats) -> None:
        self.now[rows] = until

    def _drain(self) -> None:
        """Every finishing time was known at booking."""


class RescaledTurns(Turns):
    """Shows the policy its state as the live scheduler does, with no hint of the time scale."""

    def _in_slots(self, state: State) -> State:
        return state.rescaled()


class Halves(Turns):
    """One reading of DPGM's station: a job gets half the uplink and half the server, even if the rest is idle."""

    parts = 2
    feature_count = len(FEATURES) + 2  # it also sees how long the other half of each stays busy

    def _observe(self, in_view: Floats, waiting: Ints) -> Observation:
        state, features, allowed = super()._observe(in_view, waiting)
        # Few jobs gain from half shares. A learner that may offload the others learns to offload none at all.
        allowed[:, OFFLOAD:LOCAL] &= state.finish < in_view[2]
        return state, _with_columns(state, features, self._busy()[:, :, 1] / np.float32(UNIT)), allowed


class Shares(BaseStation):
    """The other reading: an offloaded job starts at once, and those present divide all of the uplink and server."""

    feature_count = len(FEATURES) + 2  # it also sees how many jobs share each

    def _open(self) -> None:
        self._left = np.zeros((2, *self.arrival.shape), np.float32)  # work left on the uplink and on the server

    def _observe(self, in_view: Floats, waiting: Ints) -> Observation:
        left = self._left[:, self.rows]
        uplink, running = left.sum(axis=2)
        coming = ((left[0] > 0) * self.times[1, self.rows]).sum(axis=1)
        state = State(in_view, waiting, uplink, np.maximum(uplink, running) + coming)
        allowed = state.allowed()
        allowed[:, WAIT] = state.server > 0  # here it can pay to hold a job back from a busy server too
        return state, _with_columns(state, state.features(), (left > 0).sum(axis=2, dtype=np.float32)), allowed

    def _offload(self, rows: Ints, jobs: Ints) -> None:
        self._left[0, rows, jobs] = self.times[0, rows, jobs]

    def _advance(self, rows: Ints, until: Floats) -> None:
        while len(rows):
            before = self._left[:, rows]
            after = _share_one_slot(before.reshape(2 * len(rows), -1)).reshape(before.shape)
            self.now[rows] += 1
            stage, row, job = np.nonzero((before > 0) & (after == 0))
            self._left[:, rows] = after
            uploaded, done = ((rows[row[stage == each]], job[stage == each]) for each in (0, 1))
            self._left[1][uploaded] = self.times[1][uploaded]
            self.finish[done] = self.now[done[0]]
            busy = self._left[:, rows].any(axis=(0, 2))
            self.now[rows[~busy]] = until[~busy]
            going = self.now[rows] < until
            rows, until = rows[going], until[going]

    def _drain(self) -> None:
        self._advance(np.arange(len(self.now)), np.full_like(self.now, np.inf))


def _with_columns(state: State, features: Floats, columns: Floats) -> Floats:
    """Appends `columns`, which are (columns, episodes), to the features of each job that is present."""
    return np.concatenate([features, columns.T[:, None, :] * state.present[:, :, None]], axis=2)


def _share_one_slot(work: Floats) -> Floats:
    """Takes one slot's worth from each row in equal parts; what a finishing job cannot use goes to the others."""
    row, job = np.nonzero(work > 0)
    left = work[row, job].astype(float)
    spare = np.ones(len(work))
    while (live := (left > 0) & (spare[row] > 1e-6)).any():
        sharers = np.bincount(row, live, len(work))
        used = np.minimum(left, spare[row] / np.maximum(sharers[row], 1)) * live
        left = np.where(left - used > 1e-4, left - used, 0)
        spare -= np.bincount(row, used, len(work))
    after = np.zeros_like(work)
    after[row, job] = left
    return after
