"""Writes a flight log within a size bound, on its own thread: an SD card can stall for seconds."""

import contextlib
import os
import threading
from collections import deque
from pathlib import Path
from typing import BinaryIO

import msgspec

from uav_runtime.common.diagnosis import LOG_LOST, Diagnosis
from uav_runtime.flightlog.files import file_name, numbered_files
from uav_runtime.flightlog.records import AnyRecord, Header, TaskRecord
from uav_runtime.system.storage import disk_fault

SYNC_EVERY_S = 0.5  # A power cut loses no more than this, and the card is spared a write for each record.
MAX_FILE_BYTES = 8_000_000
MAX_WAITING_BYTES = 8_000_000  # Past this, records are counted as lost, so that a stalled card cannot fill the memory.
MAX_WAITING_WITH_OVERVIEWS_BYTES = 1_000_000  # Past this, the room is kept for the records themselves.

_encode = msgspec.json.Encoder().encode


class LogWriter:
    """The oldest file goes when the folder would pass `max_bytes`."""

    def __init__(self, folder: Path, header: Header, max_bytes: int) -> None:
        self.folder = folder
        self.fault: Diagnosis | None = None
        self.lost = 0  # how many records the disk could not take
        self._header = _encode(header) + b"\n"
        self._max_bytes = max_bytes
        self._file_bytes = min(MAX_FILE_BYTES, max_bytes // 8)  # so that dropping a file loses an eighth at most
        self._file: BinaryIO | None = None
        self._waiting: deque[bytes] = deque()
        self.queued_bytes = self.written_bytes = 0  # Each is changed by one thread only, so they need no lock.
        self._work = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="flight log", daemon=True)
        self._thread.start()

    def write(self, record: AnyRecord) -> None:
        waiting_bytes = self.queued_bytes - self.written_bytes
        if waiting_bytes > MAX_WAITING_BYTES:
            self.lost += 1
            return
        if waiting_bytes > MAX_WAITING_WITH_OVERVIEWS_BYTES and isinstance(record, TaskRecord):
            record = msgspec.structs.replace(record, overview=None)
        line = _encode(record) + b"\n"
        self.queued_bytes += len(line)
        self._waiting.append(line)
        if not self._work.is_set():
            self._work.set()

    def faults(self) -> list[Diagnosis | None]:
        message = f"{self.lost} records are missing from the flight log: the disk could not take them"
        return [self.fault, Diagnosis(LOG_LOST, "warn", message, "check the card") if self.lost else None]

    def close(self) -> None:
        self._closing.set()
        self._work.set()
        self._thread.join(5.0)

    def _run(self) -> None:
        while True:
            self._work.wait()
            self._work.clear()
            closing = self._closing.is_set()
            try:
                self._drain()
                self.fault = None
            except OSError as error:  # the lines stay queued for the next try
                self.fault = disk_fault(self.folder, error)
                self._close_file()
                self._work.set()
            if closing:
                self._close_file()
                return
            if self._closing.wait(SYNC_EVERY_S):
                self._work.set()

    def _drain(self) -> None:
        while self._waiting:
            if self._file is None or self._file.tell() + len(self._waiting[0]) > self._file_bytes:
                self._next_file()
            assert self._file
            lines: list[bytes] = []
            room = self._file_bytes - self._file.tell()
            for line in self._waiting.copy():
                room -= len(line)
                if room < 0 and lines:
                    break
                lines.append(line)
            data = b"".join(lines)
            start = self._file.tell()
            try:
                self._append(data)
            except OSError:
                self._file.truncate(start)  # so that no line is there twice after the next try
                raise
            for _ in lines:
                self._waiting.popleft()
            self.written_bytes += len(data)

    def _append(self, data: bytes) -> None:
        assert self._file
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
        os.fsync(self._file.fileno())

    def _next_file(self) -> None:
        self._close_file()
        self.folder.mkdir(parents=True, exist_ok=True)
        files = numbered_files(self.folder)
        sizes = {path: path.stat().st_size for path in files.values()}
        excess = sum(sizes.values()) + self._file_bytes - self._max_bytes
        for path, size in sizes.items():
            if excess > 0 or size <= len(self._header):  # a file with no record is left by a failed try
                path.unlink()
                excess -= size
        self._file = (self.folder / file_name(max(files, default=0) + 1)).open("xb", buffering=0)
        self._append(self._header)

    def _close_file(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = None
