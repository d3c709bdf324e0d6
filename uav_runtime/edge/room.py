"""Keeps the edge's state folder within `store_mb`, and within what its disk really has."""

import contextlib
import errno
import os
import shutil
import threading
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from uav_runtime.report.storage.full_pictures import PICTURES_FOUND

RESERVE_FILE = "reserve"  # It is deleted when the room runs out, so that verdicts can be written even on a full disk.
RESERVE_BYTES = 4_000_000
# The shares of the room that are left at each step. The last is for verdicts.
WARN, EVICT_TO, EVICT, BULK, FINDS_ONLY, FULL = 0.2, 0.15, 0.12, 0.1, 0.05, 0.01
DISK_SCALE_BYTES = 5_000_000_000  # A larger disk's free space is taken as a share of this, and not of the disk.


class Room:
    """Thread-safe. Only `measure`, `evict` and `resized` use the disk."""

    def __init__(self, state_dir: Path, bound_bytes: float) -> None:
        self._state_dir, self._bound_bytes = state_dir, bound_bytes
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}  # by path
        self._used = 0
        self._free = self._disk_scale = DISK_SCALE_BYTES

    @property
    def share(self) -> float:
        """Of the room that is left, by the nearer of its two limits."""
        return min(self._shares(0))

    def claim(self, size: int) -> None:
        """Call it before writing a picture or a piece of log. It raises OSError if there is no room for that."""
        with self._lock:
            if min(self._shares(size)) < BULK:
                raise OSError(errno.ENOSPC, self.cause)
            self._grow(size)

    @property
    def cause(self) -> str:
        bound, disk = self._shares(0)
        if disk < bound:
            return f"the edge's disk has {max(self._free, 0) / 1e6:,.0f} MB free"
        return f"the edge holds {self._used / 1e6:,.1f} MB of its store_mb, {self._bound_bytes / 1e6:,g}"

    def notice(self) -> str | None:
        if (share := self.share) >= WARN:
            return None
        if share <= FULL:
            effect = "It takes no more results, so new finds wait on the drones"
        elif share <= FINDS_ONLY:
            effect = "It takes only finds, and the drones keep the rest"
        elif share < BULK:
            effect = "It saves no more flight logs or full pictures, and will soon take only finds"
        else:
            effect = "Its oldest full pictures go first, and then it stops taking results"
        bound, disk = self._shares(0)
        fix = "Free some space" if disk < bound else "Raise store_mb, or move old logs and searches away"
        return f"Room is running out: {self.cause}. {effect}. {fix}"

    def measure(self) -> None:
        sizes = {path: status.st_size for path, status in _files(self._state_dir)}
        with contextlib.suppress(OSError):
            disk = shutil.disk_usage(self._state_dir)
            with self._lock:
                self._sizes, self._used = sizes, sum(sizes.values())
                self._free, self._disk_scale = disk.free, min(disk.total, DISK_SCALE_BYTES) or 1
            self._keep_reserve()

    def resized(self, store: Path) -> None:
        """Takes in what has been written to that store since it was last looked at."""
        for path in (str(store), f"{store}-wal"):
            with contextlib.suppress(OSError), self._lock:
                size = Path(path).stat().st_size
                self._grow(size - self._sizes.get(path, 0))
                self._sizes[path] = size

    def evict(self, spared: Callable[[], Container[str]]) -> None:
        """Deletes the oldest full pictures if room is short. `spared` gives those that stay, as DRONE/RUN-TASK."""
        if self.share >= EVICT or not (pictures := list(_files(self._state_dir / PICTURES_FOUND))):
            return
        kept = spared()
        for name, status in sorted(pictures, key=lambda each: each[1].st_mtime):
            path = Path(name)
            if self.share >= EVICT_TO:
                return
            if not path.name.startswith(".") and f"{path.parent.name}/{path.name.partition('.')[0]}" not in kept:
                with contextlib.suppress(OSError), self._lock:
                    path.unlink()
                    self._grow(-status.st_size)

    def _keep_reserve(self) -> None:
        path = self._state_dir / RESERVE_FILE
        if self._shares(0)[1] <= FULL:
            path.unlink(missing_ok=True)
        elif self.share > WARN and str(path) not in self._sizes:
            size = min(RESERVE_BYTES, FULL * self._bound_bytes, FULL * self._disk_scale)
            path.write_bytes(os.urandom(int(size)))  # which no file system can compress

    def _grow(self, size: int) -> None:
        self._used += size
        self._free -= size

    def _shares(self, size: int) -> tuple[float, float]:
        return 1 - (self._used + size) / self._bound_bytes, (self._free - size) / self._disk_scale


def _files(folder: Path | str) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            else:
                with contextlib.suppress(OSError):
                    yield entry.path, entry.stat(follow_symlinks=False)
