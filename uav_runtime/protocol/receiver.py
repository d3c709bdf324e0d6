"""Receiving pictures at the edge: they are put together from chunks, queued, given a worker and answered.

The edge server and the simulator both drive it. A driver reports frames and events, each with the time, and then
carries out and clears `commands`. Whenever it has a free worker, it asks `start_next` what to run.
"""

from collections.abc import Container, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np

from uav_runtime.common.picture_check import Inspection
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import Cancel, Chunk, Done, Forgot, Offer, Refused
from uav_runtime.routing.edge_queue import EdgeQueue, QueuedTask

MAX_HELD_BYTES = 2_000_000_000
MAX_HELD_BYTES_PER_DRONE = 256_000_000
MAX_TASKS_PER_DRONE = 512
# A link may die with the result on it, so a few are kept for the other link to fetch.
KEPT_RESULTS, KEPT_RESULT_BYTES = 32, 65_536
TOO_LATE = "it waited too long at the edge to finish by its deadline"

Listener = Any  # the driver's own object for a connection on which a task's result is wanted


@dataclass(slots=True)
class SendReply:
    """Send the frame on each of these connections. The driver fills in its `others_s`."""

    listeners: list[Listener]
    head: Done | Refused | Forgot
    output: bytes | None = None


@dataclass(slots=True, eq=False)
class DroneTasks:
    """What the edge holds for one run of one drone's daemon, over however many connections."""

    drone: Hashable  # whose turn in the queue its tasks take
    held_bytes: int = 0
    unanswered: "dict[int, ReceivedTask]" = field(default_factory=dict)
    results: dict[int, SendReply] = field(default_factory=dict)  # by task, oldest first

    def delivered(self, from_back: bool) -> int:
        """The bytes that have come from one end of the payloads that are not yet whole."""
        arriving = (task for task in self.unanswered.values() if task.stage == "arriving")
        return sum(task.back if from_back else task.front for task in arriving)


@dataclass(slots=True, eq=False, kw_only=True)
class ReceivedTask(QueuedTask):
    id: int
    owner: DroneTasks
    listeners: list[Listener]
    inspect: bool = False
    reduced: bool = False
    stage: Literal["arriving", "waiting", "running", "over"] = "arriving"
    payload: memoryview | None = None  # made for the first chunk
    front: int = 0  # bytes held from the payload's front, which Wi-Fi brings
    back: int = 0  # and from its back, which LTE brings


@dataclass(slots=True)
class StopRun:
    """Nobody wants this task's result any more. The end of its run must still be reported."""

    task: ReceivedTask


class Receiver:
    def __init__(self, workers: int, workloads: Container[str]) -> None:
        self.queue = EdgeQueue(workers)
        self.held_bytes = 0
        self.commands: list[SendReply | StopRun] = []
        self._workloads = workloads

    def offer(self, owner: DroneTasks, offer: Offer, listener: Listener, now: float) -> None:
        """Begin or resume a task, or send its result again."""
        task = owner.unanswered.get(offer.task)
        if task is None:
            if kept := owner.results.get(offer.task):
                self.commands.append(SendReply([listener], kept.head, kept.output))
            elif offer.front or offer.back:
                self.commands.append(SendReply([listener], Forgot(offer.task)))
            else:
                self._begin(owner, offer, listener, now)
        elif task.size != offer.size:
            raise FrameError(f"task {offer.task} was offered with two sizes")
        elif task.stage == "arriving" and (offer.front > task.front or offer.back > task.back):
            self.commands.append(SendReply([listener], Forgot(offer.task)))
        elif listener not in task.listeners:
            task.listeners.append(listener)

    def _begin(self, owner: DroneTasks, offer: Offer, listener: Listener, now: float) -> None:
        due_at = now + offer.slack_s
        task = ReceivedTask(
            owner.drone, offer.workload, offer.size, due_at, id=offer.task, owner=owner, listeners=[listener]
        )
        task.inspect, task.reduced = offer.inspect, offer.reduced
        owner.unanswered[task.id] = task
        owner.held_bytes += task.size
        self.held_bytes += task.size
        if why := self.offer_refusal(task, now):
            self._refuse(task, why, now)

    def offer_refusal(self, task: ReceivedTask, now: float) -> str | None:
        """Why a task that has just been offered should go back before its payload is sent."""
        if task.workload not in self._workloads:
            return f"the edge has no workload {task.workload!r}"
        if (
            task.owner.held_bytes > MAX_HELD_BYTES_PER_DRONE
            or self.held_bytes > MAX_HELD_BYTES
            or len(task.owner.unanswered) > MAX_TASKS_PER_DRONE
        ):
            return "the edge is holding as many tasks as it can"
        return self.queue.refusal(task, now)

    def place(
        self, owner: DroneTasks, chunk: Chunk, size: int, from_back: bool, listener: Listener
    ) -> memoryview | None:
        """Where to write the chunk's body before calling `arrived`; None if the body is no longer wanted."""
        task = owner.unanswered.get(chunk.task)
        if task is None or task.stage != "arriving" or listener not in task.listeners:
            return None
        if chunk.sent > (task.back if from_back else task.front) or chunk.sent + size > task.size:
            raise FrameError(f"malformed frame: a chunk of task {chunk.task} is out of place")
        if task.payload is None:
            task.payload = np.empty(task.size, np.uint8).data  # Not zeroed, so that only the bytes sent cost memory.
        start = task.size - chunk.sent - size if from_back else chunk.sent
        return task.payload[start : start + size]

    def arrived(self, task: ReceivedTask, from_back: bool, held: int, now: float) -> None:
        """The task now has `held` bytes from one end. It joins the queue when the two ends meet."""
        if from_back:
            task.back = max(task.back, held)
        else:
            task.front = max(task.front, held)
        if task.stage != "arriving" or task.front + task.back < task.size:
            return
        if why := self.queue.refusal(task, now):
            self._refuse(task, why, now)
        else:
            task.stage = "waiting"
            self.queue.add(task)

    def cancel(self, owner: DroneTasks, cancel: Cancel, listener: Listener) -> None:
        """A task is forgotten only if no other connection waits for it."""
        if task := owner.unanswered.get(cancel.task):
            if listener in task.listeners:
                task.listeners.remove(listener)
            if cancel.forget and not task.listeners:
                self._release(task)

    def disconnected(self, owner: DroneTasks, listener: Listener) -> None:
        """The drone's tasks are kept, for another connection to take up."""
        for task_id in owner.unanswered:
            self.cancel(owner, Cancel(task_id, False), listener)

    def expire(self, owner: DroneTasks, now: float) -> None:
        for task in [task for task in owner.unanswered.values() if now > task.due_at]:
            if task.stage == "waiting":
                self._refuse(task, TOO_LATE, now)
            else:
                self._release(task)

    def start_next(self, now: float) -> ReceivedTask | None:
        """The task that a free worker is to run. Report the end of the run with `finished` or `crashed`."""
        while task := cast("ReceivedTask | None", self.queue.start_next(now)):
            if not self.too_late(task, now):
                task.stage = "running"
                return task
            self._end_run(task, None)
            self._refuse(task, TOO_LATE, now)
        return None

    def too_late(self, task: ReceivedTask, now: float) -> bool:
        """Whether the worker is better spent on the next task."""
        return now + task.run_s > task.due_at and self.queue.waiting > 0

    def finished(
        self,
        task: ReceivedTask,
        run_s: float,
        output: bytes | None,
        error: str | None,
        now: float,
        inspection: Inspection | None = None,
    ) -> bool:
        """Says whether the result was still wanted. An `error` is the task's own, and would be the same on board."""
        if not self._end_run(task, run_s if error is None else None):
            return False
        done = Done(task.id, run_s, self.queue.wait_s(task.drone, now), error, inspection=inspection)
        self.commands.append(SendReply(task.listeners, done, output))
        if output is None or len(output) <= KEPT_RESULT_BYTES:
            results = task.owner.results
            results[task.id] = SendReply([], done, output)
            if len(results) > KEPT_RESULTS:
                del results[next(iter(results))]
        self._release(task)
        return True

    def crashed(self, task: ReceivedTask, why: str, now: float) -> None:
        """The run was stopped, or its worker died."""
        if self._end_run(task, None):
            self._refuse(task, why, now, crashed=True)

    def _end_run(self, task: ReceivedTask, run_s: float | None) -> bool:
        """Free the task's worker, and say whether the task is still to be answered."""
        self.queue.finished(task, run_s)
        wanted, task.stage = task.stage != "over", "over"
        return wanted

    def _refuse(self, task: ReceivedTask, why: str, now: float, crashed: bool = False) -> None:
        refused = Refused(task.id, why, self.queue.wait_s(task.drone, now), crashed)
        self.commands.append(SendReply(task.listeners, refused))
        self._release(task)

    def _release(self, task: ReceivedTask) -> None:
        del task.owner.unanswered[task.id]
        task.owner.held_bytes -= task.size
        self.held_bytes -= task.size
        if task.stage == "running":
            self.commands.append(StopRun(task))
        elif task.stage == "waiting":
            self.queue.remove(task)
        task.stage, task.payload = "over", None
