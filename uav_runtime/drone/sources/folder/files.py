"""Reads a watched file. Blocking."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from uav_runtime.common.limits import MAX_PAYLOAD_BYTES
from uav_runtime.drone.capture.containers import looks_unfinished, pixel_data
from uav_runtime.drone.capture.identity import picture_id
from uav_runtime.drone.capture.tags import Tags, read_tags
from uav_runtime.drone.sources.folder.scanner import Stamp, stamp_of
from uav_runtime.system.picture_files import arrival_time_s

HEADER_BYTES = 16  # A writer may fill in this much at the start of a file last.


@dataclass(slots=True)
class Version:
    """What a file held when it was read."""

    stamp: Stamp
    digest: bytes
    tags: Tags
    picture_id: str | None
    arrived_s: float  # by the wall clock
    data: bytes | None  # None once it has been let go, to save memory

    def continues(self, earlier: "Version") -> bool:
        """Whether this is the same picture, since finished or geotagged."""
        if self.data is None or earlier.data is None:
            return self.digest == earlier.digest
        return self.data.find(pixel_data(earlier.data)[HEADER_BYTES:]) >= 0


def read_file(path: Path) -> tuple[bytes, os.stat_result] | None:
    """None if it changed meanwhile; empty if it is over the limit. Raises OSError."""
    with path.open("rb") as file:
        before = os.fstat(file.fileno())
        data = file.read() if before.st_size <= MAX_PAYLOAD_BYTES else b""
        return (data, before) if stamp_of(os.fstat(file.fileno())) == stamp_of(before) else None


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:12]


def read_version(path: Path, even_unfinished: bool) -> Version | None:
    """None if it is still being written. A file too large to read is known by its stamp. Raises OSError."""
    if not (found := read_file(path)):
        return None
    data, status = found
    if status.st_size <= MAX_PAYLOAD_BYTES and looks_unfinished(data) and not even_unfinished:
        return None
    stamp, tags, arrived_s = stamp_of(status), read_tags(data), arrival_time_s(status) or time.time()
    digest = digest_of(data or repr(stamp).encode())
    return Version(stamp, digest, tags, picture_id(data, tags, status.st_mtime_ns), arrived_s, data)
