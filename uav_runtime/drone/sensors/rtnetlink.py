"""The kernel's interfaces, addresses and routes. Only `subscribe`, `parse` and `apply` never wait."""

import socket
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from uav_runtime.drone.sensors import netlink

_NEWLINK, _DELLINK, _GETLINK, _NEWADDR, _DELADDR, _GETADDR, _NEWROUTE, _GETROUTE = 16, 17, 18, 20, 21, 22, 24, 26
_EVENT_GROUPS = 0x1 | 0x10 | 0x100  # links, IPv4 addresses, IPv6 addresses
_UP, _POINT_TO_POINT, _RUNNING, _NO_ARP, _LOWER_UP = 0x1, 0x10, 0x40, 0x80, 0x10000
_TENTATIVE, _OPTIMISTIC, _SCOPE_LINK = 0x40, 0x4, 253
_FIB_MATCH = 0x2000  # without it, IPv4 takes any address to be on the link when the interface has no route


@dataclass
class Interface:
    index: int
    name: str = ""
    flags: int = 0
    addresses: set[str] = field(default_factory=set)  # usable ones: IPv6 link-local and unconfirmed ones are left out

    @property
    def up(self) -> bool:
        return bool(self.flags & _UP)

    @property
    def carrier(self) -> bool:
        return bool(self.flags & _RUNNING and self.flags & _LOWER_UP)

    @property
    def usable(self) -> bool:
        return self.up and self.carrier and bool(self.addresses)

    @property
    def point_to_point(self) -> bool:
        return bool(self.flags & (_POINT_TO_POINT | _NO_ARP))


@cache
def _parser() -> Any:
    link, address, route = (getattr(netlink.load(f"netlink.rtnl.{n}"), n) for n in ("ifinfmsg", "ifaddrmsg", "rtmsg"))
    return netlink.parser({_NEWLINK: link, _DELLINK: link, _NEWADDR: address, _DELADDR: address, _NEWROUTE: route})


def parse(data: bytes) -> list[Any]:
    return list(_parser().parse(data))


def _request(kind: int, dump: bool = False, **fields: object) -> list[Any]:
    message = _parser().msg_map[kind - 2]()  # each GET follows its NEW and DEL
    message.update(fields)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as sock:
        return netlink.request(sock, _parser(), kind, message, dump)


def subscribe() -> socket.socket:
    """A non-blocking socket on which link and address events arrive."""
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
    sock.bind((0, _EVENT_GROUPS))
    return sock


class Interfaces:
    """A copy of the kernel's table, which events keep current."""

    def __init__(self) -> None:
        self._by_index: dict[int, Interface] = {}
        for message in _request(_GETLINK, dump=True) + _request(_GETADDR, dump=True):
            self.apply(message)

    def named(self, name: str) -> Interface | None:
        return next((interface for interface in self._by_index.values() if interface.name == name), None)

    def name_of(self, index: int) -> str:
        return self._by_index[index].name if index in self._by_index else f"interface {index}"

    def apply(self, message: Any) -> None:
        kind, index = message["header"]["type"], message.get("index")
        if kind in (_NEWLINK, _DELLINK) and message["family"] != socket.AF_UNSPEC:
            return  # news of a bridge port, not of the interface itself
        if kind == _DELLINK:
            self._by_index.pop(index, None)
        elif kind == _NEWLINK:
            interface = self._by_index.setdefault(index, Interface(index))
            interface.name, interface.flags = message.get_attr("IFLA_IFNAME") or interface.name, message["flags"]
        elif kind in (_NEWADDR, _DELADDR) and index in self._by_index:
            address = f"{message.get_attr('IFA_LOCAL') or message.get_attr('IFA_ADDRESS')}/{message['prefixlen']}"
            automatic = message["family"] == socket.AF_INET6 and message["scope"] == _SCOPE_LINK
            unconfirmed = message["flags"] & (_TENTATIVE | _OPTIMISTIC) == _TENTATIVE
            if kind == _DELADDR or automatic or unconfirmed:
                self._by_index[index].addresses.discard(address)
            else:
                self._by_index[index].addresses.add(address)


def route(family: int, destination: str, source: str, bound_to: int | None = None) -> int | None:
    """The index of the interface that a packet would leave by, or None if no route matches."""
    attributes: list[tuple[str, object]] = [("RTA_DST", destination), ("RTA_SRC", source)]
    if bound_to:
        attributes.append(("RTA_OIF", bound_to))
    bits, flags = 32 if family == socket.AF_INET else 128, _FIB_MATCH if bound_to else 0
    try:
        (reply,) = _request(_GETROUTE, family=family, dst_len=bits, src_len=bits, flags=flags, attrs=attributes)
    except OSError:
        return None
    index: int | None = reply.get_attr("RTA_OIF") or bound_to  # a multipath route names no one interface
    return index
