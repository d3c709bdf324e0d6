"""The unix socket that clients and the operator's commands use."""

import asyncio
import contextlib
import grp
import inspect
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from uav_runtime.daemon.intake import Intake
from uav_runtime.errors import UserError
from uav_runtime.result import Result
from uav_runtime.transport import client_frames as frames
from uav_runtime.transport.framing import FrameError
from uav_runtime.transport.stream import ServedStream

Commands = Mapping[str, Callable[[str], Any]]  # each takes the request's argument, and may be a coroutine function


class ClientConnection(ServedStream):
    DECODER = msgspec.msgpack.Decoder(frames.FromClient)

    def __init__(self, intake: Intake, commands: Commands) -> None:
        super().__init__()
        self.peer = "a client"
        self._intake = intake
        self._commands = commands
        self._refused: frames.Submit | None = None
        self._requests: set[asyncio.Task[None]] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.send(frames.Greeting(frames.PROTOCOL, self._intake.deadlines_s))

    def place_body(self, head: frames.FromClient, size: int) -> memoryview | None:
        if not isinstance(head, frames.Submit):
            return super().place_body(head, size)
        if why := self._intake.refusal(head, size):  # before the payload has come
            self._intake.refuse(head, why, partial(self._respond, head.id))
            self._refused = head
            return None
        return memoryview(bytearray(size))

    def frame_received(self, head: frames.FromClient, body: memoryview | None) -> None:
        if isinstance(head, frames.Request):
            task = asyncio.create_task(self._serve(head))
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
        elif body:
            self._intake.accept(head, body, partial(self._respond, head.id))
        elif head is not self._refused:
            self._intake.refuse(head, self._intake.refusal(head, 0) or "", partial(self._respond, head.id))

    def protocol_broken(self, error: FrameError) -> None:
        if self.transport and not self.transport.get_write_buffer_size():
            self.send(frames.Reply(0, str(error)))
        super().protocol_broken(error)

    def _respond(self, task_id: int, result: Result, output: bytes | memoryview | None) -> None:
        self.send(frames.Answered(task_id, result), output)

    async def _serve(self, request: frames.Request) -> None:
        try:
            if request.command not in self._commands:
                raise UserError(f"the daemon has no command {request.command[:40]!r}")
            answer = self._commands[request.command](request.argument)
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
async def task_socket(path: Path, group: str | None, intake: Intake, commands: Commands) -> AsyncIterator[None]:
    with socket.socket(socket.AF_UNIX) as sock:
        try:
            _bind(sock, path, group)
        except OSError as error:
            raise UserError(f"cannot create the task socket {path}: {error.strerror}") from error
        loop = asyncio.get_running_loop()
        server = await loop.create_unix_server(lambda: ClientConnection(intake, commands), sock=sock, backlog=512)
        try:
            yield
        finally:
            server.close()
            with contextlib.suppress(OSError):
                path.unlink()
