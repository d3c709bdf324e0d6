"""Hears from inotify that a file has been written. Without that, a picture could be overwritten between two looks."""

import asyncio
import contextlib
from collections import Counter
from pathlib import Path

from inotify_simple import INotify, flags

from uav_runtime.drone.sources.folder.scanner import DECODED_SUFFIXES, split_suffix

WRITTEN = flags.CLOSE_WRITE | flags.MOVED_TO


class Notices:
    """A network file system gives none, nor does a kernel that has run out of watches. The looks still find files."""

    def __init__(self, root: Path) -> None:
        self.writes: Counter[str] = Counter()  # by name below the root; the reader takes off those it has dealt with
        self.came = asyncio.Event()
        self._root = root
        self._folders: dict[int, str] = {}  # by the kernel's number for the watch
        self._kernel: INotify | None = None
        with contextlib.suppress(OSError):
            self._kernel = INotify(nonblocking=True)
            asyncio.get_running_loop().add_reader(self._kernel.fileno(), self._read)

    def follow(self, folder: str) -> None:
        """Any thread may call this. Asking again is harmless, and keeps up with a folder that was renamed."""
        if kernel := self._kernel:
            with contextlib.suppress(OSError, ValueError):
                # The kernel merges equal notices that follow each other, so those of opening keep the writes apart.
                self._folders[kernel.add_watch(self._root / folder, WRITTEN | flags.OPEN)] = folder

    def close(self) -> None:
        if kernel := self._kernel:
            self._kernel = None
            asyncio.get_running_loop().remove_reader(kernel.fileno())
            kernel.close()

    def _read(self) -> None:
        assert self._kernel
        for event in self._kernel.read(timeout=0):
            if event.mask & flags.IGNORED:
                self._folders.pop(event.wd, None)
            elif (
                event.mask & WRITTEN
                and event.wd in self._folders
                and not event.mask & flags.ISDIR
                and not event.name.startswith(".")
                and split_suffix(event.name)[1] in DECODED_SUFFIXES
            ):
                self.writes[self._folders[event.wd] + event.name] += 1
                self.came.set()
