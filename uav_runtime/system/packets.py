"""Keeps a connection's packets small enough for tunnels and mobile networks.

Many of them drop a packet of 1,500 bytes without the ICMP message that would tell TCP to send smaller ones. The
connection then opens, and stalls at its first large frame.
"""

import socket
import sys

from uav_runtime.common.limits import MAX_PACKET_BYTES
from uav_runtime.system.address import is_loopback

SMALLER_PACKETS = "lower the MTU of this link's interface, as with `ip link set wwan0 mtu 576`"  # the fix below that
_HEADER_BYTES = {socket.AF_INET: 40, socket.AF_INET6: 60}  # IP and TCP; the kernel allows for TCP's options itself


def limit_packets(sock: socket.socket, host: str) -> None:
    """Call before connecting or listening. The handshake tells the other end, so the limit holds both ways.

    Only Linux takes the option then. That is enough, because every connection has a drone at one end.
    """
    if sys.platform == "linux" and not is_loopback(host):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, MAX_PACKET_BYTES - _HEADER_BYTES[sock.family])
