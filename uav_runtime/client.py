"""The camera program's side of the task socket. It imports neither numpy nor onnxruntime."""

import contextlib
import itertools
import math
import select
import socket
import threading
import time
from collections import deque
from concurrent.futures import Future
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec

from uav_runtime.errors import UserError
from uav_runtime.result import Result
from uav_runtime.transport import client_frames as frames
from uav_runtime.transport.framing import FrameError, Parser, new_body, pack
from uav_runtime.workloads.config import MAX_OUTPUT_BYTES, MAX_PAYLOAD_BYTES

DEFAULT_SOCKET = "/run/uav-runtime/tasks.sock"
GRACE_S = 2.0  # past a task's deadline, before a daemon that says nothing is given up on
REQUEST_S = 10.0

Payload = bytes | bytearray | memoryview
_DECODER = msgspec.msgpack.Decoder(frames.FromDaemon)


class DaemonError(UserError, ConnectionError):
    """The daemon cannot be reached."""


class _Connection:
    def __init__(self, path: Path, timeout_s: float) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._frames: deque[tuple[Any, memoryview | None]] = deque()
        received = self._frames
        self._parser = Parser(
            _DECODER, lambda _, size: new_body(size, 2 * MAX_OUTPUT_BYTES), lambda *frame: received.append(frame)
        )
        self._scratch = memoryview(bytearray(65_536))
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(self._socket, select.POLLIN)
        self._writable.register(self._socket, select.POLLOUT)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4_000_000)
            self._socket.setblocking(False)
            with frames.socket_address(path) as address:
                self._socket.connect(address)
            greeting, _ = self.receive(time.monotonic() + timeout_s)
            if not isinstance(greeting, frames.Greeting) or greeting.protocol != frames.PROTOCOL:
                raise ConnectionError("it speaks another protocol; install the same release for client and daemon")
        except BaseException:
            self._socket.close()
            raise
        self.deadlines_s = greeting.deadlines_s

    def send(self, head: bytes, body: memoryview, until: float) -> None:
        parts = [memoryview(head), body]
        while parts:
            try:
                sent = self._socket.sendmsg(parts, (), socket.MSG_NOSIGNAL)
            except BlockingIOError:
                self._wait(self._writable, until)
                continue
            while parts and sent >= len(parts[0]):
                sent -= len(parts.pop(0))
            if parts:
                parts[0] = parts[0][sent:]

    def receive(self, until: float) -> tuple[Any, memoryview | None]:
        while not self._frames:
            self._wait(self._readable, until)
            size = self._socket.recv_into(self._scratch)
            if not size:
                raise ConnectionError("it closed the connection")
            try:
                self._parser.feed(self._scratch[:size])
            except FrameError as error:
                raise ConnectionError(str(error)) from error
        return self._frames.popleft()

    @staticmethod
    def _wait(poll: "select.poll", until: float) -> None:
        if not poll.poll(max(until - time.monotonic(), 0) * 1000):
            raise TimeoutError("it is not responding")

    def shut_down(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


def _result(answer: Any, output: memoryview | None) -> Result:
    if not isinstance(answer, frames.Answered):
        raise ConnectionError(getattr(answer, "error", None) or "it sent an unexpected frame")
    if output:
        answer.result.output = msgspec.msgpack.decode(output)
    return answer.result


def _failed(task: frames.Submit, why: str) -> Result:
    return Result(status="failed", error=why, workload=task.workload, latency_s=time.monotonic() - task.submitted_at)


def _lost(task: frames.Submit, error: OSError) -> Result:
    cause = error.strerror or error
    return _failed(task, str(error) if isinstance(error, DaemonError) else f"the daemon did not answer: {cause}")


class _Pipeline:
    """A connection with many tasks outstanding, and the thread that reads their answers."""

    def __init__(self, connection: _Connection) -> None:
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
                    if any(time.monotonic() > until for _, _, until in self.pending.copy().values()):
                        raise
                    continue
                result = _result(answer, output)
                if waiting := self.pending.pop(answer.id, None):
                    waiting[1].set_result(result)
        except OSError as error:
            self.connection.shut_down()
            with self.lock:
                self.broken = True
                self.connection.close()
            while self.pending:
                task, future, _ = self.pending.pop(next(iter(self.pending)))
                future.set_result(_lost(task, error))


class Client:
    """Hands pictures to the daemon. Safe to share between threads.

    Creating one waits up to `wait_s` for the daemon and then raises `DaemonError`. From then on every task gets a
    `Result`, and a daemon that has restarted is found again.
    """

    def __init__(self, socket_path: str | PathLike[str] = DEFAULT_SOCKET, *, wait_s: float = 2.0) -> None:
        self._path = Path(socket_path)
        self._wait_s = wait_s
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._pipeline: _Pipeline | None = None
        self._closed = False
        self._idle = [self._connect(wait_s)]  # `run` has a connection to itself, which saves waking a thread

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
        taken, if that was earlier than now; the result's position is the drone's at that moment.
        """
        task, body = self._task(workload, payload, deadline_s, route, captured_at)
        if len(body) > MAX_PAYLOAD_BYTES:
            return _failed(task, too_large(len(body)))
        try:
            return _result(*self._exchange(pack(task, len(body)), body, task))
        except OSError as error:
            return _lost(task, error)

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
        if len(body) > MAX_PAYLOAD_BYTES:
            future.set_result(_failed(task, too_large(len(body))))
            return future
        try:
            try:
                self._pipe(task, body, future)
            except (BrokenPipeError, ConnectionResetError):  # the daemon that had it is gone, and never took the task
                self._pipe(task, body, future)
        except OSError as error:
            future.set_result(_lost(task, error))
        return future

    def status(self) -> dict[str, Any]:
        """What `uav-runtime status --json` prints."""
        return dict(self.request("status"))

    def request(self, command: str, argument: str = "") -> Any:
        """An operator's command. Raises `UserError` if the daemon refuses it."""
        try:
            reply, body = self._exchange(
                pack(frames.Request(next(self._ids), command, argument)), memoryview(b""), None
            )
        except DaemonError:
            raise
        except OSError as error:
            raise DaemonError(f"the daemon at {self._path} did not answer: {error.strerror or error}") from error
        if reply.error:
            raise UserError(reply.error)
        return msgspec.json.decode(body) if body else None

    def close(self) -> None:
        """Wait for the tasks that were submitted, then disconnect."""
        self._closed = True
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

    def _task(
        self, workload: str, payload: Payload, deadline_s: float | None, route: str | None, captured_at: float | None
    ) -> tuple[frames.Submit, memoryview]:
        if self._closed:
            raise ValueError("this client is closed")
        now = time.monotonic()
        taken_at = now if captured_at is None else now - (time.time() - captured_at)
        deadline_s = None if deadline_s is None else float(deadline_s)
        route = None if route is None else str(route)[:200]
        task = frames.Submit(next(self._ids), str(workload)[:200], deadline_s, route, now, float(taken_at))
        body = memoryview(payload)
        return task, body.cast("B") if body.nbytes else memoryview(b"")

    def _exchange(self, head: bytes, body: memoryview, task: frames.Submit | None) -> tuple[Any, memoryview | None]:
        while True:
            try:
                connection, reused = self._idle.pop(), True
            except IndexError:
                connection, reused = self._connect(self._patience_s(task)), False
            until = _give_up_at(task, connection) if task else time.monotonic() + REQUEST_S
            try:
                try:
                    connection.send(head, body, until)
                except (BrokenPipeError, ConnectionResetError):
                    if not reused:
                        raise
                    connection.close()  # its daemon is gone, and never took the task
                    continue
                frame = connection.receive(until)
            except BaseException:
                connection.close()
                raise
            self._idle.append(connection)
            return frame

    def _pipe(self, task: frames.Submit, body: memoryview, future: Future[Result]) -> None:
        with self._lock:
            if self._pipeline is None or self._pipeline.broken:
                self._pipeline = _Pipeline(self._connect(self._patience_s(task)))
            pipeline = self._pipeline
        with pipeline.lock:
            if pipeline.broken:
                raise BrokenPipeError("it closed the connection")
            until = _give_up_at(task, pipeline.connection)
            pipeline.pending[task.id] = (task, future, until)
            try:
                pipeline.connection.send(pack(task, len(body)), body, until)
            except BaseException:  # half a frame has gone out, so the connection is of no more use
                pipeline.pending.pop(task.id, None)
                pipeline.broken = True
                pipeline.connection.shut_down()
                raise

    def _patience_s(self, task: frames.Submit | None) -> float:
        return min(self._wait_s, task.deadline_s) if task and task.deadline_s else self._wait_s

    def _connect(self, wait_s: float) -> _Connection:
        until = time.monotonic() + wait_s
        while True:
            try:
                return _Connection(self._path, GRACE_S)
            except PermissionError as error:
                raise DaemonError(
                    f"this user may not use {self._path}: set the daemon's `socket_group` to one of this user's groups"
                ) from error
            except OSError as error:
                if time.monotonic() < until:
                    time.sleep(0.02)
                elif isinstance(error, FileNotFoundError | ConnectionRefusedError):
                    raise DaemonError(
                        f"no daemon is listening at {self._path}: start it with `uav-runtime run --config FILE`"
                    ) from error
                else:
                    raise DaemonError(f"cannot use the daemon at {self._path}: {error.strerror or error}") from error


def too_large(size: int) -> str:
    return f"the payload is {size / 1e6:.1f} MB, over the limit of {MAX_PAYLOAD_BYTES // 10**6} MB"


def _give_up_at(task: frames.Submit, connection: _Connection) -> float:
    deadline_s = task.deadline_s or connection.deadlines_s.get(task.workload, 0.0)
    valid = math.isfinite(deadline_s) and 0 < deadline_s <= frames.MAX_DEADLINE_S
    return max(task.submitted_at + (deadline_s if valid else 0.0), time.monotonic()) + GRACE_S
