"""What the shipped unit needs added for one computer and config."""

from pathlib import Path

import psutil

from uav_runtime.common.errors import UserError
from uav_runtime.install.layout import ServiceLayout

_HOMES, _TEMPORARY = ("/home", "/root", "/run/user"), ("/tmp", "/var/tmp")
MEMORY_SHARE = 0.6  # as MemoryMax
LEAST_DATA_BYTES = 1 << 30  # the limit counts reserved memory, such as each thread's whole stack


def quote(path: Path, prefix: str = "") -> str:
    if not str(path).isprintable():
        raise UserError(f"systemd cannot take the path {str(path)!r}: rename it without control characters")
    return '"' + prefix + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _under(path: Path | None, places: tuple[str, ...]) -> bool:
    return path is not None and any(path.is_relative_to(place) for place in places)


def drop_in(layout: ServiceLayout, state: Path, watched: Path | None, limits_memory: bool) -> str:
    """The watched folder is not bound in, since a bind misses a card inserted later and a folder made anew."""
    lines = ["# Written by `uav-runtime install`.", "[Service]"]
    if _under(state, _HOMES) or _under(watched, _HOMES):
        lines.append("ProtectHome=read-only")
    if _under(watched, _TEMPORARY):
        lines += ["PrivateTmp=no", "ReadWritePaths=/tmp /var/tmp"]
    if layout.role == "drone" and not limits_memory:
        lines.append(f"LimitDATA={max(LEAST_DATA_BYTES, int(psutil.virtual_memory().total * MEMORY_SHARE))}")
    if state != layout.state:  # a missing drive must not keep the service from starting
        lines.append(f"BindPaths={quote(state, '-')}")
    return "\n".join(lines) + "\n"
