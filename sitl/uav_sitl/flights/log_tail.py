"""Reads a running daemon's flight log as it grows, since nobody is told how a picture of the backlog ends."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from uav_runtime.flightlog.files import LOG_FOLDER, numbered_files
from uav_runtime.flightlog.records import AnyRecord, TaskRecord

_DECODER = msgspec.json.Decoder(AnyRecord)


class LogTail:
    def __init__(self, drone_folder: Path) -> None:
        self._folder = drone_folder / "state" / LOG_FOLDER
        self._number, self._read_bytes = 0, 0

    def new_tasks(self) -> Iterator[TaskRecord]:
        """Those that have been written since the last call."""
        for number, path in numbered_files(self._folder).items():
            if number > self._number:
                self._number, self._read_bytes = number, 0
            if number == self._number:
                with path.open("rb") as file:
                    file.seek(self._read_bytes)
                    lines = [line for line in file if line.endswith(b"\n")]
                self._read_bytes += sum(map(len, lines))
                yield from (record for record in map(_DECODER.decode, lines) if isinstance(record, TaskRecord))
