"""The edge server and its workers."""

from uav_runtime.routing.edge_queue import EdgeJob, EdgeQueue
from uav_runtime.routing.task import Task
from uav_training.sim.clock import Clock
from uav_training.sim.transfer import Transfer


class Edge:
    def __init__(self, clock: Clock, workers: int) -> None:
        self.clock = clock
        self.queue = EdgeQueue(workers)

    def receive(self, now: float, task: Task, transfer: Transfer) -> None:
        if transfer.forgotten:
            return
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
