"""Answers as results, and a connection with many tasks outstanding."""

import threading
import time
from concurrent.futures import Future
from typing import Any

import msgspec

from uav_runtime.client.connection import GRACE_S, Connection, DaemonError
from uav_runtime.common.errors import MALFORMED
from uav_runtime.common.result import Result
from uav_runtime.protocol import client_frames as frames


def result_of(answer: Any, output: memoryview | None) -> Result:
    if not isinstance(answer, frames.Answered):
        raise ConnectionError(getattr(answer, "error", None) or "it sent an unexpected frame")
    if output:
        try:
            answer.result.output = msgspec.msgpack.decode(output)
        except MALFORMED as error:
            raise ConnectionError(f"it sent a malformed output: {error}") from error
    return answer.result


def failed(task: frames.Submit, why: str) -> Result:
    return Result(status="failed", error=why, workload=task.workload, latency_s=time.monotonic() - task.submitted_at)


def lost(task: frames.Submit, error: OSError) -> Result:
    cause = error.strerror or error
    return failed(task, str(error) if isinstance(error, DaemonError) else f"the daemon did not answer: {cause}")


class Pipeline:
    """A connection with many tasks outstanding, and the thread that reads their answers."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.pending: dict[int, tuple[frames.Submit, Future[Result], float]] = {}
        self.lock = threading.Lock()  # held while sending
        self.broken = False
        self.reader = threading.Thread(target=self._read, name="uav-runtime client", daemon=True)
        self.reader.start()

    def _read(self) -> None:
        try:
            while True:
                try:
                    answer, output = self.connection.receive(time.monotonic() + GRACE_S / 4)
                except TimeoutError:
                    overdue = [task for task, _, until in self.pending.copy().values() if time.monotonic() > until]
                    if any(time.monotonic() > self.connection.extension(task) for task in overdue):
                        raise
                    continue
                result = result_of(answer, output)
                if waiting := self.pending.pop(answer.id, None):
                    waiting[1].set_result(result)
        except OSError as error:
            self.connection.shut_down()
            with self.lock:
                self.broken = True
                self.connection.close()
            while self.pending:
                task, future, _ = self.pending.pop(next(iter(self.pending)))
                future.set_result(lost(task, error))
