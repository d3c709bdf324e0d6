"""Frames over an asyncio connection."""

import asyncio
import logging
from typing import Any, ClassVar, cast

import msgspec

from uav_runtime.protocol.framing import FrameError, Head, Parser, pack

log = logging.getLogger(__name__)

SCRATCH_BYTES = 131_072
# So much of a body goes out with its head, in two TLS records. It is on its way while the rest is being encrypted.
LEAD_BYTES = 32_000
MAX_UNREAD_BYTES = 64_000_000  # a peer that lets this much pile up is not reading

Body = bytes | bytearray | memoryview


class FrameStream(asyncio.BufferedProtocol):
    """Subclasses give `DECODER` and `frame_received`, and `place_body` if they take bodies."""

    DECODER: ClassVar["msgspec.msgpack.Decoder[Any]"]

    def __init__(self) -> None:
        self.transport: asyncio.Transport | None = None  # None once the connection is lost or dropped
        self.peer = "a peer"
        self.closed = asyncio.Event()
        self._parser = Parser(self.DECODER, self.place_body, self._deliver)
        self._scratch = memoryview(bytearray(SCRATCH_BYTES))
        self._direct = False  # whether the socket is being read straight into a body

    def frame_received(self, head: Any, body: memoryview | None) -> None:
        raise NotImplementedError

    def place_body(self, head: Any, size: int) -> memoryview | None:
        raise FrameError(f"malformed frame: {type(head).__name__} takes no body")

    def protocol_broken(self, error: FrameError) -> None:
        log.warning("closing the connection of %s: %s", self.peer, error)
        self.drop()

    def send(self, head: Head, body: Body | None = None, before: bytes = b"") -> None:
        """`before` is packed frames to go out in the same write."""
        transport = self.transport
        if transport is None or transport.is_closing():
            return
        if not body:
            transport.write(before + pack(head))
        else:
            transport.write(b"".join((before, pack(head, len(body)), body[:LEAD_BYTES])))
            if len(body) > LEAD_BYTES and not transport.is_closing():
                transport.write(memoryview(body)[LEAD_BYTES:])
        if transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self.protocol_broken(FrameError("it is not reading"))

    def abandon_body(self) -> None:
        self._parser.abandon_body()

    def drop(self) -> None:
        if self.transport:
            self.transport.abort()
            self.transport = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport = None
        self.closed.set()
        self.__dict__.pop("_parser", None)  # it refers back to us, and may hold a payload

    def get_buffer(self, sizehint: int) -> memoryview:
        gap = self._parser.gap() if self._parser.missing >= SCRATCH_BYTES else None
        self._direct = gap is not None
        return self._scratch if gap is None else gap

    def buffer_updated(self, nbytes: int) -> None:
        try:
            if self._direct:
                self._parser.filled(nbytes)
            else:
                self._parser.feed(self._scratch[:nbytes])
        except FrameError as error:
            self.protocol_broken(error)

    def _deliver(self, head: Any, body: memoryview | None) -> None:
        if self.transport:
            self.frame_received(head, body)


class ServedStream(FrameStream):
    """Stops reading requests from a peer that is not reading its answers."""

    def pause_writing(self) -> None:
        if self.transport:
            self.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.transport:
            self.transport.resume_reading()
