"""Where a transfer's bytes go until they are all there. Everything here blocks on the disk, and raises `OSError`."""

import errno
import glob
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from uav_runtime.system.storage import sync_folder

SYNC_EVERY_BYTES = 4_000_000  # One sync of a whole model would stall the card, and the finds with it, for seconds.

ClaimRoom = Callable[[int], None]  # It raises OSError if there is no room for so many bytes more.


class Destination(Protocol):
    def begin(self, size: int, sha256: str | None) -> int:
        """Gets ready for a file like this, and says how much of it is here already."""

    def append(self, data: bytes) -> None: ...

    def finish(self) -> bool:
        """False if what came is not the file, and has been thrown away."""


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def discard_partials(path: Path, but: Path | None = None) -> None:
    """Deletes what has come of any file that was to go to `path`."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        if partial != but:
            partial.unlink(missing_ok=True)


def _append(path: Path, offset: int, data: bytes, sync: bool) -> None:
    """It writes at `offset`, so a write of a cancelled transfer that ends late does no harm."""
    with open(path, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o644)) as file:
        if file.seek(0, os.SEEK_END) < offset:
            raise OSError(errno.ENOENT, "it was deleted as it came")
        file.seek(offset)
        file.write(data)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


class WholeFile:
    """It appears at `path` whole and verified, or not at all."""

    def __init__(self, path: Path, claim: ClaimRoom, sha256: str | None = None) -> None:
        self.path = self._partial = path
        self._claim, self._wanted = claim, sha256
        self._sha256: str | None = None
        self._held = 0

    def begin(self, size: int, sha256: str | None) -> int:
        self._sha256 = self._wanted or sha256
        self._partial = self.path.with_name(f".{self.path.name}.{str(self._sha256)[:16]}.partial")
        discard_partials(self.path, but=self._partial)
        self._held = _size(self._partial)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if size > self._held:
            self._claim(size - self._held)
        return self._held

    def append(self, data: bytes) -> None:
        sync = self._held // SYNC_EVERY_BYTES != (self._held + len(data)) // SYNC_EVERY_BYTES
        _append(self._partial, self._held, data, sync)
        self._held += len(data)

    def finish(self) -> bool:
        _append(self._partial, self._held, b"", sync=True)
        if file_sha256(self._partial) != self._sha256:
            self._partial.unlink()
            return False
        self._partial.replace(self.path)
        sync_folder(self.path.parent)
        return True


class GrowingLog:
    """It grows by whole lines, since it may be read at any moment."""

    def __init__(self, path: Path, claim: ClaimRoom) -> None:
        self.path = path
        self.held = 0
        self._claim = claim
        self._tail = b""

    def begin(self, size: int, sha256: str | None) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.held, self._tail = _size(self.path), b""
        if size > self.held:
            self._claim(size - self.held)
        return self.held

    def append(self, data: bytes) -> None:
        lines, newline, self._tail = (self._tail + data).rpartition(b"\n")
        self._write(lines + newline, sync=False)

    def finish(self) -> bool:
        self._write(self._tail, sync=True)  # a line that a power cut tore
        return True

    def _write(self, data: bytes, sync: bool) -> None:
        _append(self.path, self.held, data, sync)
        self.held += len(data)
