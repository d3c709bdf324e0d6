"""Drives the receiver with the real clock, connections and worker processes."""

import time
from collections.abc import Callable
from functools import partial
from typing import cast

from uav_runtime.common.picture_check import Crops
from uav_runtime.edge.drones import RunId
from uav_runtime.edge.metrics import Metrics
from uav_runtime.edge.shared_radios import SharedRadios
from uav_runtime.protocol.radio_frames import Forgot, Refused
from uav_runtime.protocol.receiver import ReceivedTask, Receiver, StopRun
from uav_runtime.workloads.pool import WorkerResult, Workers


class TaskRunner:
    def __init__(
        self,
        receiver: Receiver,
        workers: Workers,
        radios: SharedRadios,
        metrics: Metrics,
        keep_crops: Callable[[RunId, int, Crops], None],
        keep_picture: Callable[[RunId, int, memoryview, bytes, bool], None],
    ) -> None:
        self.receiver = receiver
        self._workers = workers
        self._radios = radios
        self._metrics = metrics
        self._keep_crops, self._keep_picture = keep_crops, keep_picture
        workers.on_idle = self.flush

    def flush(self) -> None:
        """Start what can be started, and carry out the receiver's commands. Call after each report to it."""
        receiver, workers = self.receiver, self._workers
        while receiver.queue.waiting and workers.idle and (task := receiver.start_next(time.monotonic())):
            assert task.payload is not None
            task.context = workers.run(
                task.workload, task.payload, partial(self._run_ended, task), inspect=task.inspect
            )
        while receiver.commands:
            command = receiver.commands.pop(0)
            if isinstance(command, StopRun):
                command.task.context.cancel()
                continue
            for connection in command.listeners:
                if not isinstance(command.head, Forgot):
                    command.head.others_s = self._radios.others_s(connection.run)
                connection.send(command.head, command.output)
            if isinstance(command.head, Refused):
                self._metrics.handed_back.inc()

    def _run_ended(self, task: ReceivedTask, outcome: WorkerResult) -> None:
        now, payload, task.context = time.monotonic(), task.payload, None
        if outcome.kind in ("crashed", "cancelled"):
            self.receiver.crashed(task, f"at the edge, {outcome.error}", now)
            self.flush()
        elif self.receiver.finished(task, outcome.run_s, outcome.output, outcome.error, now, outcome.inspection):
            self.flush()
            if outcome.crops:
                self._keep_crops(cast(RunId, task.drone), task.id, outcome.crops)
            if outcome.inspection and outcome.output and payload:
                self._keep_picture(cast(RunId, task.drone), task.id, payload, outcome.output, not task.reduced)
            self._metrics.ran(task.workload, outcome.kind, task.size, outcome.run_s)
