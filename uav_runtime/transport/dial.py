"""Opens TLS connections that leave by one chosen interface."""

import asyncio
import errno
import os
import socket
import ssl
from typing import Any

from uav_runtime.address import split_address
from uav_runtime.service import look_up
from uav_runtime.transport.stream import FrameStream
from uav_runtime.transport.tls import HANDSHAKE_S

CONNECT_S = 3.5  # three SYNs; a fresh dial then beats the kernel's growing back-off


class Dialer:
    """Name look-ups ignore the interface and may hang while the other radio is down, so the last answer is kept."""

    def __init__(self, address: str, interface: str | None, tls: ssl.SSLContext, role: str) -> None:
        self.host, self.port = split_address(address)
        self.interface = interface
        self.found: list[Any] = []  # from getaddrinfo; the one to try next is first
        self._tls = tls
        self._role = role
        self._address: Any = None
        self._lookup: asyncio.Task[None] | None = None

    async def open(self) -> socket.socket:
        """An unconnected socket for `connect`. The caller closes it, and so can read its counters to the end."""
        if self._lookup is None or self._lookup.done():
            self._lookup = asyncio.create_task(self._look_up())
        if not self.found:
            await asyncio.shield(self._lookup)
        if not self.found:
            raise OSError(errno.EHOSTUNREACH, f"cannot look up {self.host}")
        family = self.found[0][0]
        self._address = self.found[0][4]
        self.found.append(self.found.pop(0))
        sock = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            sock.setblocking(False)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self.interface:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self.interface.encode())
        except OSError:
            sock.close()
            raise
        return sock

    async def connect(self, sock: socket.socket, stream: FrameStream) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(CONNECT_S):
            await loop.sock_connect(sock, self._address)
        self.found.sort(key=lambda found: found[4] != self._address)
        await loop.create_connection(
            lambda: stream,
            sock=sock.dup(),
            ssl=self._tls,
            server_hostname=self._role,
            ssl_handshake_timeout=HANDSHAKE_S,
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
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"{where} is not this fleet's edge ({error.verify_message.rstrip('.')})",
                "use folders from one run of `uav-runtime init`, and check the address",
            )
        if isinstance(error, TimeoutError | ConnectionAbortedError):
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
