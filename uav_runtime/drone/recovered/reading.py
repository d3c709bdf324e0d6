"""Finds what a recovered card holds that the edge may lack: unsent records, and pictures that were still waiting."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.backlog.card import row_of_stray
from uav_runtime.drone.backlog.copies import copy_path, list_copies
from uav_runtime.drone.backlog.ledger import COPY, Row, row_of, saved_rows
from uav_runtime.drone.capture.files import read_version
from uav_runtime.drone.capture.placing import place_by_file
from uav_runtime.drone.delivery.outbox_file import FORMAT, OUTBOX_FILE
from uav_runtime.drone.sources.folder.scanner import Scanner
from uav_runtime.flightlog.files import LOG_FOLDER, numbered_files, read_header
from uav_runtime.flightlog.records import Header, Sample, TaskRecord
from uav_runtime.system.tomlfile import convert, read_toml

_CONFIGS = ("../config.toml", "../../../etc/uav-runtime/config.toml")  # from the state folder: its own, or a service's
_RECORD = msgspec.msgpack.Decoder(TaskRecord | Sample)


class WaitingFile(NamedTuple):
    path: Path
    name: str
    row: Row  # It has its workload.


def state_folders(paths: Iterable[Path]) -> list[Path]:
    return sorted({file.parent.resolve() for path in paths if path.is_dir() for file in path.rglob(OUTBOX_FILE)})


def log_headers(state_dir: Path) -> list[Header]:
    """Oldest first."""
    headers = []
    for file in numbered_files(state_dir / LOG_FOLDER).values():
        with contextlib.suppress(UserError):  # Importing the logs reports it.
            headers.append(read_header(file))
    return list(filter(None, headers))


class RecoveredCard:
    """Its methods raise OSError or `UserError`."""

    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self.runs = {header.run: header for header in log_headers(state_dir)}  # oldest first
        self.unsent: dict[tuple[str, bool], list[bytes]] = {}  # by run, and whether that was emulated
        self.absent = 0  # waiting pictures whose files are not there
        self._rows = dict(saved_rows(self._read_outbox()))

    def records(self, run: str, emulated: bool) -> Iterator[TaskRecord | Sample]:
        for packed in self.unsent[run, emulated]:
            with contextlib.suppress(*MALFORMED):
                yield _RECORD.decode(packed)

    def waiting(self, photos: Path | None) -> list[WaitingFile]:
        """In the order of their taking. `photos` is the watched folder, if it is not where the card's config says."""
        found = [*self._copies(), *self._watched(photos)]
        present = {each.row.digest for each in found}
        self.absent = sum(not (row.done or row.missed or row.digest in present) for row in self._rows.values())
        return sorted(found, key=lambda each: each.row.time_s)

    def _copies(self) -> Iterator[WaitingFile]:
        for name in list_copies(self.state_dir):
            if (row := self._rows.get(name) or row_of_stray(self.state_dir, name)) and not row.done:
                yield WaitingFile(copy_path(self.state_dir, name), name, row)

    def _watched(self, photos: Path | None) -> Iterator[WaitingFile]:
        config = self._config()
        watch = config.watch
        if not (photos := photos or self._watched_folder(config)):
            return
        by_digest = {row.digest: row for name, row in self._rows.items() if not name.startswith(COPY)}
        for name, stamp in Scanner(photos).look([]).items():
            row = self._rows.get(name)
            # It came after the daemon stopped, or has been renamed or copied since.
            if (not row or row.stamp != stamp) and (version := read_version(photos / name, even_unfinished=True)):
                row = row if row and row.digest == version.digest else by_digest.get(version.digest)
                row = row or row_of(version, place_by_file(version.tags, version.stamp[1] / 1e9, config.camera))
            if row and not row.done:
                yield WaitingFile(photos / name, name, replace(row, workload=watch.workload if watch else "anomaly"))

    def _watched_folder(self, config: DroneConfig) -> Path | None:
        """The card may be mounted anywhere, but the way from its state folder is the same."""
        if config.watch is None:
            return None
        folder = Path(config.watch.folder)
        if folder.is_absolute() == Path(config.state_dir).is_absolute():
            folder = Path(os.path.normpath(self.state_dir / os.path.relpath(folder, config.state_dir)))
            return folder if folder.is_dir() else None
        # This computer may have a folder of that name too, so it must hold a picture that the ledger knows.
        stamp = Scanner(folder).stamp
        return folder if any(stamp(name) == row.stamp for name, row in self._rows.items()) else None

    def _config(self) -> DroneConfig:
        """Only what describes the pictures, with its paths as they are written."""
        for path in (Path(os.path.normpath(self.state_dir / each)) for each in _CONFIGS):
            if path.is_file():
                table = {
                    key: value for key, value in read_toml(path).items() if key in ("state_dir", "watch", "camera")
                }
                return convert(table, DroneConfig, path)
        return DroneConfig()

    def _read_outbox(self) -> dict[bytes, bytes]:
        """From a copy, since opening it would apply the log that a power cut left beside it."""
        path = self.state_dir / OUTBOX_FILE
        with tempfile.TemporaryDirectory() as folder:
            for suffix in ("", "-wal"):
                with contextlib.suppress(FileNotFoundError):
                    shutil.copyfile(f"{path}{suffix}", Path(folder, OUTBOX_FILE + suffix))
            try:
                with contextlib.closing(sqlite3.connect(Path(folder, OUTBOX_FILE))) as sql:
                    if not (version := sql.execute("PRAGMA user_version").fetchone()[0]):
                        return {}
                    if version != FORMAT:
                        raise UserError(f"{path} has format {version}, and this release reads {FORMAT}")
                    for run, emulated, record in sql.execute("SELECT run, emulated, record FROM outbox ORDER BY id"):
                        self.unsent.setdefault((run, bool(emulated)), []).append(record)
                    return dict(sql.execute("SELECT name, entry FROM pictures"))
            except sqlite3.Error as error:
                raise UserError(f"cannot read {path}: {error}") from error
