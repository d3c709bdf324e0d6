"""Where an edge serves its page, and the page's secret. The edge keeps both in its state folder."""

from pathlib import Path

import msgspec

from uav_runtime.system.storage import write_atomically

LINK_FILE = "page.json"


class PageLink(msgspec.Struct, frozen=True):
    url: str  # as this computer reaches it
    secret: str
    host: str  # that it listens on
    format: int = 1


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
