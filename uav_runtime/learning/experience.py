"""What finished tasks teach."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from uav_runtime.learning.network import Floats
from uav_runtime.learning.update import ROUTES, Samples, allowed_routes, critic_rows
from uav_runtime.routing.cost import TINY, Weights
from uav_runtime.routing.routes import route_of
from uav_runtime.routing.task import Task

WINDOW = 48  # tasks; it bounds an interval's work, however fast they come
SHORTEST_RUN_S = 0.01  # against less, the jitter of waking a worker would look like news
WORST_REWARD = -6.0  # one miss of a very light task must not outweigh a whole flight


def teaches(task: Task) -> bool:
    """A task that waited, failed or timed a new workload says nothing about its route's cost. Nor does the backlog."""
    return bool(task.choice) and task.status != "failed" and not (task.measuring or task.picture)


def reward_of(task: Task, weights: Weights) -> float:
    """Minus its cost in local runs, which means the same on every drone and for every workload."""
    run_s = max(task.run_s, SHORTEST_RUN_S)
    return max(-task.cost / (weights.of(run_s, run_s * task.times.local_w) + TINY), WORST_REWARD)


class Experience:
    """A drone's latest tasks, each credited to its first decision. `columns` are the model's features."""

    def __init__(self, columns: NDArray[np.intp], weights: Weights) -> None:
        self.count = 0
        self.shares: tuple[float, ...] | None = None  # of the window, by route
        self._columns, self._weights = columns, weights
        self._new: deque[tuple[int, list[float], list[float], str]] = deque(maxlen=WINDOW - 1)
        self._rows: Floats = np.zeros((0, len(columns) + 3), np.float32)  # the observation, mask, route and reward
        self._reasons: list[str] = []

    def add(self, task: Task) -> None:
        if teaches(task):
            mask = task.mask if task.pinned is None else task.choice
            outcome = [mask, route_of(task.choice), reward_of(task, self._weights)]
            self._new.append((task.id, task.observation, outcome, task.reason))

    def take(self, neighbours_shares: list[tuple[float, ...]]) -> tuple[Samples, list[str], int] | None:
        """The window, its decisions' reasons, and how many at its end are new. None if none are."""
        if not self._new:
            return None
        _, observations, outcomes, reasons = zip(*sorted(self._new), strict=True)
        self._new.clear()
        new = np.hstack([np.array(observations)[:, self._columns], outcomes])
        if not np.isfinite(new).all():
            return None
        self.count += len(new)
        self._rows = rows = np.vstack([self._rows, new], dtype=np.float32)[-WINDOW:]
        self._reasons = [*self._reasons, *reasons][-WINDOW:]
        masks, routes = rows[:, -3:-1].T.astype(np.intp)
        self.shares = tuple((np.bincount(routes, minlength=ROUTES) / len(rows)).tolist())
        states = critic_rows(rows[:, :-3], np.mean(neighbours_shares, 0))
        window = Samples(states, np.vstack([states[1:], states[-1:]]), allowed_routes(masks), routes, rows[:, -1])
        return window, self._reasons, len(new)
