"""What tells two drones of one name apart: their fleet, and the board that they run on."""

import contextlib
import functools
import hashlib
from pathlib import Path

from uav_runtime.system.tls import AUTHORITY_FILE

# A Pi or a Jetson has a serial number, which a cloned card does not take with it as it does the machine id.
_BOARD_FILES = (Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id"))


def fleet_id(credentials: str | Path) -> str | None:
    """The same for every member of a fleet. None if the folder has no credentials."""
    return _hash_of(Path(credentials) / AUTHORITY_FILE)


@functools.cache
def aircraft_id() -> str | None:
    return next(filter(None, map(_hash_of, _BOARD_FILES)), None)


def _hash_of(path: Path) -> str | None:
    """White space is left out, since a copy may have other line ends."""
    with contextlib.suppress(OSError):
        if text := b"".join(path.read_bytes().split()):
            return hashlib.sha256(b"uav-runtime" + text).hexdigest()[:12]
    return None
