"""Notices when the files of an open results store are deleted, moved or written over."""

import contextlib
import math
import os
import sqlite3
import time
from pathlib import Path

CHECKPOINT_S = 10.0  # Another program's commit may reach the file itself this much later.


class StoreFiles:
    def __init__(self, path: Path, sql: sqlite3.Connection) -> None:
        self._paths = [path, Path(f"{path}-wal"), Path(f"{path}-shm")]
        self._sql = sql
        self._data_version = self._others_commits()  # This first read makes SQLite create the other two files.
        self._committed_at = -math.inf  # when another program was last seen to have
        self._inodes = [_inode(each) for each in self._paths]
        self.note_own_writes()

    def in_place(self, main_only: bool = False) -> bool:
        """Whether the paths still lead to the files that were opened."""
        now = [_inode(each) for each in self._paths]
        return now[0] is not None and now[0] == self._inodes[0] and (main_only or now == self._inodes)

    def unlink_helpers(self) -> None:
        """Another process may still have the log and its index open, and must not share them with the next file."""
        for path, inode in zip(self._paths[1:], self._inodes[1:], strict=True):
            if inode and _inode(path) == inode:
                with contextlib.suppress(FileNotFoundError):
                    path.unlink()

    def note_own_writes(self) -> None:
        self._written = self._last_written()

    def overwritten(self) -> bool:
        """Whether it has changed though no other program has committed to it, as when a file is copied over it."""
        changed, version = self._last_written() != self._written, self._others_commits()
        if version != self._data_version:
            self._data_version, self._committed_at = version, time.monotonic()
        return changed and time.monotonic() - self._committed_at > CHECKPOINT_S

    def _last_written(self) -> tuple[int, int] | None:
        found = _stat(self._paths[0])
        return (found.st_size, found.st_mtime_ns) if found else None

    def _others_commits(self) -> int:
        return int(self._sql.execute("PRAGMA data_version").fetchone()[0])


def _inode(path: Path) -> tuple[int, int] | None:
    found = _stat(path)
    return (found.st_dev, found.st_ino) if found else None


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
