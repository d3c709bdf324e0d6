"""Opens TLS connections that leave by one chosen interface."""

import asyncio
import contextlib
import errno
import os
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

from uav_runtime.system.address import split_address
from uav_runtime.system.packets import SMALLER_PACKETS, limit_packets
from uav_runtime.system.service import look_up
from uav_runtime.system.tls import LONGEST_RTT_S, patience_s
from uav_runtime.transport.stream import FrameStream

CALL_EVERY_S = 3.5  # By then the kernel has sent three SYNs, and a fresh call is quicker than its growing back-off.


async def _first_answered(calls: set[asyncio.Task[socket.socket]]) -> socket.socket | None:
    """None when it is time for another call. Those that end leave `calls`, and the last to fail raises its error."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(CALL_EVERY_S):
            while True:
                ended, _ = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
                calls.remove(call := ended.pop())
                if call.exception() is None or not calls:
                    return call.result()
    return None


class OtherProtocol(ConnectionRefusedError):
    """The edge's release cannot serve this drone's."""


class Dialer:
    """It keeps the last name look-up, since those ignore the interface and may hang while the other radio is down."""

    def __init__(
        self,
        address: str,
        interface: str | None,
        tls: ssl.SSLContext,
        role: str,
        discard: Callable[[socket.socket], None] = socket.socket.close,  # is given each socket that `open` does not use
    ) -> None:
        self.host, self.port = split_address(address)
        self.interface = interface
        self.found: list[Any] = []  # from getaddrinfo; the one to try next is first
        self._tls = tls
        self._role = role
        self._discard = discard
        self._rtt_s: float | None = None  # how long the last `open` took to be answered, if it was
        self._lookup: asyncio.Task[None] | None = None

    @property
    def patience_s(self) -> float:
        """How long to wait for an answer on the path that was last opened."""
        return patience_s(self._rtt_s or 0.0)

    async def open(self) -> socket.socket:
        """A TCP connection for `connect`. The caller closes it, and so can read its counters to the end.

        An unanswered call is kept up beside the next, because its answer may still be on the way.
        """
        self._rtt_s = None
        if self._lookup is None or self._lookup.done():
            self._lookup = asyncio.create_task(self._look_up())
        if not self.found:
            await asyncio.shield(self._lookup)
        if not self.found:
            raise OSError(errno.EHOSTUNREACH, f"cannot look up {self.host}")
        calls: set[asyncio.Task[socket.socket]] = set()
        try:
            async with asyncio.timeout(LONGEST_RTT_S):
                while True:
                    calls.add(asyncio.create_task(self._call()))
                    if sock := await _first_answered(calls):
                        return sock
        finally:
            for call in calls:
                if not call.cancel() and call.exception() is None:
                    self._discard(call.result())

    async def _call(self) -> socket.socket:
        family, *_, address = self.found[0]
        self.found.append(self.found.pop(0))
        began_at = time.monotonic()
        sock = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.interface:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self.interface.encode())
            limit_packets(sock, address[0])
            await asyncio.get_running_loop().sock_connect(sock, address)
        except BaseException:
            self._discard(sock)
            raise
        self._rtt_s = time.monotonic() - began_at
        self.found.sort(key=lambda found: found[4] != address)
        return sock

    async def connect(self, sock: socket.socket, stream: FrameStream) -> None:
        await asyncio.get_running_loop().create_connection(
            lambda: stream,
            sock=sock.dup(),
            ssl=self._tls,
            server_hostname=self._role,
            ssl_handshake_timeout=self.patience_s,
        )

    async def _look_up(self) -> None:
        try:
            found = await look_up(self.host, self.port, socket.SOCK_STREAM)
        except OSError:
            return
        if {each[4] for each in found} != {each[4] for each in self.found}:
            self.found = found

    def explain(self, error: BaseException) -> tuple[str, str]:
        """The cause of a failed dial, and the fix."""
        where = f"{self.host}:{self.port}" + (f" through {self.interface}" if self.interface else "")
        if isinstance(error, OtherProtocol):
            return str(error), "install one release on the edge and this drone; its finds wait here until then"
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"{where} is not this fleet's edge ({error.verify_message.rstrip('.')})",
                "use folders from one run of `uav-runtime init`, and check the address",
            )
        if isinstance(error, TimeoutError | ConnectionAbortedError):
            if self._rtt_s is not None:
                return (
                    f"{where} took the connection and then went silent",
                    f"check coverage and the edge. If the path drops large packets, {SMALLER_PACKETS}",
                )
            return f"{where} did not answer", "check coverage, this link's route, and firewalls on the way"
        if isinstance(error, ConnectionRefusedError):
            return f"{where} refused the connection", "start `uav-runtime edge`, or correct the address"
        if isinstance(error, ConnectionError | ssl.SSLError):
            return f"{where} closed the connection", "see the edge's log; it refuses a drone of another fleet"
        number = error.errno if isinstance(error, OSError) else None
        if number == errno.ENODEV:
            return (
                f"there is no interface {self.interface}",
                "plug it in, or correct `interface` (`ip link` lists them)",
            )
        cause = os.strerror(number) if number and self.found else getattr(error, "strerror", None) or error
        return f"cannot reach {where}: {cause}", "check the address and this link's route"
