"""The on-board worker as the router sees it."""

from math import inf

from uav_runtime.routing.task import Task

RESTART_S = 0.1  # assumed for a worker that is stopping or restarting, and longer the longer it takes
OVERDUE_FACTOR = 2  # what is overdue is expected to need this many times as long again as it is late
LEAST_LEFT = 0.03  # of a run's usual time: a run that has not ended is never taken to be done


class LocalQueue:
    def __init__(self) -> None:
        self.queue: list[Task] = []  # waiting, earliest deadline first
        self.running: Task | None = None
        self.stopping = False
        self.ready = True
        self.since = 0.0  # when the run, or the wait for the worker, began
        self.rests_until = -inf  # A spare picture that began before this would most likely be stopped again.

    def left_s(self, now: float) -> float:
        """Until the worker is free."""
        if self.ready:
            return 0.0
        elapsed_s = now - self.since
        if self.running is None or self.stopping:
            return min(elapsed_s, RESTART_S) + elapsed_s
        run_s = self.running.run_s
        return max(run_s - elapsed_s, LEAST_LEFT * run_s, OVERDUE_FACTOR * (elapsed_s - run_s))

    def wait_s(self, task: Task, now: float) -> float:
        makes_way = self.running is not None and self.running.spare and not (task.spare or self.stopping)
        total = RESTART_S if makes_way else self.left_s(now)
        for other in self.queue:
            if other is task or other.due_at > task.due_at:
                break
            total += other.run_s
        return total
