"""Serial, UDP and TCP behind one interface that never waits. A broken port raises OSError."""

import asyncio
import contextlib
import os
import socket
from typing import Any, Protocol

from uav_runtime.config.autopilot import Endpoint
from uav_runtime.system.service import look_up

READ_BYTES = 2048  # a read stops about here, which bounds the work between two turns of the event loop
_CONNECT_S = 5.0
_TCP_SILENCE_S = 5.0  # a peer that lost power never closes the connection, but its heartbeats stop
_UDP_PEER_S = 10.0  # a UDP sender is answered for this long after its last datagram
_UDP_PEERS = 8


class Port(Protocol):
    """A write that does not fit is dropped: everything we send is repeated or can be spared."""

    def read(self, now_s: float) -> bytes: ...
    def write(self, frame: bytes) -> None: ...
    def close(self) -> None: ...


async def open_port(endpoint: Endpoint) -> Port:
    if endpoint.kind == "serial":
        return await asyncio.to_thread(_Serial, endpoint)
    kind = socket.SOCK_STREAM if endpoint.kind.startswith("tcp") else socket.SOCK_DGRAM
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(_CONNECT_S):
        found = await look_up(endpoint.place or "0.0.0.0", endpoint.number, kind)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)  # as pymavlink: IPv4 first
        with contextlib.ExitStack() as on_failure:
            sock = on_failure.enter_context(socket.socket(family, kind))
            sock.setblocking(False)
            port: Port
            if endpoint.kind == "tcp":
                await loop.sock_connect(sock, address)
                port = _Tcp(sock)
            elif endpoint.kind == "tcpin":
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                sock.bind(address)
                sock.listen(1)
                port = _TcpServer(sock)
            elif endpoint.kind == "udpin":
                sock.bind(address)  # not shared: a second listener would take the first one's telemetry
                port = _Udp(sock, None)
            else:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, endpoint.kind == "udpbcast")
                port = _Udp(sock, address)
            on_failure.pop_all()
            return port


class _Serial:
    def __init__(self, endpoint: Endpoint) -> None:
        import serial

        try:
            self._port = serial.Serial(endpoint.place, endpoint.number, timeout=0, exclusive=True)
        except ValueError as error:  # a baud rate that the device refuses
            raise OSError(str(error)) from error

    def read(self, now_s: float) -> bytes:
        return self._port.read(READ_BYTES)

    def write(self, frame: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # pyserial's write spins on a full buffer
            os.write(self._port.fileno(), frame)

    def close(self) -> None:
        import termios

        with contextlib.suppress(termios.error):  # or closing waits up to 30 s for a stuck port to drain
            self._port.reset_output_buffer()
        self._port.close()


class _Udp:
    """Sends to a given address or, without one, to those who lately sent us MAVLink."""

    def __init__(self, sock: socket.socket, address: Any) -> None:
        self._socket = sock
        self._address = address
        self._peers: dict[Any, float] = {}

    def read(self, now_s: float) -> bytes:
        data = bytearray()
        self._peers = {peer: at_s for peer, at_s in self._peers.items() if now_s - at_s < _UDP_PEER_S}
        for _ in range(READ_BYTES // 8):  # bounded even if the datagrams are empty
            try:
                datagram, peer = self._socket.recvfrom(4 * READ_BYTES)
            except BlockingIOError:
                break
            data += datagram
            if peer in self._peers or (len(self._peers) < _UDP_PEERS and datagram[:1] in (b"\xfd", b"\xfe")):
                self._peers[peer] = now_s
            if len(data) >= READ_BYTES:
                break
        return bytes(data)

    def write(self, frame: bytes) -> None:
        if self._address:
            with contextlib.suppress(BlockingIOError):
                self._socket.sendto(frame, self._address)
            return
        for peer in self._peers:
            with contextlib.suppress(OSError):  # one unreachable peer must not cut off the others
                self._socket.sendto(frame, peer)

    def close(self) -> None:
        self._socket.close()


class _Tcp:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = sock
        self._heard_at_s: float | None = None

    def read(self, now_s: float) -> bytes:
        try:
            data = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            self._heard_at_s = self._heard_at_s or now_s
            if now_s - self._heard_at_s > _TCP_SILENCE_S:
                raise TimeoutError(f"connected, but nothing arrived for {_TCP_SILENCE_S:.0f} s") from None
            return b""
        if not data:
            raise ConnectionResetError("the other end closed the connection")
        self._heard_at_s = now_s
        return data

    def write(self, frame: bytes) -> None:
        with contextlib.suppress(BlockingIOError):
            self._socket.send(frame)

    def close(self) -> None:
        self._socket.close()


class _TcpServer:
    """Serves one client at a time; the next is taken when that one closes or falls silent."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._client: _Tcp | None = None

    def read(self, now_s: float) -> bytes:
        try:
            self._client = self._client or _Tcp(self._listener.accept()[0])
            return self._client.read(now_s)
        except OSError:
            self._hang_up()
            return b""

    def write(self, frame: bytes) -> None:
        if self._client:
            with contextlib.suppress(OSError):  # the next read notices
                self._client.write(frame)

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _hang_up(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
