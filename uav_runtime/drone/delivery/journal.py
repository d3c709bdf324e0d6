"""Holds each find from before its client is answered until the outbox has it on the card.

The files lie beside the task socket, which the installed service keeps in memory under /run, and are never synced. So
they outlast a killed daemon, though not a power cut, and a stalled card delays no task.
"""

import contextlib
import os
from pathlib import Path

import msgspec

from uav_runtime.drone.delivery.record_queue import FIND, OutboxRow
from uav_runtime.protocol.framing import FrameError, Head, Parser, new_body, pack

MAX_FILE_BYTES = 8_000_000


class _JournalHead(Head, tag=1):
    """The body is the record. The tag is the format's version."""

    run: str
    emulated: bool


def _packed(row: OutboxRow) -> bytes:
    return pack(_JournalHead(row.run, row.emulated), len(row.record)) + row.record


class JournalFile:
    """One file. It is only a safety net, so a failure to use it stops nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._size = 0

    def recover(self) -> list[OutboxRow]:
        rows: list[OutboxRow] = []
        parser = Parser(
            msgspec.msgpack.Decoder(_JournalHead),
            lambda _, size: new_body(size, MAX_FILE_BYTES),
            lambda head, body: rows.append(OutboxRow(FIND, head.run, head.emulated, bytes(body or b""))),
        )
        with contextlib.suppress(OSError, FrameError):
            parser.feed(memoryview(os.pread(self._open(0), 2 * MAX_FILE_BYTES, 0)))
        self._size = sum(len(_packed(row)) for row in rows)  # a torn end is written over
        return rows

    def append(self, row: OutboxRow) -> None:
        if self._size < MAX_FILE_BYTES:
            data = _packed(row)
            with contextlib.suppress(OSError):
                if os.pwrite(self._open(os.O_CREAT), data, self._size) == len(data):
                    self._size += len(data)

    def clear(self) -> None:
        if self._size and self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, 0)
                self._size = 0

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            if not self._size:
                with contextlib.suppress(OSError):
                    self._path.unlink()

    def _open(self, flags: int) -> int:
        if self._descriptor is None:
            descriptor = os.open(self._path, flags | os.O_RDWR | os.O_NOFOLLOW, 0o600)
            if os.fstat(descriptor).st_uid != os.geteuid():  # the socket may be in a shared folder
                os.close(descriptor)
                raise PermissionError
            self._descriptor = descriptor
        return self._descriptor


class Journal:
    """Two files take turns, so that one can be cleared while finds go on arriving."""

    def __init__(self, socket_path: Path) -> None:
        self.files = [JournalFile(socket_path.with_name(f".{socket_path.name}.finds-{number}")) for number in (0, 1)]

    def recover(self) -> list[OutboxRow]:
        return [row for file in self.files for row in file.recover()]

    def append(self, row: OutboxRow) -> None:
        self.files[0].append(row)

    def turn(self) -> JournalFile:
        """Starts on the other file, and returns the one that was in use."""
        self.files.reverse()
        return self.files[1]
