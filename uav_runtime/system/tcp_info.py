"""What Linux counts for a TCP connection."""

import socket
import struct
from typing import NamedTuple

# Of struct tcp_info: total_retrans, bytes_received, segs_out, segs_in, bytes_sent.
_FIELDS = struct.Struct("=100xI24xQII56xQ")
_HEADER_BYTES = {socket.AF_INET: 52, socket.AF_INET6: 72}  # IP and TCP, with timestamps


class TcpCounts(NamedTuple):
    """Bytes are as a carrier bills them: with headers and retransmissions."""

    bytes_sent: int = 0
    bytes_received: int = 0
    segments: int = 0
    resent: int = 0


def tcp_counts(sock: socket.socket) -> TcpCounts:
    raw = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _FIELDS.size).ljust(_FIELDS.size, b"\0")
    resent, received, segments_out, segments_in, sent = _FIELDS.unpack(raw)
    header = _HEADER_BYTES[sock.family]
    return TcpCounts(sent + header * segments_out, received + header * segments_in, segments_out, resent)
