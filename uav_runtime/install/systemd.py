"""Fits the shipped unit to one computer and config, and tells systemd and udev of the installed files."""

import time
from pathlib import Path

import psutil

from uav_runtime.common.errors import UserError
from uav_runtime.install.layout import ServiceLayout
from uav_runtime.install.machine import Machine

_HOMES, _TEMPORARY = ("/home", "/root", "/run/user"), ("/tmp", "/var/tmp")
MEMORY_SHARE = 0.6  # the same as the unit's MemoryMax
LEAST_DATA_BYTES = 1 << 30  # the limit counts reserved memory, such as each thread's whole stack


def _optional_path(path: Path) -> str:
    """The path as a unit spells it, with the "-" that lets the service start while its drive is missing."""
    if not str(path).isprintable():
        raise UserError(f"systemd cannot take the path {str(path)!r}: rename it without control characters")
    return '"-' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _under(path: Path | None, places: tuple[str, ...]) -> bool:
    return path is not None and any(path.is_relative_to(place) for place in places)


def drop_in(layout: ServiceLayout, state: Path, watched: Path | None, limits_memory: bool) -> str:
    """The unit's additions. The watched folder gets no bind mount, which would miss a card inserted later."""
    lines = ["# Written by `uav-runtime install`.", "[Service]"]
    if _under(state, _HOMES) or _under(watched, _HOMES):
        lines.append("ProtectHome=read-only")
    if _under(watched, _TEMPORARY):
        lines += ["PrivateTmp=no", "ReadWritePaths=/tmp /var/tmp"]
    if layout.role == "drone" and not limits_memory:
        lines.append(f"LimitDATA={max(LEAST_DATA_BYTES, int(psutil.virtual_memory().total * MEMORY_SHARE))}")
    if state != layout.state:
        lines.append(f"BindPaths={_optional_path(state)}")
    return "\n".join(lines) + "\n"


def start(machine: Machine, layout: ServiceLayout) -> None:
    run, since = machine.run, f"@{time.time():.3f}"
    apply_device_rules(machine, layout)
    run("systemctl", "daemon-reload")
    run("systemctl", "enable", layout.unit)
    try:
        run("systemctl", "start", layout.unit)
    except UserError as error:
        log = run("journalctl", "--unit", layout.unit, "--since", since, "--output", "cat", check=False).splitlines()
        causes = [line.removeprefix("Error: ") for line in log if line.startswith("Error: ")]
        cause = causes[0] if causes else f"see `journalctl -u {layout.name}`"
        raise UserError(f"the service did not start, so the install was undone: {cause}") from error
    run("sync")


def start_previous(machine: Machine, layout: ServiceLayout, existed: bool) -> None:
    machine.run("systemctl", "daemon-reload", check=False)
    if existed:
        machine.run("systemctl", "enable", "--now", layout.unit, check=False)


def apply_device_rules(machine: Machine, layout: ServiceLayout) -> None:
    if layout.role == "drone":  # a container has no udev
        machine.run("udevadm", "control", "--reload", check=False)
        matches = [f"--sysname-match={name}" for name in ("ttyUSB*", "ttyACM*", "vcio*", "intel-rapl:*")]
        machine.run("udevadm", "trigger", "--settle", *matches, check=False)
