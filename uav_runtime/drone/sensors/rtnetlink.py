"""The kernel's interfaces, addresses and routes. Requests wait for kernel locks, so they belong on a thread."""

import socket
from dataclasses import dataclass, field
from typing import Any

from pyroute2 import IPRoute, NetlinkError
from pyroute2.netlink import rtnl
from pyroute2.netlink.rtnl.ifaddrmsg import IFA_F_OPTIMISTIC, IFA_F_TENTATIVE
from pyroute2.netlink.rtnl.ifinfmsg import IFF_LOWER_UP, IFF_NOARP, IFF_POINTOPOINT, IFF_RUNNING, IFF_UP
from pyroute2.netlink.rtnl.marshal import MarshalRtnl

_FIB_MATCH = 0x2000  # without it, IPv4 takes any address to be on the link when the interface has no route


@dataclass
class Interface:
    index: int
    name: str = ""
    flags: int = 0
    addresses: set[str] = field(default_factory=set)  # usable ones: IPv6 link-local and unconfirmed ones are left out

    @property
    def up(self) -> bool:
        return bool(self.flags & IFF_UP)

    @property
    def carrier(self) -> bool:
        return bool(self.up and self.flags & IFF_RUNNING and self.flags & IFF_LOWER_UP)

    @property
    def point_to_point(self) -> bool:
        return bool(self.flags & (IFF_POINTOPOINT | IFF_NOARP))


parse = MarshalRtnl().parse


def subscribe() -> socket.socket:
    """A non-blocking socket on which link and address events arrive. `AsyncIPRoute` does not work under uvloop."""
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
    sock.bind((0, rtnl.RTMGRP_LINK | rtnl.RTMGRP_IPV4_IFADDR | rtnl.RTMGRP_IPV6_IFADDR))
    return sock


class Interfaces:
    """A copy of the kernel's table, which events keep current."""

    def __init__(self) -> None:
        self._by_index: dict[int, Interface] = {}
        try:
            with IPRoute() as kernel:
                for message in (*kernel.link("dump"), *kernel.addr("dump")):
                    self.apply(message)
        except NetlinkError as error:
            raise OSError(*error.args) from error

    def named(self, name: str) -> Interface | None:
        return next((interface for interface in self._by_index.values() if interface.name == name), None)

    def apply(self, message: Any) -> None:
        kind, index = message["header"]["type"], message.get("index")
        if kind in (rtnl.RTM_NEWLINK, rtnl.RTM_DELLINK) and message["family"] != socket.AF_UNSPEC:
            return  # this is about a bridge port, not about the interface itself
        if kind == rtnl.RTM_DELLINK:
            self._by_index.pop(index, None)
        elif kind == rtnl.RTM_NEWLINK:
            interface = self._by_index.setdefault(index, Interface(index))
            interface.name, interface.flags = message.get_attr("IFLA_IFNAME") or interface.name, message["flags"]
        elif kind in (rtnl.RTM_NEWADDR, rtnl.RTM_DELADDR) and index in self._by_index:
            address = f"{message.get_attr('IFA_LOCAL') or message.get_attr('IFA_ADDRESS')}/{message['prefixlen']}"
            automatic = message["family"] == socket.AF_INET6 and message["scope"] == rtnl.rt_scope["link"]
            unconfirmed = message["flags"] & (IFA_F_TENTATIVE | IFA_F_OPTIMISTIC) == IFA_F_TENTATIVE
            if kind == rtnl.RTM_DELADDR or automatic or unconfirmed:
                self._by_index[index].addresses.discard(address)
            else:
                self._by_index[index].addresses.add(address)


def route(destination: str, source: str, bound_to: int | None = None) -> int | None:
    """The index of the interface that a packet would leave by, or None if no route matches."""
    only_there = {"oif": bound_to, "flags": _FIB_MATCH} if bound_to else {}
    try:
        with IPRoute() as kernel:
            (reply,) = kernel.route("get", dst=destination, src=source, **only_there)
    except NetlinkError:
        return None
    index: int | None = reply.get_attr("RTA_OIF") or bound_to  # a multipath route names no one interface
    return index
