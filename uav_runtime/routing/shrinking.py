"""Whether to shrink a picture on board before it is routed, and what shrinking and light copies have cost so far.

Shrinking borrows the local worker when that is idle. A local run would begin with the same work, so none is wasted.
"""

from collections.abc import Collection
from math import inf
from typing import NamedTuple

from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.runtimes import size_class, smoothed
from uav_runtime.routing.task import Shrink, StopLocally, Task

SMALLEST_BYTES = 50_000  # a smaller picture is sent in about one round trip as it is
MEASURE_AGAIN_S = 60.0  # the board's speed and the pictures change during a flight
DOUBT_AFTER_S = 600.0  # a copy that saved nothing sends one picture whole each time that it is tried again
DEADLINE_SHARE = 0.5  # shrinking is stopped after this, so that the picture can still be sent as it is
LEAST_DEADLINE_S = 1e-4  # forecasts divide by the deadline
WORTH_KEPT = 0.9  # a copy that keeps more of the bytes is not worth the worker's time


class _Measured(NamedTuple):
    run_s: float
    energy_j: float
    kept: float  # the share of the bytes that is left
    at: float


_UNMEASURED = _Measured(run_s=0.5, energy_j=2.0, kept=0.4, at=-inf)  # a light copy of a camera's still, on a Pi


class Shrinker:
    def __init__(self, workloads: Collection[str], light: Collection[str], dispatch: Dispatch) -> None:
        self.task: Task | None = None  # the one that waits to be routed
        self.due_at = inf  # when to `release` it
        self._workloads = workloads
        self._light = light
        self._dispatch = dispatch
        self._running: Task | None = None  # the one that the worker has, which may have been released already
        self._began_at, self._making_light = 0.0, False
        self._measured: dict[tuple[str, int, bool], _Measured] = {}  # by workload, size class and whether it is light

    @property
    def free(self) -> bool:
        return self._dispatch.local.ready and not self.task

    def expected(self, workload: str, size: int, light: bool) -> _Measured:
        return self._measured.get((workload, size_class(size), light), _UNMEASURED)

    def may_lighten(self, picture: Picture, now: float) -> bool:
        allowed = picture.workload in self._light and not (picture.looked or picture.whole_only)
        return allowed and self._keeps(picture, True, now) < WORTH_KEPT

    def may_shrink(self, picture: Picture, now: float) -> bool:
        """Whether shrinking, which changes no result, saves as much as a light copy would."""
        most = (
            self.expected(picture.workload, picture.size, True).kept if self.may_lighten(picture, now) else WORTH_KEPT
        )
        return picture.workload in self._workloads and self._keeps(picture, False, now) <= most

    def _keeps(self, picture: Picture, light: bool, now: float) -> float:
        """The share of the bytes. A copy that has not been tried lately gets the benefit of the doubt."""
        if picture.size < SMALLEST_BYTES:
            return 1.0
        measured = self.expected(picture.workload, picture.size, light)
        return measured.kept if now - measured.at < DOUBT_AFTER_S else 0.0

    def wants(self, task: Task, now: float) -> bool:
        """Whether shrinking can start now, and costs less than sending the bytes that it saves."""
        if task.workload not in self._workloads or task.size < SMALLEST_BYTES:
            return False
        if not self.free:
            return False
        weights = self._dispatch.weights
        byte_costs = [
            weights.of(1.0, link.watts) / link.rate.bps(now) + weights.data * link.charged_mb(1)
            for link in self._dispatch.links
            if link.up and task.workload in link.workloads and task.pinned in (None, link.route)
        ]
        if not byte_costs:
            return False
        measured = self._measured.get((task.workload, size_class(task.size), False))
        if measured is None or now - measured.at > MEASURE_AGAIN_S:
            return True
        return min(byte_costs) * task.size * (1 - measured.kept) > weights.of(measured.run_s, measured.energy_j)

    def begin(self, task: Task, now: float) -> None:
        self.task = self._running = task
        self._making_light = task.light
        self._began_at, self.due_at = now, now + DEADLINE_SHARE * task.deadline_s
        self._dispatch.local.ready, self._dispatch.local.since = False, now
        self._dispatch.commands.append(Shrink(task))

    def ended(self, size: int | None, run_s: float, energy_j: float, failed: bool, now: float) -> bool:
        """Learn from the worker's report, and say whether the task goes on with the smaller payload."""
        task, self._running = self._running, None
        assert task is not None
        size = min(size or task.size, task.size)
        if not failed:  # A bad picture says nothing about the next one.
            key = task.workload, size_class(task.size), self._making_light
            mean_s, mean_j = run_s, energy_j
            if before := self._measured.get(key):
                mean_s, mean_j = smoothed(before.run_s, run_s), smoothed(before.energy_j, energy_j)
            self._measured[key] = _Measured(mean_s, mean_j, size / task.size, self._began_at)
        if task is not self.task:
            return False
        smaller = size < task.size
        task.light &= smaller
        task.size, task.shrink_j, self.due_at = size, energy_j, now
        return smaller

    def release(self, now: float) -> Task:
        """Give up the task, shrunk or not, as if it were submitted now with what is left of its deadline."""
        task, self.task, self.due_at = self.task, None, inf
        assert task is not None
        if self._running:
            task.light = False
            self._dispatch.commands.append(StopLocally())
        task.shrink_s, task.submitted_at = now - task.submitted_at, now
        task.deadline_s = max(task.due_at - now, LEAST_DEADLINE_S)
        task.due_at = now + task.deadline_s
        return task
