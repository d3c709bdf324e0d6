"""Tasks at the edge: put together from chunks, queued, run and answered."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from uav_runtime.edge.airtime import Airtime
from uav_runtime.edge.metrics import Metrics
from uav_runtime.protocol.framing import FrameError, Head
from uav_runtime.protocol.radio_frames import Done, Forgot, Offer, Refused
from uav_runtime.routing.edge_queue import EdgeJob, EdgeQueue
from uav_runtime.workloads.pool import Outcome, WorkerCall, Workers

if TYPE_CHECKING:
    from uav_runtime.edge.connection import DroneConnection

MAX_HELD_BYTES = 2_000_000_000
MAX_HELD_BYTES_PER_DRONE = 256_000_000
MAX_TASKS_PER_DRONE = 512
# A link may die with the result on it, so a few are kept for the other link to fetch.
KEPT_RESULTS, KEPT_RESULT_BYTES = 32, 65_536
TOO_LATE = "it waited too long at the edge to finish by its deadline"


class Listener(Protocol):
    def send(self, head: Head, body: bytes | None = None) -> None: ...


@dataclass(eq=False)
class Session:
    """One run of one drone's daemon, over however many connections."""

    name: str
    run: int
    connections: int = 0
    left_at: float = 0.0
    held_bytes: int = 0
    tasks: "dict[int, Incoming]" = field(default_factory=dict)
    sharing: "dict[str, DroneConnection]" = field(default_factory=dict)  # by link, those that named a shared radio
    results: deque[tuple[Done, bytes | None]] = field(default_factory=lambda: deque(maxlen=KEPT_RESULTS))


@dataclass(slots=True, eq=False)
class Incoming:
    id: int
    session: Session
    job: EdgeJob
    payload: memoryview
    listeners: list[Listener]
    held: list[int] = field(default_factory=lambda: [0, 0])  # bytes from the front, and from the back
    whole: bool = False
    running: WorkerCall | None = None


class Jobs:
    def __init__(
        self,
        workers: Workers,
        count: int,
        metrics: Metrics,
        airtime: Airtime,
        cropped: Callable[[Session, int, bytes], None],
    ) -> None:
        self.workers = workers
        workers.on_idle = self.start_waiting
        self._metrics = metrics
        self._others_s = airtime.others_s
        self._cropped = cropped
        self.queue = EdgeQueue(count)
        self.held_bytes = 0

    def wait_s(self, session: Session) -> float:
        return self.queue.wait_s(session, time.monotonic())

    def offer(self, session: Session, offer: Offer, listener: Listener) -> None:
        task = session.tasks.get(offer.task)
        if task is None:
            for done, output in session.results:
                if done.task == offer.task:
                    listener.send(done, output)
                    return
        elif task.job.size != offer.size:
            raise FrameError(f"task {offer.task} was offered with two sizes")
        front, back = task.held if task else (0, 0)
        if not (task and task.whole) and (offer.front > front or offer.back > back):
            listener.send(Forgot(offer.task))
        elif task is None:
            self._begin(session, offer, listener)
        elif listener not in task.listeners:
            task.listeners.append(listener)

    def _begin(self, session: Session, offer: Offer, listener: Listener) -> None:
        now = time.monotonic()
        job = EdgeJob(session, offer.workload, offer.size, now + offer.slack_s)
        if offer.workload not in self.workers.infos:
            why: str | None = f"the edge has no workload {offer.workload!r}"
        elif (
            session.held_bytes + offer.size > MAX_HELD_BYTES_PER_DRONE
            or self.held_bytes + offer.size > MAX_HELD_BYTES
            or len(session.tasks) >= MAX_TASKS_PER_DRONE
        ):
            why = "the edge is holding as many tasks as it can"
        else:
            why = self.queue.refusal(job, now)
        if why:
            listener.send(Refused(offer.task, why, self.wait_s(session), False, self._others_s(session)))
            self._metrics.handed_back.inc()
            return
        payload = np.empty(offer.size, np.uint8).data  # not zeroed, so that an offer alone costs nothing
        job.context = Incoming(offer.task, session, job, payload, [listener])
        session.tasks[offer.task] = job.context
        session.held_bytes += offer.size
        self.held_bytes += offer.size

    def arrived(self, task: Incoming, end: int, held: int) -> None:
        """The task now has `held` bytes from its front (`end` 0) or back (1)."""
        task.held[end] = max(task.held[end], held)
        if task.whole or task.held[0] + task.held[1] < task.job.size or task.session.tasks.get(task.id) is not task:
            return
        if why := self.queue.refusal(task.job, time.monotonic()):
            self._refuse(task, why)
        else:
            task.whole = True
            self.queue.add(task.job)
            self.start_waiting()

    def cancel(self, session: Session, task_id: int, forget: bool, listener: Listener) -> None:
        if task := session.tasks.get(task_id):
            if listener in task.listeners:
                task.listeners.remove(listener)
            if forget and not task.listeners:
                self._release(task)

    def expire(self, session: Session, now: float) -> None:
        for task in [task for task in session.tasks.values() if now > task.job.due_at]:
            if task.whole and not task.running:
                self._refuse(task, TOO_LATE)
            else:
                self._release(task)

    def start_waiting(self) -> None:
        while self.workers.idle and (job := self.queue.start_next(now := time.monotonic())):
            task: Incoming = job.context
            if now + job.run_s > job.due_at and self.queue.waiting:  # the worker is better spent on the next
                self.queue.finished(job, None)
                task.whole = False
                self._refuse(task, TOO_LATE)
            else:
                task.running = self.workers.run(job.workload, task.payload, partial(self._done, task))

    def _done(self, task: Incoming, outcome: Outcome) -> None:
        self.queue.finished(task.job, outcome.run_s if outcome.kind == "ok" else None)
        session = task.session
        if session.tasks.get(task.id) is not task:
            return
        if outcome.kind in ("crashed", "cancelled"):
            self._refuse(task, f"at the edge, {outcome.error}", crashed=True)
            return
        done = Done(task.id, outcome.run_s, self.wait_s(session), outcome.error, self._others_s(session))
        for listener in task.listeners:
            listener.send(done, outcome.output)
        if len(outcome.output or b"") <= KEPT_RESULT_BYTES:
            session.results.append((done, outcome.output))
        if outcome.crops:
            self._cropped(session, task.id, outcome.crops)
        self._metrics.ran(task.job.workload, outcome.kind, task.job.size, outcome.run_s)
        self._release(task)

    def _refuse(self, task: Incoming, why: str, crashed: bool = False) -> None:
        for listener in task.listeners:
            listener.send(Refused(task.id, why, self.wait_s(task.session), crashed, self._others_s(task.session)))
        self._metrics.handed_back.inc()
        self._release(task)

    def _release(self, task: Incoming) -> None:
        del task.session.tasks[task.id]
        task.session.held_bytes -= task.job.size
        self.held_bytes -= task.job.size
        if task.running:
            task.running.cancel()
        elif task.whole:
            self.queue.remove(task.job)
        task.job.context = task.running = None  # no cycle is left to keep the payload alive
