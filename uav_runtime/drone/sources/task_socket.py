"""The unix socket that clients and the operator's commands use."""

import asyncio
import contextlib
import grp
import inspect
import os
import socket
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.common.result import Result, Status
from uav_runtime.drone.capture.capture import Capture
from uav_runtime.drone.intake import TIMER_SLACK_S
from uav_runtime.drone.sources.client_captures import ClientCaptures, mistake_in
from uav_runtime.drone.sources.reload_gate import ReloadGate
from uav_runtime.drone.sources.shared_memory import receive_memory
from uav_runtime.protocol import client_frames as frames
from uav_runtime.protocol.framing import FrameError
from uav_runtime.system.service import call_at
from uav_runtime.system.unix_socket import socket_address
from uav_runtime.transport.stream import ServedStream

_NO_PAYLOAD = memoryview(b"")


class ClientConnection(ServedStream):
    DECODER = msgspec.msgpack.Decoder(frames.FromClient)

    def __init__(self, gate: ReloadGate, captures: ClientCaptures, arriving: dict["ClientConnection", int]) -> None:
        """`arriving` is shared by all connections: the sizes of the payloads that have not all come, oldest first."""
        super().__init__()
        self.peer = "a client"
        self._gate, self._captures, self._arriving = gate, captures, arriving
        self._refused: frames.Submit | None = None
        self._awaited: tuple[frames.Submit, int] | None = None  # the task whose payload is coming, and its size
        self._deadline: asyncio.TimerHandle | None = None
        self._shared: dict[int, memoryview] = {}  # by slot
        self._requests: set[asyncio.Task[None]] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.send(frames.Greeting(frames.PROTOCOL, self._gate.intake.deadlines_s))

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_awaiting()
        super().connection_lost(exc)

    def place_body(self, head: frames.FromClient, size: int) -> memoryview | None:
        if not isinstance(head, frames.Submit):
            return super().place_body(head, size)
        if why := mistake_in(head) or self._gate.intake.refusal(head.workload, size):  # before the payload has come
            self._refuse(head, size, why, "failed")
            return None
        self._awaited = head, size
        return memoryview(bytearray(size))

    def buffer_updated(self, nbytes: int) -> None:
        """A payload that is still coming has a deadline, and counts against `queue_mb`, where the oldest give way."""
        super().buffer_updated(nbytes)
        if not self._awaited or self._deadline:
            return
        head, self._arriving[self] = self._awaited
        capture, why = self._capture(head), "the picture had not all come from the client by its deadline"
        due_at = capture.submitted_at + capture.deadline_s - TIMER_SLACK_S
        self._deadline = call_at(due_at, self._abandon, why, "expired")
        excess_bytes = sum(self._arriving.values()) - self._gate.intake.room_bytes
        for older, size in list(self._arriving.items())[:-1]:
            if excess_bytes > 0:
                older._abandon("the drone's task queue is full", "dropped")
                excess_bytes -= size

    def frame_received(self, head: frames.FromClient, body: memoryview | None) -> None:
        self._stop_awaiting()
        if not isinstance(head, frames.Submit):
            task = asyncio.create_task(self._serve(head) if isinstance(head, frames.Request) else self._map(head))
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
        elif head is self._refused:
            return
        elif why := mistake_in(head):
            self._refuse(head, 0, why, "failed")
        else:
            self._take(head, body or self._shared.get(head.shared, _NO_PAYLOAD))

    def protocol_broken(self, error: FrameError) -> None:
        if self.transport and not self.transport.get_write_buffer_size():
            self.send(frames.Reply(0, str(error)))
        super().protocol_broken(error)

    def _take(self, head: frames.Submit, payload: memoryview) -> None:
        if not isinstance(head, frames.Add):
            self._gate.accept(self._capture(head, payload))
        elif why := self._gate.intake.refusal(head.workload, len(payload)):
            self._refuse(head, len(payload), why, "failed")
        else:
            self._captures.add(head, payload, partial(self._respond, head.id))

    def _capture(self, head: frames.Submit, payload: memoryview = _NO_PAYLOAD) -> Capture:
        return self._captures.make(head, payload, self._gate.intake.deadlines_s, partial(self._respond, head.id))

    def _respond(self, number: int, result: Result, output: bytes | memoryview | None) -> None:
        self.send(frames.Answered(number, result), output)

    def _refuse(self, head: frames.Submit, size: int, why: str, status: Status) -> None:
        self._refused = head
        self._gate.intake.refuse(self._capture(head), size, why, status)

    def _abandon(self, why: str, status: Status) -> None:
        """Frees the awaited payload and answers its task. The rest of it is skipped, so the connection stays in use."""
        assert self._awaited
        head, size = self._awaited
        self._stop_awaiting()
        self.abandon_body()
        self._refuse(head, size, why, status)

    def _stop_awaiting(self) -> None:
        self._awaited = None
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
            del self._arriving[self]

    async def _map(self, share: frames.Share) -> None:
        """The memory's descriptor comes with the next byte. The transport would discard it, so it is paused."""
        if not (transport := self.transport) or transport.is_closing():
            return
        transport.pause_reading()
        self.send(frames.Reply(0))
        try:
            with transport.get_extra_info("socket").dup() as sock:
                self._shared[share.slot] = await receive_memory(sock)
        except (OSError, ValueError) as error:
            self.protocol_broken(FrameError(f"cannot use the shared frame: {error}"))
        else:
            transport.resume_reading()

    async def _serve(self, request: frames.Request) -> None:
        try:
            if request.command not in self._gate.commands:
                raise UserError(f"the daemon has no command {request.command[:40]!r}")
            answer = self._gate.commands[request.command](request.argument)
            body = msgspec.json.encode(await answer if inspect.isawaitable(answer) else answer)
        except UserError as error:
            self.send(frames.Reply(request.id, str(error)))
        else:
            self.send(frames.Reply(request.id), body)


def _bind(sock: socket.socket, path: Path, group: str | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with socket_address(path) as address:
        if path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                with contextlib.suppress(ConnectionRefusedError):
                    probe.connect(address)
                    raise UserError(f"another daemon is already listening at {path}")
            path.unlink()
        sock.bind(address)
    # Nobody can connect until `listen`, so the socket is never open to others.
    path.chmod(0o660 if group else 0o600)
    if group:
        try:
            os.chown(path, -1, grp.getgrnam(group).gr_gid)
        except KeyError:
            raise UserError(f"socket_group: this machine has no group {group!r}") from None
        except PermissionError:
            raise UserError(f"socket_group: the daemon's user is not in the group {group!r}") from None


@contextlib.asynccontextmanager
async def task_socket(path: Path, group: str | None, gate: ReloadGate, captures: ClientCaptures) -> AsyncIterator[None]:
    with socket.socket(socket.AF_UNIX) as sock:
        try:
            _bind(sock, path, group)
        except OSError as error:
            raise UserError(f"cannot create the task socket {path}: {error.strerror}") from error
        loop = asyncio.get_running_loop()
        server = await loop.create_unix_server(partial(ClientConnection, gate, captures, {}), sock=sock, backlog=512)
        try:
            yield
        finally:
            server.close()
            with contextlib.suppress(OSError):
                path.unlink()
