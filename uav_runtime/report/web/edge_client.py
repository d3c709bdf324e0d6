"""The page's end of the channel to the edge."""

import asyncio
import itertools
import math
import time
from typing import Any

import msgspec
from aiohttp import web

from uav_runtime.common.errors import UserError
from uav_runtime.report.web.channel import Channel, ChannelQuestion, ChannelReply

COMMAND_S = 120.0
AT_ONCE = 16  # commands under way in the edge
FRESH_S = 0.25
_FAILURES: dict[int, type[web.HTTPError]] = {404: web.HTTPNotFound, 503: web.HTTPServiceUnavailable}


class EdgeClient:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count()
        self._awaited: dict[int, asyncio.Future[ChannelReply]] = {}
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._recent: dict[str, tuple[float, asyncio.Task[bytes]]] = {}

    def replied(self, reply: ChannelReply) -> None:
        if (future := self._awaited.get(reply.number)) and not future.done():
            future.set_result(reply)

    async def ask(self, command: str, arguments: dict[str, Any]) -> bytes:
        """The answer, as JSON."""
        async with self._turns:
            return await self._ask(command, arguments)

    async def recent(self, command: str) -> bytes:
        """For a command that only reads. However many viewers want it, the edge is asked only every `FRESH_S`."""
        asked_at, task = self._recent.get(command, (-math.inf, None))
        if task is None or (task.done() and time.monotonic() - asked_at > FRESH_S):
            task = asyncio.create_task(self._ask(command, {}))
            self._recent[command] = time.monotonic(), task
        return await asyncio.shield(task)

    async def _ask(self, command: str, arguments: dict[str, Any]) -> bytes:
        number = next(self._numbers)
        future = self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            self._channel.send(ChannelQuestion(number, command, arguments))
            reply = await asyncio.wait_for(future, COMMAND_S)
        except TimeoutError:
            raise web.HTTPGatewayTimeout(text=f"the edge has not answered in {COMMAND_S:.0f} s") from None
        finally:
            del self._awaited[number]
        if reply.status == 200:
            return bytes(reply.value)
        cause = msgspec.json.decode(reply.value, type=str)
        if reply.status == 400:
            raise UserError(cause)
        raise _FAILURES.get(reply.status, web.HTTPInternalServerError)(text=cause)
