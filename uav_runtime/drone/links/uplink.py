"""Keeps one radio connected to the edge, and counts its bytes against its budget."""

import asyncio
import contextlib
import errno
import logging
import socket
import ssl
import struct
import time
from collections.abc import Callable
from typing import Literal, cast

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.files import LinkConfig
from uav_runtime.drone.engine import Engine
from uav_runtime.drone.links.budget import Budget
from uav_runtime.drone.links.edge_connection import EdgeConnection, Readers
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.protocol.radio_frames import Hello, Welcome
from uav_runtime.protocol.sender import PacedSender
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.system.service import wait_at_most
from uav_runtime.system.tcp_info import TcpCounts, tcp_counts
from uav_runtime.system.tls import EDGE_ROLE
from uav_runtime.transport.dial import Dialer

log = logging.getLogger(__name__)

FIRST_PAUSE_S, BUSY_PAUSE_S = 0.05, 1.0
IDLE_METERED_PAUSE_S = 30.0  # a refused handshake costs 3 kB, so this keeps an idle link under 1 MB an hour
LOSS_SEGMENTS = 200  # loss is averaged over about this many
REFUSALS = (ConnectionRefusedError, ConnectionResetError, ssl.SSLError)  # which only a working radio can bring
RESET_ON_CLOSE = struct.pack("ii", 1, 0)  # for SO_LINGER: on, with no time to linger


class Uplink:
    def __init__(
        self,
        engine: Engine,
        route: int,
        config: LinkConfig,
        tls: ssl.SSLContext,
        budget: Budget,
        shared_radio: str | None,
        hello: Callable[[Literal["wifi", "lte"]], Hello],
        readers: Readers,
    ) -> None:
        self.route = route
        self.name = cast(Literal["wifi", "lte"], ROUTE_NAMES[route])
        self.config = config
        self.budget = budget
        self.link = engine.router.link(route)
        self.dialer = Dialer(config.edge, config.interface, tls, EDGE_ROLE, self._discard)
        self.connection: EdgeConnection | None = None
        self.welcome: Welcome | None = None  # the last one
        self.fault: Diagnosis | None = None
        self.bytes_sent = self.bytes_received = 0
        self._engine, self._shared_radio, self._hello, self._readers = engine, shared_radio, hello, readers
        self._socket: socket.socket | None = None
        self._counted = TcpCounts()
        self._attempt: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self._usable: bool | None = None

    async def run(self) -> None:
        pause_s = FIRST_PAUSE_S
        while True:
            began_at = time.monotonic()
            self._hurry.clear()
            self.count()
            if self.budget.left > 0:
                self._attempt = asyncio.create_task(self._hold_connection())
                try:
                    await asyncio.wait([self._attempt])
                finally:
                    self._attempt.cancel()
                    with contextlib.suppress(asyncio.CancelledError):
                        await self._attempt
            if self.link.heard_at > began_at + BUSY_PAUSE_S:
                pause_s = FIRST_PAUSE_S
            frugal = self.link.metered and not self._engine.busy()
            pause_s = min(2 * pause_s, IDLE_METERED_PAUSE_S if frugal else BUSY_PAUSE_S)
            await wait_at_most(self._hurry, pause_s)

    def hurry(self) -> None:
        """Cut short the pause before the next dial."""
        self._hurry.set()

    def hang_up(self) -> None:
        if self._attempt:
            self._attempt.cancel()
        self._disconnected()

    def interface_changed(self, usable: bool) -> None:
        if self._usable is not None:
            self.hang_up()
            self.hurry()
        self._usable = usable

    def count(self) -> None:
        """Bring the byte counts, the loss estimate and the budget up to date."""
        if self._socket:
            counts, before = tcp_counts(self._socket), self._counted
            sent, received, segments, resent = (now - then for now, then in zip(counts, before, strict=True))
            self._counted = counts
            self._spend(sent, received)
            if segments > 0 and self.connection:
                loss = self.link.loss or 0.0
                self.link.loss = loss + segments / (segments + LOSS_SEGMENTS) * (min(resent / segments, 1.0) - loss)
        self.budget.follow_clock(time.time())
        self.link.allowance, self.link.budget = self.budget.allowance, self.budget.whole_allowance
        if self.budget.left <= 0 and self.connection:
            self.hang_up()

    def _spend(self, sent: int, received: int) -> None:
        self.bytes_sent += sent
        self.bytes_received += received
        self.budget.spend(sent + received)

    def _discard(self, sock: socket.socket) -> None:
        """An attempt to connect that came to nothing is billed too."""
        with sock:
            counts = tcp_counts(sock)
        self._spend(counts.bytes_sent, counts.bytes_received)

    async def _hold_connection(self) -> None:
        engine = self._engine
        connection = EdgeConnection(engine, self.route, self._readers)
        try:
            self._socket, self._counted = await self.dialer.open(), TcpCounts()
            await self.dialer.connect(self._socket, connection)
            async with asyncio.timeout(self.dialer.patience_s):
                hello = self._hello(self.name)
                welcome, rtt_s = await connection.greet(hello)
            now = time.monotonic()
            pacer = Pacer(self.config.max_queue_ms / 1000, rtt_s, now)
            connection.sender = PacedSender(engine.router, self.route, pacer, self._shared_radio)
            self.connection, self.welcome, self.fault = connection, welcome, None
            self.link.unfit = False
            log.info("%s reaches the edge", self.name)
            same = {name for name, mark in hello.workloads.items() if welcome.workloads.get(name) == mark}
            engine.router.link_up(self.route, welcome.run, same, rtt_s, now)
            engine.flush()
            await connection.closed.wait()
        except OSError as error:
            self.link.unfit = isinstance(error, REFUSALS) or error.errno == errno.ENODEV
            cause, fix = self.dialer.explain(error)
            if self.fault is None or self.fault.message != cause:
                log.warning("%s: %s", self.name, cause)
            self.fault = Diagnosis(f"{self.name}.edge", "fail", cause, fix)
        finally:
            self._disconnected()
            connection.drop()
            if self._socket:
                self.count()
                # Reset, or the kernel would go on sending what is queued, outside the budget and the pacer.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                self._socket.close()
                self._socket = None

    def _disconnected(self) -> None:
        if connection := self.connection:
            self.connection = None
            connection.drop()
            log.info("%s left the edge", self.name)
            self._engine.router.link_down(self.route, time.monotonic())
            self._engine.flush()
