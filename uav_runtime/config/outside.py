"""The two addresses outside the fleet that an edge's config may name: a tile server's, and ATAK's."""

import re
from typing import NamedTuple
from urllib.parse import quote

from uav_runtime.system.address import split_address

_TILE_URL = re.compile(r"(?i)(https?://[a-z0-9-]+(?:\.[a-z0-9-]+)*(?::[0-9]{1,5})?)(/[^\s#\\]*)")


class AtakAddress(NamedTuple):
    transport: str  # "udp" or "tcp"
    host: str
    port: int


def atak_address(text: str) -> AtakAddress:
    """It is spelt as for PyTAK. Raises ValueError."""
    transport, _, address = text.strip().partition("://")
    if transport.lower() not in ("udp", "tcp"):
        raise ValueError(
            f"atak is {text!r}: give udp://HOST:PORT or tcp://HOST:PORT, without TLS. "
            "Every ATAK on the same Wi-Fi hears udp://239.2.3.1:6969"
        )
    try:
        return AtakAddress(transport.lower(), *split_address(address.removesuffix("/")))
    except ValueError as error:
        raise ValueError(f"atak: {error}") from None


def tile_origin(tiles: str | None) -> str | None:
    """The folder on a server that holds all the tiles, for a content security policy. None for a file.

    Raises ValueError, without the URL, which may hold a key.
    """
    if not tiles or "://" not in tiles:
        return None
    url = _TILE_URL.fullmatch(tiles)
    if not url or set(re.findall(r"\{[^}]*\}?", url[2])) != {"{z}", "{x}", "{y}"}:
        raise ValueError(
            "tiles must be an MBTiles file, or a URL like https://HOST/{z}/{x}/{y}.png, with one fixed host name or "
            "IPv4 address, no password, and nothing else in braces"
        )
    folder = re.split(r"[{?]", url[2])[0].rpartition("/")[0]
    return f"{url[1].lower()}{quote(folder, '/%')}/"
