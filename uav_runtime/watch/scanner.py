"""Finds the picture files below a folder cheaply, however many there are. Blocking."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from uav_runtime.watch.picture import SUFFIXES

FULL_SCAN_SHARE = 0.002  # of the time; a full scan alone sees a file that was overwritten in place
FULL_SCAN_S = 5.0  # at the most often
COARSE_CLOCK_NS = 3 * 10**9  # FAT keeps times to two seconds

Stamp = tuple[int, int]  # size, and modification time in nanoseconds


class Scanner:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.unreadable: tuple[Path, OSError] | None = None  # a subfolder, at the last look
        self._folders: dict[str, tuple[int, set[str], list[str]]] = {}  # modification time, pictures, subfolders
        self._full_at = 0.0

    def look(self, unsettled: Collection[str]) -> dict[str, Stamp | None]:
        """The files that may have changed, by name below the root; None for one that has gone.

        Raises OSError if the root cannot be read.
        """
        began_at, began_cpu_s = time.monotonic(), time.thread_time()
        full = began_at >= self._full_at
        names = set(unsettled)
        before, self._folders = self._folders, {}
        waiting, self.unreadable = [""], None
        try:
            while waiting:
                folder = waiting.pop()
                known = before.pop(folder, (-1, set(), []))
                try:
                    self._folders[folder] = found = self._list(folder, known, full)
                except OSError as error:
                    if not folder:
                        raise
                    if not (isinstance(error, FileNotFoundError) or folder.endswith("lost+found/")):  # that is root's
                        self.unreadable = self.root / folder, error
                    found = (-1, set(), [])
                if found is not known:
                    names |= found[1] | known[1] if full else found[1] ^ known[1]
                waiting += found[2]
        except OSError:
            self._full_at = 0.0
            raise
        names.update(*(pictures for _, pictures, _ in before.values()))
        stamps = {name: self.stamp(name) for name in sorted(names)}
        if full:
            self._full_at = began_at + max(FULL_SCAN_S, (time.thread_time() - began_cpu_s) / FULL_SCAN_SHARE)
        return stamps

    def stamp(self, name: str) -> Stamp | None:
        try:
            found = os.stat(f"{self.root}/{name}")  # noqa: PTH116 (a Path for each of many files is slow)
        except OSError:
            return None
        return found.st_size, found.st_mtime_ns

    def _list(self, folder: str, known: tuple[int, set[str], list[str]], full: bool) -> tuple[int, set[str], list[str]]:
        changed_ns = (self.root / folder).stat().st_mtime_ns
        if changed_ns == known[0] and not full and abs(time.time_ns() - changed_ns) > COARSE_CLOCK_NS:
            return known
        pictures, folders = set(), []
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                if entry.name.startswith("."):  # hidden files are unfinished copies, or another system's metadata
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                elif entry.name[entry.name.rfind(".") :].lower() in SUFFIXES and entry.is_file():
                    pictures.add(folder + entry.name)
        return changed_ns, pictures, folders
