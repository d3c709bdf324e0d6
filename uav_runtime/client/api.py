"""The `Client`."""

import contextlib
import itertools
import math
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec

from uav_runtime.client.connection import GRACE_S, Connection, DaemonError
from uav_runtime.client.frame import Frame, as_bytes
from uav_runtime.client.pipeline import Pipeline, failed, lost, result_of
from uav_runtime.client.presence import daemon_is_running
from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_PAYLOAD_BYTES, too_large
from uav_runtime.common.result import Result
from uav_runtime.protocol import client_frames as frames
from uav_runtime.system.picture_files import arrival_time_s, shown_name

DEFAULT_SOCKET = "/run/uav-runtime/tasks.sock"
REQUEST_S = 10.0
ADDING_S = 60.0  # An SD card can stall for many seconds.
WAIT_S = 2.0
STARTING_S = 120.0  # A daemon that loads large models on a slow board may take this long.

Payload = Any  # bytes or another buffer, a file's `Path`, a `Frame`, or a height × width × 3 array of 8-bit RGB


class RefusedError(UserError):
    """The backlog did not take the picture."""


class Client:
    """Hands pictures to the daemon. Safe to share between threads, and to use after a fork.

    Creating one waits up to `wait_s` for the daemon and then raises `DaemonError`. By default that is 2 s, or for as
    long as a daemon is starting. From then on every task gets a `Result`, and a restarted daemon is found again.
    """

    def __init__(self, socket_path: str | PathLike[str] = DEFAULT_SOCKET, *, wait_s: float | None = None) -> None:
        self._path = Path(socket_path)
        self._wait_s = WAIT_S if wait_s is None else wait_s
        self._ids = itertools.count(1)
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._pipeline: Pipeline | None = None
        self._closed = False
        # `run` has a connection to itself, which saves waking a thread.
        self._idle = [self._connect(self._wait_s, STARTING_S if wait_s is None else 0.0)]

    def run(
        self,
        workload: str,
        payload: Payload,
        deadline_s: float | None = None,
        route: str | None = None,
        captured_at: float | None = None,
    ) -> Result:
        """Run a task and wait for its result.

        `route` pins it to "local", "wifi" or "lte". `captured_at` is the `time.time()` at which the picture was
        taken, if that was earlier than now. The result's position is the picture's geotag, or else the drone's then.
        """
        task, body = self._task(workload, payload, deadline_s, route, captured_at)
        if isinstance(body, Result):
            return body
        try:
            return result_of(*self._exchange(task, body, payload if isinstance(payload, Frame) else None))
        except OSError as error:
            return lost(task, error)

    def submit(
        self,
        workload: str,
        payload: Payload,
        deadline_s: float | None = None,
        route: str | None = None,
        captured_at: float | None = None,
    ) -> Future[Result]:
        """As `run`, without waiting for the result. The payload may be reused on return."""
        task, body = self._task(workload, payload, deadline_s, route, captured_at)
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()
        if isinstance(body, Result):
            future.set_result(body)
            return future
        try:
            try:
                self._pipe(task, body, future)
            except (BrokenPipeError, ConnectionResetError):  # the daemon that had it is gone, and never took the task
                self._pipe(task, body, future)
        except OSError as error:
            future.set_result(lost(task, error))
        return future

    def add(self, workload: str, payload: Payload, captured_at: float | None = None) -> None:
        """Hand a picture to the backlog, and return once it is on the card. Its result goes to the log and the edge.

        Raises `RefusedError` if it was not taken. After a `DaemonError` it may or may not have been.
        """
        task, body = self._task(workload, payload, ADDING_S, None, captured_at, frames.Add)
        frame = payload if isinstance(payload, Frame) else None
        with self._reaching():
            result = body if isinstance(body, Result) else result_of(*self._exchange(task, body, frame))
        if result.status != "ok":
            raise RefusedError(f"the picture was not added: {result.error}")

    def status(self) -> dict[str, Any]:
        """What `uav-runtime status --json` prints."""
        return dict(self.request("status"))

    def request(self, command: str, argument: str = "") -> Any:
        """An operator's command. Raises `UserError` if the daemon refuses it."""
        with self._reaching():
            reply, body = self._exchange(frames.Request(next(self._ids), command, argument), memoryview(b""))
        if reply.error:
            raise UserError(reply.error)
        return msgspec.json.decode(body) if body else None

    def close(self) -> None:
        """Wait for the tasks that were submitted, then disconnect."""
        self._closed = True
        self._part_from_parent()
        if pipeline := self._pipeline:
            if threading.current_thread() is not pipeline.reader:
                for _, future, _ in pipeline.pending.copy().values():
                    future.result()
            pipeline.connection.shut_down()
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except DaemonError:
            raise
        except OSError as error:
            raise DaemonError(f"the daemon at {self._path} did not answer: {error.strerror or error}") from error

    def _task(
        self,
        workload: str,
        payload: Payload,
        deadline_s: float | None,
        route: str | None,
        captured_at: float | None,
        kind: type[frames.Submit] = frames.Submit,
    ) -> tuple[frames.Submit, memoryview | Result]:
        """The request and its body, or the result at once if the payload cannot be sent."""
        if self._closed:
            raise ValueError("this client is closed")
        now = time.monotonic()
        taken_at = now if captured_at is None else now - (time.time() - captured_at)
        deadline_s = None if deadline_s is None else float(deadline_s)
        route = None if route is None else str(route)[:200]
        task = kind(next(self._ids), str(workload)[:200], deadline_s, route, now, float(taken_at))
        if isinstance(payload, PathLike):
            try:
                payload, task.file = _read(Path(payload))
            except OSError as error:
                return task, failed(task, f"cannot use {shown_name(payload)}: {error.strerror}")
        body = as_bytes(payload)
        return task, failed(task, too_large(len(body))) if len(body) > MAX_PAYLOAD_BYTES else body

    def _exchange(
        self, head: frames.Submit | frames.Request, body: memoryview, frame: Frame | None = None
    ) -> tuple[Any, memoryview | None]:
        self._part_from_parent()
        task = head if isinstance(head, frames.Submit) else None
        while True:
            try:
                connection, reused = self._idle.pop(), True
            except IndexError:
                connection, reused = self._connect(self._patience_s(task)), False
            until = _give_up_at(task, connection) if task else time.monotonic() + REQUEST_S
            try:
                try:
                    if task and frame:
                        task.shared = connection.share(frame, until)
                    connection.send(head, memoryview(b"") if frame else body, until)
                except (BrokenPipeError, ConnectionResetError):
                    if not reused:
                        raise
                    connection.close()  # its daemon is gone, and never took the task
                    continue
                try:
                    answer = connection.receive(until)
                except TimeoutError:
                    answer = connection.receive(connection.extension(task) if task else 0.0)
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)
            return answer

    def _pipe(self, task: frames.Submit, body: memoryview, future: Future[Result]) -> None:
        self._part_from_parent()
        with self._lock:
            if self._pipeline is None or self._pipeline.broken:
                self._pipeline = Pipeline(self._connect(self._patience_s(task)))
            pipeline = self._pipeline
        with pipeline.lock:
            if pipeline.broken:
                raise BrokenPipeError("it closed the connection")
            until = _give_up_at(task, pipeline.connection)
            pipeline.pending[task.id] = (task, future, until)
            try:
                pipeline.connection.send(task, body, until)
            except BaseException as error:  # half a frame has gone out, so the connection is of no more use
                pipeline.broken = True
                pipeline.connection.shut_down()
                if pipeline.pending.pop(task.id, None) or not isinstance(error, OSError):
                    raise  # else it has its answer: a refusal comes before the payload is all sent

    def _part_from_parent(self) -> None:
        """A forked child makes its own connections: on its parent's, each would read the other's answers."""
        if self._pid != os.getpid():
            for connection in self._idle:
                connection.close()
            self._lock, self._pipeline, self._idle, self._pid = threading.Lock(), None, [], os.getpid()

    def _patience_s(self, task: frames.Submit | None) -> float:
        return min(self._wait_s, task.deadline_s) if task and task.deadline_s else self._wait_s

    def _connect(self, wait_s: float, starting_s: float = 0.0) -> Connection:
        began_at = time.monotonic()
        while True:
            try:
                return Connection(self._path, GRACE_S)
            except PermissionError as error:
                raise DaemonError(
                    f"this user may not use {self._path}: run `sudo uav-runtime install --camera-user USER` and log in "
                    "again, or set the daemon's `socket_group` to one of this user's groups"
                ) from error
            except OSError as error:
                waited_s = time.monotonic() - began_at
                absent = isinstance(error, FileNotFoundError | ConnectionRefusedError)
                starting = absent and waited_s >= wait_s and daemon_is_running(self._path)
                if waited_s < (starting_s if starting else wait_s):
                    time.sleep(0.02)
                elif starting:
                    raise DaemonError(f"the daemon at {self._path} is still starting: try again") from error
                elif absent:
                    raise DaemonError(
                        f"no daemon is listening at {self._path}: start it with `uav-runtime run --config FILE`"
                    ) from error
                else:
                    raise DaemonError(f"cannot use the daemon at {self._path}: {error.strerror or error}") from error


def _read(path: Path) -> tuple[bytes, frames.File]:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        size = status.st_size
        data = b"" if size > MAX_PAYLOAD_BYTES else file.read(size or MAX_PAYLOAD_BYTES + 1)  # A pipe has no size.
    if max(size, len(data)) > MAX_PAYLOAD_BYTES:
        raise OSError(None, too_large(max(size, len(data))))
    return data, frames.File(shown_name(path)[-1000:], status.st_mtime_ns, arrival_time_s(status))


def _give_up_at(task: frames.Submit, connection: Connection) -> float:
    deadline_s = task.deadline_s or connection.deadlines_s.get(task.workload, 0.0)
    valid = math.isfinite(deadline_s) and 0 < deadline_s <= frames.MAX_DEADLINE_S
    return max(task.submitted_at + (deadline_s if valid else 0.0), time.monotonic()) + GRACE_S
