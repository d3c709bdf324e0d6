"""Where an edge serves its page, and the page's secret. The edge keeps both in its state folder."""

import socket
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
import psutil

from uav_runtime.system.address import is_loopback, join_address
from uav_runtime.system.storage import write_atomically

LINK_FILE = "page.json"


class PageLink(msgspec.Struct, frozen=True):
    url: str  # as this computer reaches it
    secret: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{16,}\Z")]
    host: str  # that it listens on
    format: Literal[1] = 1

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 80

    @property
    def needs_secret(self) -> bool:
        return not is_loopback(self.host)

    def for_viewers(self) -> list[str]:
        """The link to open, for each of this computer's addresses that the page is served on."""
        if not self.needs_secret:
            return [self.url]
        hosts = _own_addresses(self.host == "::") if self.host in ("0.0.0.0", "::") else []
        urls = [f"http://{join_address(host, self.port)}/" for host in hosts] or [self.url]
        return [f"{url}?key={self.secret}" for url in urls]


def _own_addresses(with_ipv6: bool) -> list[str]:
    families = (socket.AF_INET, socket.AF_INET6) if with_ipv6 else (socket.AF_INET,)
    working = [name for name, state in psutil.net_if_stats().items() if state.isup]
    found = [each for name, its in psutil.net_if_addrs().items() if name in working for each in its]
    hosts = [each.address for family in families for each in found if each.family == family]
    return [host for host in hosts if not is_loopback(host) and "%" not in host]  # A browser takes no zone.


def read_link(state_dir: Path) -> PageLink | None:
    """None if there is none, or it is damaged. Raises PermissionError if it is another user's."""
    try:
        return msgspec.json.decode((state_dir / LINK_FILE).read_bytes(), type=PageLink)
    except PermissionError:
        raise
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def write_link(state_dir: Path, link: PageLink) -> None:
    state_dir.mkdir(0o750, parents=True, exist_ok=True)
    write_atomically(state_dir / LINK_FILE, msgspec.json.encode(link), 0o600)
