"""Whether a link's network interface can carry traffic: as it changes, and as a preflight check."""

import asyncio
import errno
import ipaddress
import logging
import socket
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Literal

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.sensors import rtnetlink
from uav_runtime.drone.sensors.polling import DeviceThread, Readings, read_once
from uav_runtime.drone.sensors.rtnetlink import Interface, Interfaces

log = logging.getLogger(__name__)

RETRY_S = 5.0
_EVENT_BYTES = 65536  # more than the kernel puts in one datagram


class _Reporter:
    """Passes on only the changes that matter to an open connection."""

    def __init__(self, names: Collection[str], changed: Callable[[str, bool], None]) -> None:
        self._names, self._changed = names, changed
        self._usable: dict[str, set[tuple[int, str]]] = {}  # by name: (index, address) pairs; none while it is down

    def update(self, table: Interfaces) -> None:
        for name in self._names:
            interface = table.named(name)
            now = {(interface.index, a) for a in interface.addresses} if interface and interface.carrier else set()
            before, self._usable[name] = self._usable.get(name), now
            # A first IPv4 address counts even beside an IPv6 one, because it opens the way to an IPv4 edge.
            if before is None or before - now or (now and not before) or _has_ipv4(now) != _has_ipv4(before):
                self._changed(name, bool(now))


def _has_ipv4(addresses: set[tuple[int, str]]) -> bool:
    return any("." in address for _, address in addresses)


async def watch_interfaces(names: Collection[str], changed: Callable[[str, bool], None]) -> None:
    """Call `changed(name, usable)` for each interface at the start, then whenever it changes, until cancelled.

    Usable is up, with a carrier and an address. `changed(name, True)` for an interface that was usable already means
    that it has lost an address or gained its first IPv4 one, so its connection should be made again.
    """
    reporter, loop = _Reporter(names, changed), asyncio.get_running_loop()
    while True:
        try:
            with rtnetlink.subscribe() as events:
                with DeviceThread("netlink") as thread:
                    table = await thread.call(Interfaces)
                reporter.update(table)
                while True:
                    for message in rtnetlink.parse(await loop.sock_recv(events, _EVENT_BYTES)):
                        table.apply(message)
                        reporter.update(table)
                    await asyncio.sleep(0)  # sock_recv does not yield while events are waiting
        except OSError as error:
            if error.errno != errno.ENOBUFS:  # that only means that events were lost: read the table again
                log.warning("Cannot follow the network interfaces (%s); trying again in %g s", error, RETRY_S)
                await asyncio.sleep(RETRY_S)


async def check_interface(name: str, edge_ip: str | None) -> list[Diagnosis]:
    """Check that the interface is usable, has its own route to the edge and lets replies in. Sends nothing."""

    def checks() -> Readings[list[Diagnosis]]:
        yield list(_check(name, edge_ip))

    diagnoses = await read_once("interface", checks())
    return [diagnoses] if isinstance(diagnoses, Diagnosis) else diagnoses


def _check(name: str, edge_ip: str | None) -> Iterator[Diagnosis]:
    """Stops at the first failure, since the rest would only be its symptoms."""
    interface = Interfaces().named(name)
    if interface is None:
        present = ", ".join(other for _, other in socket.if_nameindex())
        fix = f"Plug the radio in, or set `interface` to one of: {present}."
        yield Diagnosis("interface.exists", "fail", f"There is no interface {name}.", fix)
    elif not interface.up:
        yield Diagnosis("interface.up", "fail", f"{name} is switched off.", f"Run `sudo ip link set {name} up`.")
    elif not interface.carrier:
        fix = "Join the Wi-Fi network, start the modem's data connection or check the cable."
        yield Diagnosis("interface.up", "fail", f"{name} has no carrier.", fix)
    elif not interface.addresses:
        fix = "Run a DHCP client on it or give it an address. For a modem, check the APN and qmi/raw_ip."
        yield Diagnosis("interface.address", "fail", f"{name} has no address.", fix)
    else:
        yield Diagnosis("interface.up", "ok", f"{name} is up, with {', '.join(sorted(interface.addresses))}.")
        if edge_ip is None:
            yield _check_rp_filter(name, best_way=None)
        else:
            yield from _check_route(interface, edge_ip)


def _check_route(interface: Interface, edge_ip: str) -> Iterator[Diagnosis]:
    name, edge = interface.name, ipaddress.ip_address(edge_ip.partition("%")[0])
    sources = sorted(a.ip for a in map(ipaddress.ip_interface, interface.addresses) if a.version == edge.version)
    if not sources:
        fix = "Give it one, or give the link an edge address of the other IP version."
        yield Diagnosis("interface.address", "fail", f"{name} has no IPv{edge.version} address to reach {edge}.", fix)
        return
    source = next((str(s) for s in sources if rtnetlink.route(str(edge), str(s), interface.index)), None)
    if source:
        yield Diagnosis("interface.route", "ok", f"{name} has a route to {edge}.")
    else:
        via = "" if interface.point_to_point else " via GATEWAY"
        fix = f"Add one that ranks behind the others: `sudo ip route add {edge}{via} dev {name} metric 700`."
        # Without a route IPv4 sends straight onto the link, which works if that is point-to-point.
        level: Literal["warn", "fail"] = "warn" if interface.point_to_point and edge.version == 4 else "fail"
        yield Diagnosis("interface.route", level, f"{name} has no route of its own to {edge}.", fix)
        if level == "fail":
            return
    if edge.version == 4:  # IPv6 has no rp_filter
        best = rtnetlink.route(str(edge), source or str(sources[0]))
        yield _check_rp_filter(name, socket.if_indextoname(best) if best else "no interface")


def _check_rp_filter(name: str, best_way: str | None) -> Diagnosis:
    code = "interface.rp_filter"
    mode = max(int(Path(f"/proc/sys/net/ipv4/conf/{scope}/rp_filter").read_text()) for scope in ("all", name))
    if mode != 1 or name == "lo":
        return Diagnosis(code, "ok", f"rp_filter is {mode} on {name}, which lets the edge's replies in.")
    fix = f"Run `sudo sysctl net/ipv4/conf/{name}/rp_filter=2`, and put that setting in /etc/sysctl.d/."
    if best_way in (name, None):
        message = f"rp_filter is strict on {name}: replies are dropped whenever another link is the best route."
        return Diagnosis(code, "warn", message, fix)
    message = f"rp_filter is strict on {name}, so it drops the edge's replies: the best route is through {best_way}."
    return Diagnosis(code, "fail", message, fix)
