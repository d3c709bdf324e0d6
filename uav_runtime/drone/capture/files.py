"""Reads a picture's file. Blocking."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from uav_runtime.common.limits import MAX_PAYLOAD_BYTES
from uav_runtime.drone.capture.containers import Data, looks_unfinished, pixels_start
from uav_runtime.drone.capture.identity import picture_id
from uav_runtime.drone.capture.tags import Tags, read_tags
from uav_runtime.system.picture_files import arrival_time_s

HEADER_BYTES = 16  # A writer may fill in this much at the start of a file last.

Stamp = tuple[int, int]  # size, and modification time in nanoseconds


@dataclass(slots=True)
class Version:
    """What a file held when it was read."""

    stamp: Stamp
    digest: bytes
    tags: Tags
    picture_id: str | None
    arrived_s: float = 0.0  # by the wall clock
    data: bytes | None = None  # None once it has been let go, to save memory

    def continues(self, earlier: "Version") -> bool:
        """Whether this is the same picture, since finished or geotagged."""
        if self.data is None or earlier.data is None:
            return self.digest == earlier.digest
        start = max(pixels_start(earlier.data), HEADER_BYTES)
        return self.data.find(memoryview(earlier.data)[start:]) >= 0


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def read_file(path: Path) -> tuple[bytes, os.stat_result] | None:
    """None if it changed meanwhile; empty if it is over the limit. Raises OSError."""
    with path.open("rb") as file:
        before = os.fstat(file.fileno())
        data = file.read() if before.st_size <= MAX_PAYLOAD_BYTES else b""
        return (data, before) if stamp_of(os.fstat(file.fileno())) == stamp_of(before) else None


def read_as_before(path: Path, stamp: Stamp, digest: bytes) -> bytes | None:
    """None if the file has gone, or holds another picture now. Raises OSError."""
    try:
        found = read_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found[0] if found and (stamp_of(found[1]) == stamp or digest_of(found[0]) == digest) else None


def version_of(data: Data, stamp: Stamp) -> Version:
    """It does not keep the data. A file too large to read is known by its stamp."""
    tags = read_tags(data)
    return Version(stamp, digest_of(data or repr(stamp).encode()), tags, picture_id(data, tags, stamp[1]))


def digest_of(data: Data) -> bytes:
    return hashlib.sha256(data).digest()[:12]


def read_version(path: Path, even_unfinished: bool) -> Version | None:
    """None if it is still being written. Raises OSError."""
    if not (found := read_file(path)):
        return None
    data, status = found
    if status.st_size <= MAX_PAYLOAD_BYTES and looks_unfinished(data) and not even_unfinished:
        return None
    version = version_of(data, stamp_of(status))
    version.arrived_s, version.data = arrival_time_s(status) or time.time(), data
    return version
