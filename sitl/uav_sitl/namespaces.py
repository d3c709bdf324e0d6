"""Network namespaces joined by emulated radios. This needs root and iproute2, and touches no other network."""

import asyncio
import contextlib
import ctypes
import fcntl
import os
import secrets
import struct
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Self

from uav_runtime.common.errors import UserError
from uav_sitl.bench import LINKS, Bench
from uav_sitl.devices.radio import BUFFER_BYTES, Air, Radio
from uav_sitl.processes import amend_config

INTERFACES = {"wifi": "wlan0", "lte": "wwan0"}
EDGE_ADDRESS = "10.0.0.1"  # by either radio
CONGESTION_CONTROL = "cubic"  # Raspberry Pi OS's; a namespace would inherit the host's
_CLONE_NEWNET, _TUNSETIFF, _IFF_TUN_NO_PI = 0x40000000, 0x400454CA, 0x1001


def drone_address(number: int, link: str) -> str:
    """Drones count from 1."""
    return f"10.{1 + list(INTERFACES).index(link)}.{number}.2"


def _ip(*arguments: str, batch: str | None = None) -> None:
    try:  # in a session of its own, where a terminal's Ctrl-C cannot stop it half-way
        subprocess.run(
            ["ip", *arguments], input=batch, capture_output=True, text=True, check=True, start_new_session=True
        )
    except FileNotFoundError as error:
        raise UserError("network namespaces need the `ip` command, from iproute2") from error
    except subprocess.CalledProcessError as error:
        raise UserError(f"ip {' '.join(arguments)}: {error.stderr.strip()}") from error


def _join(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Namespace:
    """It exists between entering and leaving. `prefix` runs a command inside it."""

    def __init__(self, label: str) -> None:
        self.name = f"uav-{os.getpid()}-{secrets.token_hex(3)}-{label}"
        self.path = Path("/run/netns") / self.name
        self.prefix = ("ip", "netns", "exec", self.name)

    def __enter__(self) -> Self:
        _ip("netns", "add", self.name)
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.ip("link set lo up")
            self.sysctl("ipv4/conf/all/rp_filter", 0)
            self.sysctl("ipv4/conf/default/rp_filter", 0)
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        _ip("netns", "delete", self.name)

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """Moves the calling thread only. Sockets and children made here stay here."""
        with Path("/proc/thread-self/ns/net").open("rb") as before, self.path.open("rb") as target:
            _join(target.fileno())
            try:
                yield
            finally:
                _join(before.fileno())

    def ip(self, *commands: str) -> None:
        _ip("-netns", self.name, "-batch", "-", batch="\n".join(commands) + "\n")

    def sysctl(self, key: str, value: object) -> None:
        """`key` is a path under /proc/sys/net."""
        with self.inside():
            (Path("/proc/sys/net") / key).write_text(str(value))

    def tun(self, interface: str) -> int:
        """A descriptor that carries the new interface's packets. Closing it removes the interface."""
        with self.inside():
            device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        try:
            fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", interface.encode(), _IFF_TUN_NO_PI))
        except OSError:
            os.close(device)
            raise
        return device

    def byte_counts(self, interface: str) -> tuple[int, int]:
        """Received and sent, by the kernel's own counters."""
        with self.inside():
            rows = Path("/proc/thread-self/net/dev").read_text().splitlines()[2:]
        counts = next(row.split(":")[1].split() for row in rows if row.split(":")[0].strip() == interface)
        return int(counts[0]), int(counts[8])

    def bytes_sent(self, interface: str) -> int:
        return self.byte_counts(interface)[1]


def unavailable() -> str | None:
    """Why this process cannot have namespaces and TUN devices, found by trying."""
    if os.geteuid():
        return "not root"
    try:
        with Namespace("probe") as namespace:
            os.close(namespace.tun("probe0"))
    except (UserError, OSError) as error:
        return str(error)
    return None


class Tunnel:
    """Carries IP packets between two TUN devices, through a `Radio`. Make and close it on the radio's loop."""

    def __init__(self, radio: Radio, drone_device: int, edge_device: int) -> None:
        self.radio = radio
        self.max_packet_bytes = 1500  # larger ones are dropped, and no ICMP message says so
        self._devices = [drone_device, edge_device]
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(drone_device, self._up, drone_device, edge_device)
        self._loop.add_reader(edge_device, self._down, edge_device, drone_device)

    def close(self) -> None:
        while self._devices:
            self._loop.remove_reader(device := self._devices.pop())
            os.close(device)

    def _up(self, source: int, sink: int) -> None:
        for packet in _packets(source):
            if self.radio.queued_bytes < BUFFER_BYTES:
                self.radio.send_up(len(packet), partial(self._deliver, sink, packet))

    def _down(self, source: int, sink: int) -> None:
        for packet in _packets(source):
            if self.radio.rate_mbps > 0:
                self.radio.packet_bytes_down += len(packet)
                self.radio.send_down(partial(self._deliver, sink, packet))

    def _deliver(self, device: int, packet: bytes) -> None:
        if self._devices and len(packet) <= self.max_packet_bytes:
            with contextlib.suppress(OSError):  # the interface is down
                os.write(device, packet)


def _packets(device: int) -> Iterator[bytes]:
    with contextlib.suppress(BlockingIOError):
        for _ in range(64):
            yield os.read(device, 2048)


class NamespaceBench(Bench):
    """Each daemon has its own wlan0 and wwan0. Drones reach each other through the edge's side, as an access point."""

    namespaces: dict[str, Namespace]  # "edge", "drone-1", ...

    def _wire(self, cleanup: contextlib.ExitStack) -> None:
        services = (self.edge, *self.drones)
        self.namespaces = {s.folder.name: cleanup.enter_context(Namespace(s.folder.name)) for s in services}
        for service in services:
            service.prefix = self.namespaces[service.folder.name].prefix
        for drone in self.drones:
            drone.network = self.namespaces[drone.name].inside
        self.namespaces["edge"].ip(f"address add {EDGE_ADDRESS}/32 dev lo")
        self.namespaces["edge"].sysctl("ipv4/ip_forward", 1)
        amend_config(self.edge.config, {"listen": f"{EDGE_ADDRESS}:{self.edge_port}"})
        self.run(self._add_tunnels())

    async def _add_tunnels(self) -> None:
        edge = self.namespaces["edge"]
        # It is set on each route, because a namespace's default can only be one that the host allows to every user.
        control = f"congctl {CONGESTION_CONTROL}"
        for metric, (link, interface) in enumerate(INTERFACES.items(), 1):
            air = Air()
            for number, drone in enumerate(self.drones, 1):
                own, address, far_end = self.namespaces[drone.name], drone_address(number, link), f"{link}{number}"
                drone.tunnels[link] = Tunnel(Radio(air, *LINKS[link]), own.tun(interface), edge.tun(far_end))
                own.ip(
                    f"address add {address}/32 dev {interface}",
                    f"link set {interface} up",
                    f"route add default dev {interface} metric {metric} {control}",
                )
                edge.ip(f"link set {far_end} up", f"route add {address} dev {far_end} {control}")
                table = {"interface": interface, "edge": f"{EDGE_ADDRESS}:{self.edge_port}"}
                amend_config(drone.config, {"links": {link: table}})
