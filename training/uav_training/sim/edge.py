"""The edge server: its workers and its turn-keepers."""

from math import inf
from typing import TYPE_CHECKING, cast

from uav_runtime.routing.edge_queue import EdgeJob, EdgeQueue
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Task
from uav_runtime.scheduling.base import Scheduler
from uav_runtime.scheduling.sharing import Sharing
from uav_runtime.scheduling.turns import Claim, TurnKeeper, Verdict
from uav_training.sim.clock import Clock
from uav_training.sim.transfer import Transfer

if TYPE_CHECKING:
    from uav_training.sim.connection import Connection


class Edge:
    def __init__(self, clock: Clock, workers: int, scheduler: Scheduler | None) -> None:
        self.clock = clock
        self.queue = EdgeQueue(workers)
        self.keepers = {route: TurnKeeper(scheduler, Sharing()) for route in (WIFI, LTE)} if scheduler else {}
        self._tick_at = dict.fromkeys(self.keepers, inf)

    def claim(self, now: float, connection: "Connection", claim: Claim, delivered: float) -> None:
        keeper = self.keepers[connection.route]
        self._tell(now, connection, keeper.claim(connection, claim, delivered, connection.wait_s(now), now))

    def _tick(self, now: float, asker: "Connection") -> None:
        if now == self._tick_at[asker.route]:
            self._tick_at[asker.route] = inf
            keeper = self.keepers[asker.route]
            self._tell(now, asker, keeper.tick(asker.wait_s(now), now) if now >= keeper.wake_at else [])

    def _tell(self, now: float, asker: "Connection", verdicts: list[Verdict]) -> None:
        for drone, number, hold_s in verdicts:
            cast("Connection", drone).turn(now, number, hold_s)
        if (wake_at := self.keepers[asker.route].wake_at) < self._tick_at[asker.route]:
            self._tick_at[asker.route] = wake_at
            self.clock.at(wake_at, self._tick, asker)

    def receive(self, now: float, task: Task, transfer: Transfer) -> None:
        if transfer.forgotten or transfer.received:
            return
        transfer.received = True
        job = EdgeJob(task.context.drone, task.workload, task.size, task.due_at, (task, transfer))
        if why := self.queue.refusal(job, now):
            _reply(now, task, transfer, why)
        else:
            transfer.job = job
            self.queue.add(job)
            self._start(now)

    def forget(self, now: float, transfer: Transfer) -> None:
        """A run that has begun goes on, unheard."""
        transfer.forgotten = True
        if transfer.job:
            self.queue.remove(transfer.job)
            transfer.job = None

    def _start(self, now: float) -> None:
        queue = self.queue
        while len(queue.running) < queue.workers and (job := queue.start_next(now)):
            task, transfer = job.context
            transfer.job = None
            if now < job.due_at:
                self.clock.at(now + task.context.edge_s, self._finish, job)
            else:
                queue.finished(job, None)

    def _finish(self, now: float, job: EdgeJob) -> None:
        task, transfer = job.context
        run_s = task.context.edge_s
        self.queue.finished(job, run_s)
        if self.queue.waiting:
            task.context.blocked_s += run_s * self.queue.waiting / self.queue.workers
            self._start(now)
        if not transfer.forgotten:
            _reply(now, task, transfer, run_s)


def _reply(now: float, task: Task, transfer: Transfer, verdict: float | str) -> None:
    transfer.verdict = verdict
    for listener in transfer.listeners.values():
        listener(now, task, transfer)
