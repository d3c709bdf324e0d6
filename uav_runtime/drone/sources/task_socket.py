"""The unix socket that clients and the operator's commands use."""

import asyncio
import contextlib
import grp
import inspect
import os
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from uav_runtime.common.errors import UserError
from uav_runtime.common.result import Result, Status
from uav_runtime.drone.intake import TIMER_SLACK_S, Intake, Submission
from uav_runtime.drone.sources.shared_memory import receive_memory
from uav_runtime.protocol import client_frames as frames
from uav_runtime.protocol.framing import FrameError
from uav_runtime.system.service import call_at
from uav_runtime.transport.stream import ServedStream

_RELOADING = "the daemon was reloading"

Commands = Mapping[str, Callable[[str], Any]]  # each takes the request's argument, and may be a coroutine function


class ReloadGate:
    """Stands between the clients and the daemon, so that their connections and tasks outlast a reload."""

    def __init__(self, intake: Intake, commands: Commands) -> None:
        self.intake, self.commands = intake, commands
        self._holding = False
        self._dismissal: str | None = None
        self._held: dict[asyncio.TimerHandle, Submission] = {}
        self._missed: list[frames.Submit] = []  # answered while held, and yet to be recorded
        self.arriving: dict[ClientConnection, int] = {}  # payloads that have not all come, by size, oldest first

    def make_room(self) -> None:
        """Payloads on their way count against `queue_mb` too, and the oldest give way to the newest."""
        excess_bytes = sum(self.arriving.values()) - self.intake.room_bytes
        for connection, size in list(self.arriving.items())[:-1]:
            if excess_bytes > 0:
                connection.abandon_payload("dropped", "the drone's task queue is full")
                excess_bytes -= size

    def accept(self, submission: Submission) -> None:
        if not self._holding:
            self.intake.accept(submission)
            return
        request, now = submission.request, time.monotonic()
        submitted_at, deadline_s = self.intake.timing(request, now)

        def give_up() -> None:
            del self._held[timer]
            self._missed.append(request)
            result = Result(status="dropped", error=self._dismissal or _RELOADING, workload=request.workload)
            submission.respond(replace(result, latency_s=time.monotonic() - submitted_at), None)

        patient = not self._dismissal and 0 < deadline_s <= frames.MAX_DEADLINE_S
        wait_s = submitted_at + deadline_s - TIMER_SLACK_S - now if patient else 0.0
        timer = asyncio.get_running_loop().call_later(wait_s, give_up)
        self._held[timer] = submission

    def hold(self, dismissal: str | None) -> None:
        """Tasks wait for `resume`, up to their deadlines. With a `dismissal`, they are answered with that."""
        self._holding, self._dismissal = True, dismissal
        for submission in self.intake.wind_up(dismissal):
            self.accept(submission)

    def resume(self, intake: Intake, commands: Commands) -> None:
        self.intake, self.commands, self._holding = intake, commands, False
        held, missed, self._held, self._missed = self._held, self._missed, {}, []
        for request in missed:
            intake.refuse(request, 0, _RELOADING, lambda *_: None)
        for timer, submission in held.items():
            timer.cancel()
            intake.accept(submission)


class ClientConnection(ServedStream):
    DECODER = msgspec.msgpack.Decoder(frames.FromClient)

    def __init__(self, gate: ReloadGate) -> None:
        super().__init__()
        self.peer = "a client"
        self._gate = gate
        self._refused: frames.Submit | None = None
        self._arriving: tuple[frames.Submit, int] | None = None  # the task whose payload is coming, and its size
        self._deadline: asyncio.TimerHandle | None = None
        self._shared: dict[int, memoryview] = {}  # by slot
        self._requests: set[asyncio.Task[None]] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.send(frames.Greeting(frames.PROTOCOL, self._gate.intake.deadlines_s))

    def place_body(self, head: frames.FromClient, size: int) -> memoryview | None:
        if not isinstance(head, frames.Submit):
            return super().place_body(head, size)
        if why := self._gate.intake.refusal(head, size):  # before the payload has come
            self._gate.intake.refuse(head, size, why, partial(self._respond, head.id))
            self._refused = head
            return None
        self._arriving = head, size
        return memoryview(bytearray(size))

    def buffer_updated(self, nbytes: int) -> None:
        super().buffer_updated(nbytes)
        if self._arriving and not self._deadline:  # A payload that comes in one piece needs none of this.
            head, self._gate.arriving[self] = self._arriving
            submitted_at, deadline_s = self._gate.intake.timing(head, time.monotonic())
            why = "the picture had not all come from the client by its deadline"
            self._deadline = call_at(submitted_at + deadline_s - TIMER_SLACK_S, self.abandon_payload, "expired", why)
            self._gate.make_room()

    def abandon_payload(self, status: Status, why: str) -> None:
        """Answers its task and frees its memory. The rest of it is skipped, so the connection stays in use."""
        assert self._arriving
        head, size = self._arriving
        self._stop_waiting_for_payload()
        self._refused = head
        self.abandon_body()
        self._gate.intake.refuse(head, size, why, partial(self._respond, head.id), status)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting_for_payload()
        super().connection_lost(exc)

    def _stop_waiting_for_payload(self) -> None:
        self._arriving = None
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
            del self._gate.arriving[self]

    def frame_received(self, head: frames.FromClient, body: memoryview | None) -> None:
        self._stop_waiting_for_payload()
        if not isinstance(head, frames.Submit):
            task = asyncio.create_task(self._serve(head) if isinstance(head, frames.Request) else self._map(head))
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
        elif head is not self._refused:
            self._gate.accept(
                Submission(
                    head, body or self._shared.get(head.shared, memoryview(b"")), partial(self._respond, head.id)
                )
            )

    def protocol_broken(self, error: FrameError) -> None:
        if self.transport and not self.transport.get_write_buffer_size():
            self.send(frames.Reply(0, str(error)))
        super().protocol_broken(error)

    def _respond(self, task_id: int, result: Result, output: bytes | memoryview | None) -> None:
        self.send(frames.Answered(task_id, result), output)

    async def _map(self, share: frames.Share) -> None:
        """An ordinary read would discard the descriptor, so the transport stands aside for one byte."""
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
    with frames.socket_address(path) as address:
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
async def task_socket(path: Path, group: str | None, gate: ReloadGate) -> AsyncIterator[None]:
    with socket.socket(socket.AF_UNIX) as sock:
        try:
            _bind(sock, path, group)
        except OSError as error:
            raise UserError(f"cannot create the task socket {path}: {error.strerror}") from error
        loop = asyncio.get_running_loop()
        server = await loop.create_unix_server(lambda: ClientConnection(gate), sock=sock, backlog=512)
        try:
            yield
        finally:
            server.close()
            with contextlib.suppress(OSError):
                path.unlink()
