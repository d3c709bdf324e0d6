"""Accepts TLS connections, and says why one was refused (asyncio's own server does not)."""

import asyncio
import logging
import os
import socket
import ssl
import time
from collections.abc import Callable

from uav_runtime.common.errors import UserError
from uav_runtime.system.address import join_address
from uav_runtime.system.packets import limit_packets
from uav_runtime.system.tls import LONGEST_RTT_S, patience_s
from uav_runtime.transport.stream import FrameStream

log = logging.getLogger(__name__)

MAX_HANDSHAKES = 256  # past this the oldest goes, so that strangers who connect and wait cannot shut out the fleet
LOG_EVERY_S = 5.0
HANDSHAKE_S = patience_s(LONGEST_RTT_S)  # the caller knows the path, and gives up sooner on a short one


def listen(host: str, port: int, interface: str | None = None) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        if os.name == "posix":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if host == "::":
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        if interface:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        limit_packets(sock, host)
        sock.bind((host, port))
        sock.listen(512)
    except OSError as error:
        sock.close()
        raise UserError(f"cannot listen on {join_address(host, port)}: {error.strerror}") from error
    sock.setblocking(False)
    return sock


async def accept(listener: socket.socket, context: ssl.SSLContext, stream: Callable[[], FrameStream]) -> None:
    """Runs until cancelled."""
    loop = asyncio.get_running_loop()
    handshakes: dict[asyncio.Task[None], None] = {}
    logged_at = -LOG_EVERY_S

    async def shake(sock: socket.socket, host: str) -> None:
        nonlocal logged_at
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await loop.connect_accepted_socket(stream, sock, ssl=context, ssl_handshake_timeout=HANDSHAKE_S)
        except OSError as error:
            sock.close()
            if isinstance(error, ssl.SSLError) and time.monotonic() - logged_at > LOG_EVERY_S:
                logged_at = time.monotonic()
                cause = getattr(error, "verify_message", None) or str(error.reason).lower().replace("_", " ")
                log.warning("refused %s, which did not show a drone's certificate of this fleet (%s)", host, cause)

    try:
        while True:
            try:
                sock, (host, *_) = await loop.sock_accept(listener)
            except OSError as error:  # out of descriptors, most likely
                log.warning("cannot accept a connection: %s", error.strerror)
                await asyncio.sleep(1.0)
                continue
            if len(handshakes) >= MAX_HANDSHAKES:
                oldest = next(iter(handshakes))
                del handshakes[oldest]
                oldest.cancel()
            task = loop.create_task(shake(sock, host))
            handshakes[task] = None
            task.add_done_callback(lambda done: handshakes.pop(done, None))
            await asyncio.sleep(0)  # a stream of callers must not starve the loop
    finally:
        for task in handshakes:
            task.cancel()
