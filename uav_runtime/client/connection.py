"""One blocking connection to the task socket."""

import contextlib
import select
import socket
import time
from collections import deque
from pathlib import Path
from typing import Any

import msgspec

from uav_runtime.client.frame import Frame
from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_OUTPUT_BYTES
from uav_runtime.protocol import client_frames as frames
from uav_runtime.protocol.framing import FrameError, Parser, new_body, pack
from uav_runtime.system.unix_socket import socket_address

GRACE_S = 2.0  # past a task's deadline, before a daemon that says nothing is given up on

_DECODER = msgspec.msgpack.Decoder(frames.FromDaemon)


class DaemonError(UserError, ConnectionError):
    """The daemon cannot be reached."""


class Connection:
    def __init__(self, path: Path, timeout_s: float) -> None:
        self._path, self._socket = path, socket.socket(socket.AF_UNIX)
        self._frames: deque[tuple[Any, memoryview | None]] = deque()
        self._slots: dict[object, int] = {}
        self._next_slot = 0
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
            with socket_address(path) as address:
                self._socket.connect(address)
            greeting, _ = self.receive(time.monotonic() + timeout_s)
            if not isinstance(greeting, frames.Greeting) or greeting.protocol != frames.PROTOCOL:
                raise ConnectionError("it speaks another protocol; install the same release for client and daemon")
        except BaseException:
            self._socket.close()
            raise
        self.deadlines_s = greeting.deadlines_s

    def extension(self, task: frames.Submit) -> float:
        """Until when an overdue task may yet be answered: its workload may have come or changed since the greeting."""
        if task.deadline_s:
            return 0.0
        with contextlib.suppress(OSError), contextlib.closing(Connection(self._path, GRACE_S / 4)) as fresh:
            self.deadlines_s = fresh.deadlines_s
        return task.submitted_at + self.deadlines_s.get(task.workload, 0.0) + GRACE_S

    def share(self, frame: Frame, until: float) -> int:
        """The slot in which the daemon has this frame's memory, which it is given the first time."""
        if frame.token not in self._slots:
            slot = self._next_slot = self._next_slot % frames.SHARED_SLOTS + 1
            self._slots = {token: used for token, used in self._slots.items() if used != slot}
            self.send(frames.Share(slot), memoryview(b""), until)
            self.receive(until)  # the daemon is now waiting for the descriptor
            socket.send_fds(self._socket, [b"\0"], [frame.descriptor], socket.MSG_NOSIGNAL)
            self._slots[frame.token] = slot
        return self._slots[frame.token]

    def send(self, head: frames.FromClient, body: memoryview, until: float) -> None:
        parts = [memoryview(pack(head, len(body))), body]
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
