"""Mutual TLS under the fleet's certificate authority. A certificate's role is the name that it is checked against."""

import asyncio
import contextlib
import ssl
from pathlib import Path
from typing import Any

from uav_runtime.common.errors import UserError

EDGE_ROLE = "edge.uav-runtime.invalid"
DRONE_ROLE = "drone.uav-runtime.invalid"
AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE = "fleet.crt", "own.crt", "own.key"
LONGEST_RTT_S = 10.0  # of a path that can be dialled; a satellite link or a full modem buffer takes a few seconds


def patience_s(rtt_s: float) -> float:
    """How long one step of a handshake may take, with time to send lost packets again."""
    return 10.0 + 4 * rtt_s


def context(credentials: str, *, server: bool) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.hostname_checks_common_name = False
    if server:
        tls.num_tickets = 0  # they are never used, and cost a kilobyte of the data budget each
    folder = Path(credentials)
    try:
        tls.load_verify_locations(folder / AUTHORITY_FILE)
        tls.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    except OSError as error:
        raise UserError(
            f"cannot use the credentials in {folder}: {error.strerror}. It needs {AUTHORITY_FILE}, "
            f"{CERTIFICATE_FILE} and {KEY_FILE} as `uav-runtime init` wrote them, readable by this user"
        ) from error
    return tls


def _name(certificate: Any) -> str:
    return str(dict(part[0] for part in certificate["subject"])["commonName"])


def peer_name(transport: asyncio.BaseTransport) -> str:
    return _name(transport.get_extra_info("peercert"))


def own_name(credentials: str) -> str:
    """The name in a drone's certificate."""
    return _shake_own_hand(credentials, DRONE_ROLE, "a drone")


def check_edge(credentials: str) -> None:
    _shake_own_hand(credentials, EDGE_ROLE, "the edge")


def _shake_own_hand(credentials: str, role: str, who: str) -> str:
    """`ssl` checks and decodes only a peer's certificate."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context(credentials, server=False).wrap_bio(down, up, server_hostname=role)
    server = context(credentials, server=True).wrap_bio(up, down, server_side=True)
    try:
        for end in (client, server, client):
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLError as error:
        raise UserError(f"the credentials in {credentials} are not those of {who} of one fleet") from error
    return _name(client.getpeercert())
