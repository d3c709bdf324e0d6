"""One live connection to the edge: it drives a sender with the real clock and socket."""

import asyncio
import time
from collections.abc import Callable, Mapping

import msgspec

from uav_runtime.common.limits import MAX_OUTPUT_BYTES
from uav_runtime.drone.engine import Engine
from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import new_body
from uav_runtime.protocol.sender import PacedSender
from uav_runtime.system.service import call_at
from uav_runtime.transport.dial import OtherProtocol
from uav_runtime.transport.stream import FrameStream

Readers = Mapping[frames.Topic, Callable[[memoryview], None]]  # of the edge's notes


class GreetedStream(FrameStream):
    """A connection to the edge, up to its welcome."""

    DECODER = msgspec.msgpack.Decoder(frames.FromEdge)

    def __init__(self) -> None:
        super().__init__()
        self.peer = "the edge"
        self._welcome: asyncio.Future[frames.Welcome | None] = asyncio.get_running_loop().create_future()

    async def greet(self, hello: frames.Hello) -> tuple[frames.Welcome, float]:
        """The edge's welcome, and the round trip that it took."""
        sent_at = time.monotonic()
        self.send(hello)
        welcome = await self._welcome
        if welcome is None:
            raise ConnectionResetError
        if welcome.protocol != frames.PROTOCOL:
            raise OtherProtocol(f"the edge speaks protocol {welcome.protocol} and this drone {frames.PROTOCOL}")
        return welcome, time.monotonic() - sent_at

    def place_body(self, head: frames.FromEdge, size: int) -> memoryview | None:
        return new_body(size, MAX_OUTPUT_BYTES)

    def frame_received(self, head: frames.FromEdge, body: memoryview | None) -> None:
        if isinstance(head, frames.Welcome) and not self._welcome.done():
            self._welcome.set_result(head)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if not self._welcome.done():
            self._welcome.set_result(None)


class EdgeConnection(GreetedStream):
    def __init__(self, engine: Engine, route: int, readers: Readers) -> None:
        super().__init__()
        self.sender: PacedSender | None = None  # The uplink sets it once the edge has welcomed us.
        self.sent_at = time.monotonic()
        self._engine, self._readers = engine, readers
        self._link = engine.router.link(route)
        self._resume: asyncio.TimerHandle | None = None

    def post(self, topic: frames.Topic, body: bytes) -> bool:
        """Send a note, unless the last one on this topic is still going out."""
        posted = self.sender is not None and self.sender.post(topic, body)
        self.pump(time.monotonic())
        return posted

    def pump(self, now: float) -> None:
        sender = self.sender
        if sender is None or sender.idle:
            return
        for outgoing in sender.pump(now):
            self.send(*outgoing)
            self.sent_at = now
        if (resume_at := sender.pacer.resume_at) and resume_at > now and not self._resume:
            self._resume = call_at(resume_at, self._resumed)

    def _resumed(self) -> None:
        self._resume = None
        if self.transport:
            self.pump(time.monotonic())

    def buffer_updated(self, nbytes: int) -> None:
        super().buffer_updated(nbytes)
        if self.sender and self.transport:
            if self._link.heard_at < self._engine.flushed_at:  # Part of a large result is a sign of life too.
                self._engine.router.heard(self._link.route, time.monotonic())
            self._engine.flush()

    def frame_received(self, head: frames.FromEdge, body: memoryview | None) -> None:
        if isinstance(head, frames.Note):
            if body and (read := self._readers.get(head.topic)):
                read(body)
        elif self.sender is None:
            super().frame_received(head, body)
        else:
            self.sender.receive(head, body, time.monotonic())
            if isinstance(head, (frames.Forgot, frames.Refused)):  # The task moves before the next frame is read.
                self._engine.flush()
