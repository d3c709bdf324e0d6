"""One connection between two drones."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

import msgspec

from uav_runtime.protocol.framing import Head, new_body
from uav_runtime.system.tls import LONGEST_RTT_S, peer_name
from uav_runtime.transport.stream import FrameStream

MAX_MESSAGE_BYTES = 1_000_000


class PeerMessage(Head, tag=1):
    """The body is a learning message. Without one, this only shows that the sender is there."""


class Received(Head, tag=2):
    """Answers `PeerMessage`. Nothing more is sent until it comes, so a weak link never queues stale messages."""


class PeerEvents(Protocol):
    received: Callable[[str, bytes, float], None]  # a sender's name, its message and the message's age

    def joined(self, connection: "PeerConnection") -> None: ...

    def left(self, connection: "PeerConnection") -> None: ...

    def moved(self, size: int) -> None: ...


class PeerConnection(FrameStream):
    DECODER = msgspec.msgpack.Decoder(PeerMessage | Received)

    def __init__(self, owner: PeerEvents, dialled: bool) -> None:
        super().__init__()
        self.dialled = dialled
        self.heard_at = time.monotonic()
        self._rtt_s = LONGEST_RTT_S  # how long the last offer took to be answered
        self.proven = False  # the other end has kept the connection and spoken
        self._owner = owner
        self._offered_at: float | None = None  # while the answer is awaited

    def offer(self, message: bytes) -> None:
        if self._offered_at is None:
            self._offered_at = time.monotonic()
            self.send(PeerMessage(), message)
            self._owner.moved(len(message))

    def gone(self, silent_s: float, now: float) -> bool:
        """Whether the other end has said nothing for `silent_s` beyond what the path explains."""
        return now - self.heard_at > silent_s + 2 * self._rtt_s

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.peer, self.heard_at = peer_name(transport), time.monotonic()
        self._owner.joined(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._owner.left(self)

    def place_body(self, head: PeerMessage | Received, size: int) -> memoryview | None:
        return new_body(size, MAX_MESSAGE_BYTES)

    def frame_received(self, head: PeerMessage | Received, body: memoryview | None) -> None:
        self.heard_at, self.proven = time.monotonic(), True
        if isinstance(head, Received):
            if self._offered_at is not None:
                self._rtt_s, self._offered_at = self.heard_at - self._offered_at, None
            return
        self.send(Received())
        if body:
            self._owner.moved(len(body))
            self._owner.received(self.peer, bytes(body), 0.0)
