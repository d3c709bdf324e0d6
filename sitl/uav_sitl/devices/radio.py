"""Emulated radios: shared airtime, a rate and a delay per drone, and a deep buffer. They run on an asyncio loop."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import cast

from uav_runtime.routing.senses import MBPS

TURN_S = 0.002  # airtime that one drone gets before the next
SEGMENT_BYTES = 4096
BUFFER_BYTES = 4_000_000  # as deep as a modem's: seconds of data

Deliver = Callable[[], None]


class Air:
    """One radio's channel. Drones that have something to send share it equally."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.capacity = 1.0  # how many drones can send before they slow each other
        self._waiting: deque[Radio] = deque()
        self._free_at = 0.0
        self._serving = False

    def contend(self, radio: "Radio") -> None:
        if radio not in self._waiting:
            self._waiting.append(radio)
        if not self._serving:
            self._free_at = max(self._free_at, self.loop.time())
            self._serve()

    def _serve(self) -> None:
        """Airtime is booked on its own clock, so a late timer does not lower the rate."""
        self._serving = True
        while self._waiting and self._free_at <= self.loop.time():
            side_by_side = min(self.capacity, len(self._waiting))
            radio = self._waiting.popleft()
            self._free_at += (radio.take_turn(self._free_at) - self._free_at) / side_by_side
            if radio.can_send:
                self._waiting.append(radio)
        self._serving = bool(self._waiting)
        if self._serving:
            self.loop.call_at(self._free_at, self._serve)


class _Delay:
    """Delivers in order, each item no sooner than its time."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._items: deque[tuple[float, Deliver]] = deque()

    def add(self, at: float, deliver: Deliver) -> None:
        self._items.append((at, deliver))
        if len(self._items) == 1:
            self._loop.call_at(at, self._release)

    def _release(self) -> None:
        items = self._items
        while items and items[0][0] <= self._loop.time() + 5e-4:  # the loop's timers are good to a millisecond
            items[0][1]()
            items.popleft()
        if items:
            self._loop.call_at(items[0][0], self._release)


class Radio:
    """One drone's radio. At a rate of 0 nothing passes either way, and nothing is refused: a black hole."""

    def __init__(self, air: Air, rate_mbps: float, rtt_ms: float) -> None:
        self.rate_mbps = rate_mbps
        self.rtt_ms = rtt_ms
        self.queued_bytes = 0
        self.bytes_up = 0
        self.packet_bytes_down = 0  # counted only by a tunnel
        self.air = air
        self._queue: deque[tuple[int, Deliver]] = deque()
        self._started = 0.0  # bytes of the first item that have left
        self._held_down: list[Deliver] = []
        self._up, self._down = _Delay(air.loop), _Delay(air.loop)

    def set(self, rate_mbps: float, rtt_ms: float | None = None) -> None:
        self.rate_mbps = rate_mbps
        self.rtt_ms = self.rtt_ms if rtt_ms is None else rtt_ms
        if rate_mbps > 0:
            held, self._held_down = self._held_down, []
            for deliver in held:
                self.send_down(deliver)
            if self._queue:
                self.air.contend(self)

    @property
    def can_send(self) -> bool:
        return bool(self._queue) and self.rate_mbps > 0

    def send_up(self, size: int, deliver: Deliver) -> None:
        """`deliver` is called when `size` bytes have crossed, behind all that was sent before."""
        self._queue.append((size, deliver))
        self.queued_bytes += size
        if self.can_send:
            self.air.contend(self)

    def send_down(self, deliver: Deliver) -> None:
        """The downlink is only delayed. Its rate is not limited, since results are small."""
        if self.rate_mbps > 0:
            self._down.add(self.air.loop.time() + self.rtt_ms / 2000, deliver)
        else:
            self._held_down.append(deliver)

    def take_turn(self, at: float) -> float:
        """Send for up to one turn from `at`, and say when the air is free again."""
        ends_at, bps = at + TURN_S, self.rate_mbps * MBPS
        while self.can_send:
            size, deliver = self._queue[0]
            done_at = at + (size - self._started) / bps
            if done_at > ends_at:
                self._started += (ends_at - at) * bps
                return ends_at
            at, self._started = done_at, 0.0
            self._queue.popleft()
            self.queued_bytes -= size
            self.bytes_up += size
            self._up.add(at + self.rtt_ms / 2000, deliver)
        return at


class _RelayEnd(asyncio.Protocol):
    """One side of a relayed connection. What comes before its socket is open waits for it."""

    def __init__(self, received: Callable[[bytes], None], lost: Callable[[], None]) -> None:
        self.transport: asyncio.Transport | None = None
        self._received, self._lost = received, lost
        self._early: list[bytes] = []
        self._closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.write(b"".join(self._early))
        self._early.clear()
        if self._closed:
            self.close()

    def data_received(self, data: bytes) -> None:
        self._received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost()

    def write(self, data: bytes) -> None:
        if self.transport is None:
            self._early.append(data)
        elif not self.transport.is_closing():
            self.transport.write(data)

    def close(self) -> None:
        self._closed = True
        if self.transport:
            self.transport.close()


class Relay:
    """Carries TCP connections from a loopback port, through a `Radio`, to another loopback port."""

    def __init__(self, radio: Radio, target_port: int) -> None:
        self.radio = radio
        self.port = 0
        self._target_port = target_port
        self._server: asyncio.Server | None = None
        self._ends: set[_RelayEnd] = set()
        self._dials: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._server = await asyncio.get_running_loop().create_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]

    def cut(self) -> None:
        """End every connection, as a NAT that has forgotten them would."""
        for end in list(self._ends):
            end.close()

    def close(self) -> None:
        if self._server:
            self._server.close()
        self.cut()

    def _accept(self) -> _RelayEnd:
        radio, loop = self.radio, asyncio.get_running_loop()

        def from_drone(data: bytes) -> None:
            for at in range(0, len(data), SEGMENT_BYTES):
                segment = data[at : at + SEGMENT_BYTES]
                radio.send_up(len(segment), partial(to_edge, segment))
            if radio.queued_bytes > BUFFER_BYTES and drone.transport:
                drone.transport.pause_reading()

        def to_edge(segment: bytes) -> None:
            edge.write(segment)
            if drone.transport and radio.queued_bytes < BUFFER_BYTES:
                drone.transport.resume_reading()

        def drone_lost() -> None:
            self._ends.discard(drone)
            radio.send_up(0, edge.close)

        def edge_lost() -> None:
            self._ends.discard(edge)
            radio.send_down(drone.close)

        async def dial() -> None:
            with contextlib.suppress(OSError):
                await loop.create_connection(lambda: edge, "127.0.0.1", self._target_port)
                return
            edge_lost()

        drone = _RelayEnd(from_drone, drone_lost)
        edge = _RelayEnd(lambda data: radio.send_down(partial(drone.write, data)), edge_lost)
        self._ends |= {drone, edge}
        self._dials.add(task := loop.create_task(dial()))
        task.add_done_callback(self._dials.discard)
        return drone
