"""The messages between the edge and its page's process, one to a line of JSON. The page asks, and the edge answers."""

import asyncio
import contextlib
import inspect
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig
from uav_runtime.system.page_link import PageLink

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 24_000_000
BEAT_S, HUNG_S = 5.0, 60.0  # The latter allows for a slow start on a busy computer.
Commands = Mapping[str, Callable[[dict[str, Any]], Any]]


class PageSetup(msgspec.Struct, tag=True):
    """The edge's first message. It comes again after a reload."""

    config: EdgeConfig
    link: PageLink


class ChannelQuestion(msgspec.Struct):
    number: int
    command: str
    arguments: dict[str, Any]


class ChannelReply(msgspec.Struct, tag=True):
    number: int
    value: msgspec.Raw = msgspec.Raw(b"null")
    status: int = 200  # as in HTTP. With any other, `value` is the cause.


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.heard = False
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, sock: socket.socket) -> "Channel":
        return cls(*await asyncio.open_connection(sock=sock, limit=2 * MAX_MESSAGE_BYTES))

    def send(self, message: PageSetup | ChannelQuestion | ChannelReply) -> None:
        if not self._writer.is_closing():
            self._writer.write(msgspec.json.encode(message) + b"\n")

    async def lines(self, within_s: float | None = None) -> AsyncIterator[bytes]:
        """Until the other end is gone. Raises TimeoutError if it sends nothing for so long."""
        with contextlib.suppress(ConnectionError):
            while (line := await asyncio.wait_for(self._reader.readline(), within_s)).endswith(b"\n"):
                self.heard = True
                if line.strip():
                    yield line

    async def beat(self) -> None:
        """An empty line only shows that this end is running."""
        while not self._writer.is_closing():
            self._writer.write(b"\n")
            await asyncio.sleep(BEAT_S)

    def finish(self) -> None:
        """Tells the other end that nothing more will come."""
        with contextlib.suppress(OSError, RuntimeError):
            self._writer.write_eof()

    def close(self) -> None:
        self._writer.close()


async def answer_questions(channel: Channel, commands: Callable[[], Awaitable[Commands]]) -> None:
    """The edge's end. Returns when the page's process is gone, and raises TimeoutError if that hangs."""

    async def answer(question: ChannelQuestion) -> None:
        status, value = await _carry_out(question, await commands())
        with contextlib.suppress(RuntimeError):  # The channel is finished.
            channel.send(ChannelReply(question.number, msgspec.Raw(value), status))

    under_way: set[asyncio.Task[None]] = set()  # Each goes on to its end, even if its asker does not.
    async for line in channel.lines(HUNG_S):
        task = asyncio.create_task(answer(msgspec.json.decode(line, type=ChannelQuestion)))
        under_way.add(task)
        task.add_done_callback(under_way.discard)


async def _carry_out(question: ChannelQuestion, commands: Commands) -> tuple[int, bytes]:
    encode, name = msgspec.json.encode, question.command
    if name not in commands:
        return 404, encode(f"the edge has no command {name!r}")
    try:
        value = commands[name](question.arguments)
        text = encode(await value if inspect.isawaitable(value) else value)
        if len(text) > MAX_MESSAGE_BYTES:
            raise UserError(f"the answer to {name!r} is larger than {MAX_MESSAGE_BYTES:,} bytes")
    except (UserError, msgspec.ValidationError) as error:
        return 400, encode(str(error).encode(errors="replace").decode())
    except OSError as error:
        return 503, encode(f"the edge could not do that: {error.strerror or error}")
    except Exception:
        log.exception("the command %r failed", name)
        return 500, encode(f"the command {name!r} failed; see the edge's log")
    return 200, text
