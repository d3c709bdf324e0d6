"""Finds the picture files below a folder cheaply, however many there are. Blocking."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Collection, Set
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from uav_runtime.drone.capture.files import Stamp, stamp_of

DECODED_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".dib", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
}
# Cameras write these too, often beside a JPEG. Alone, such a file is given to the workload, which may refuse it.
RAW_SUFFIXES = {
    *(".dng", ".arw", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".orf", ".raf", ".rw2", ".pef", ".srw", ".gpr", ".raw"),
    *(".iiq", ".3fr", ".heic", ".heif", ".hif", ".avif", ".jxl", ".jp2", ".gif"),
}
FULL_SCAN_SHARE = 0.002  # of the time; where the kernel gives no notices, only this sees a file overwritten in place
FULL_SCAN_S = 5.0  # at the most often
COARSE_CLOCK_NS = 3 * 10**9  # FAT keeps times to two seconds


def split_suffix(name: str) -> tuple[str, str]:
    """Both in lower case."""
    stem, dot, suffix = name.lower().rpartition(".")
    return stem, dot + suffix


def is_raw(name: str) -> bool:
    return split_suffix(name)[1] in RAW_SUFFIXES


class _Listing(NamedTuple):
    """One folder. Names are below the root, and those of folders end in a slash."""

    modified_ns: int = -1
    pictures: Set[str] = frozenset()  # the keys of a dict, which take under half the memory of a set
    others: tuple[str, ...] = ()  # files that are no kind of picture
    folders: tuple[str, ...] = ()
    linked_folders: tuple[str, ...] = ()


class Scanner:
    def __init__(self, root: Path, listing: Callable[[str], None] = lambda folder: None) -> None:
        """`listing` is told of each folder just before it is read."""
        self.root = root
        self.unreadable: tuple[Path, OSError] | None = None  # a subfolder, at the last look
        self.passed_over = 0  # files that are no kind of picture
        self.first_passed_over: str | None = None
        self._listing = listing
        self._folders: dict[str, _Listing] = {}
        self._full_at = 0.0

    def look(
        self, unsettled: Collection[str], is_known: Callable[[str, Stamp], bool] = lambda name, stamp: False
    ) -> dict[str, Stamp | None]:
        """The files that may have changed, by name below the root; None for one that has gone.

        Raises OSError if the root cannot be read.
        """
        began_at, began_cpu_s = time.monotonic(), time.thread_time()
        full = began_at >= self._full_at
        before = self._folders
        try:
            self._folders = now = self._walk(full)
        except OSError:
            self._folders, self._full_at = {}, 0.0
            raise
        names = list(unsettled)
        for folder in before.keys() | now.keys():
            old, new = before.get(folder, _Listing()), now.get(folder, _Listing())
            if new is not old:
                names += chain(new.pictures if full else new.pictures - old.pictures, old.pictures - new.pictures)
        self.passed_over = sum(len(listing.others) for listing in now.values())
        self.first_passed_over = next((listing.others[0] for listing in now.values() if listing.others), None)
        found = ((name, self.stamp(name)) for name in sorted(names))
        stamps = {name: stamp for name, stamp in found if name in unsettled or not (stamp and is_known(name, stamp))}
        if full:
            self._full_at = began_at + max(FULL_SCAN_S, (time.thread_time() - began_cpu_s) / FULL_SCAN_SHARE)
        return stamps

    def stamp(self, name: str) -> Stamp | None:
        try:
            return stamp_of(os.stat(f"{self.root}/{name}"))  # noqa: PTH116 (a Path for each of many files is slow)
        except OSError:
            return None

    def lists(self, name: str) -> bool:
        """Whether it was a picture at the last look. A raw file that has a JPEG beside it is not."""
        return name in self._folders.get(name[: name.rfind("/") + 1], _Listing()).pictures

    def _walk(self, full: bool) -> dict[str, _Listing]:
        """Links are followed last, and no folder is entered twice, so a link can neither loop nor double a picture."""
        found: dict[str, _Listing] = {}
        entered: set[tuple[int, int]] = set()
        waiting, unreadable = deque([""]), None
        while waiting:
            folder = waiting.popleft()
            try:
                status = (self.root / folder).stat()
                if (status.st_dev, status.st_ino) in entered and status.st_ino:
                    continue
                entered.add((status.st_dev, status.st_ino))
                found[folder] = listing = self._list(folder, status.st_mtime_ns, full)
            except OSError as error:
                if not folder:
                    raise
                if not (isinstance(error, FileNotFoundError) or folder.endswith("lost+found/")):  # Only root reads it.
                    unreadable = self.root / folder, error
                continue
            waiting.extendleft(listing.folders)
            waiting.extend(listing.linked_folders)
        self.unreadable = unreadable
        return found

    def _list(self, folder: str, modified_ns: int, full: bool) -> _Listing:
        known = self._folders.get(folder, _Listing())
        if modified_ns == known.modified_ns and not full and abs(time.time_ns() - modified_ns) > COARSE_CLOCK_NS:
            return known
        self._listing(folder)
        pictures, raws, others = set(), [], []
        folders: dict[bool, list[str]] = {False: [], True: []}  # by whether it is a link
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                if entry.name.startswith("."):  # hidden files are unfinished copies, or another system's metadata
                    continue
                name, suffix = folder + entry.name, split_suffix(entry.name)[1]
                if entry.is_dir():
                    folders[entry.is_symlink()].append(name + "/")
                elif suffix in DECODED_SUFFIXES and entry.is_file():
                    pictures.add(sys.intern(name))  # The ledger shares it.
                elif suffix in RAW_SUFFIXES and entry.is_file():
                    raws.append(name)
                else:
                    others.append(name)
        stems = {split_suffix(name)[0] for name in pictures} if raws else set()
        pictures.update(name for name in raws if split_suffix(name)[0] not in stems)
        return _Listing(
            modified_ns, dict.fromkeys(pictures).keys(), tuple(others), tuple(folders[False]), tuple(folders[True])
        )
