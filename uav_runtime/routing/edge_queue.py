"""The edge's queue for its workers: bounded, and fair between drones. The server and the simulator both use it."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from uav_runtime.routing.runtimes import size_class, smoothed

MAX_WAITING_PER_DRONE = 256
WAIT_MARGIN = 1.3  # waits run over their forecast, and a task handed back late has no time left to run on board


@dataclass(slots=True, eq=False)
class QueuedTask:
    drone: Hashable
    workload: str
    size: int
    due_at: float
    context: Any = None  # the driver's own
    run_s: float = 0.0  # expected
    started_at: float = 0.0


class EdgeQueue:
    """Drones take turns, so one that floods the edge mostly delays itself."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.running: list[QueuedTask] = []
        self.waiting = 0
        self._queues: dict[Hashable, deque[QueuedTask]] = {}  # in the order of their next turn
        self._work_s: dict[Hashable, float] = {}
        self._run_s: dict[tuple[str, int], float] = {}

    def wait_s(self, drone: Hashable, now: float) -> float:
        """How long a task that this drone delivered now would wait for a worker."""
        if len(self.running) < self.workers and not self.waiting:
            return 0.0
        # A run that is overdue is expected to need as long again as it is late.
        work_s = sum(abs(job.started_at + job.run_s - now) for job in self.running)
        turns = len(self._queues.get(drone, ())) + 1
        for other, queue in self._queues.items():
            work_s += self._work_s[other] * min(turns / len(queue), 1.0)
        return work_s / self.workers

    def refusal(self, job: QueuedTask, now: float) -> str | None:
        """Why the job should go back to its drone at once. An idle edge tries anything."""
        job.run_s = self._run_s.get((job.workload, size_class(job.size)), 0.0)
        wait_s = self.wait_s(job.drone, now)
        if wait_s and now + WAIT_MARGIN * wait_s + job.run_s > job.due_at:
            return f"the edge is too busy to meet the deadline (its queue is {wait_s:.2g} s long)"
        if len(self._queues.get(job.drone, ())) >= MAX_WAITING_PER_DRONE:
            return "the edge's queue for this drone is full"
        return None

    def add(self, job: QueuedTask) -> None:
        self._queues.setdefault(job.drone, deque()).append(job)
        self._work_s[job.drone] = self._work_s.get(job.drone, 0.0) + job.run_s
        self.waiting += 1

    def remove(self, job: QueuedTask) -> None:
        """Take out a job that is waiting."""
        queue = self._queues[job.drone]
        queue.remove(job)
        self._work_s[job.drone] -= job.run_s
        self.waiting -= 1
        if not queue:
            del self._queues[job.drone], self._work_s[job.drone]

    def start_next(self, now: float) -> QueuedTask | None:
        """The job that a free worker should run."""
        if not self.waiting:
            return None
        drone, queue = next(iter(self._queues.items()))
        job = queue[0]
        self.remove(job)
        if queue:
            self._queues[drone] = self._queues.pop(drone)
        job.started_at = now
        self.running.append(job)
        return job

    def finished(self, job: QueuedTask, run_s: float | None) -> None:
        """`run_s` is None if the run failed or was stopped."""
        self.running.remove(job)
        if run_s is not None:
            key = (job.workload, size_class(job.size))
            self._run_s[key] = smoothed(self._run_s.get(key), run_s)
