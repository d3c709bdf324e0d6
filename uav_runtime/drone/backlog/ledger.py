"""What is known of each picture on the card. It is kept in the outbox's file, and saved with their results."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec
from msgspec.structs import replace

from uav_runtime.common.errors import MALFORMED
from uav_runtime.common.result import Position
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.files import Stamp, Version
from uav_runtime.drone.capture.placing import Place
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.ground.view import View
from uav_runtime.system.picture_files import shown_name

COPY = "/"  # The name of a copy of ours begins with this, as that of no watched file does.
NAMES_KEPT = 8  # Of the files just like a new one, only the latest few are checked for being the same file.
_COUNTS = b"/"  # the key for the totals; no file has this name

Source = Literal["folder", "stream", "client"]


class Row(msgspec.Struct, array_like=True):
    """A picture's place is settled soon after it comes, while the track still covers it. Fields are only appended."""

    stamp: Stamp
    digest: bytes  # of the whole file
    time_s: float
    position: Position | None
    done: bool = False
    picture_id: str | None = None
    missed: bool = False  # Its file went before it was examined, and that is recorded. It may yet come back.
    view: View | None = None
    size: tuple[int, int] | None = None  # upright
    spare: bool = False  # Its ground has had its first look, or another picture gives that.
    found: bool = False
    source: Source = "folder"
    workload: str | None = None  # None: the watched folder's
    shown_as: str | None = None  # what records call a copy of ours

    def origin(self, name: str) -> Origin:
        return Origin(self.shown_as or shown_name(name), self.time_s, self.position, self.picture_id, view=self.view)


def row_of(version: Version, place: Place) -> Row:
    row = Row(version.stamp, version.digest, place.time_s, place.position, picture_id=version.picture_id)
    row.view, row.size = place.view, version.tags.view.upright_size
    return row


class Entry:
    """A row in memory. Thousands may wait, so what is seldom needed stays packed."""

    __slots__ = ("_packed", "digest", "done", "found", "missed", "name", "source", "spare", "stamp")

    def __init__(self, name: str, row: Row) -> None:
        self.name, self.stamp, self.digest, self.source = name, row.stamp, row.digest, row.source
        self.done, self.missed, self.spare, self.found = row.done, row.missed, row.spare, row.found
        self._packed = msgspec.msgpack.encode(replace(row, stamp=(0, 0), digest=b""))

    @property
    def is_copy(self) -> bool:
        return self.name.startswith(COPY)

    def row(self) -> Row:
        row = _decode(self._packed)
        row.stamp, row.digest = self.stamp, self.digest
        row.done, row.missed, row.spare, row.found = self.done, self.missed, self.spare, self.found
        return row


class Counts(msgspec.Struct, array_like=True):
    """Of watched pictures."""

    done: int = 0
    failed: int = 0  # of those that are done
    missed: int = 0  # overwritten or removed before they were examined


_decode = msgspec.msgpack.Decoder(Row).decode


def saved_rows(saved: Mapping[bytes, bytes]) -> Iterator[tuple[str, Row]]:
    """A damaged row is passed over, so its picture is examined again."""
    for name, packed in saved.items():
        with contextlib.suppress(*MALFORMED):
            if name != _COUNTS:
                yield os.fsdecode(name), _decode(packed)


class Ledger:
    def __init__(self, outbox: Outbox) -> None:
        self.watched: dict[str, Entry] = {}  # by the file's name
        self.counts = Counts()
        self._outbox = outbox
        self._names: dict[bytes, tuple[str, ...]] = {}  # by digest

    async def recall(self) -> dict[str, Entry]:
        """Returns the entries of our copies, which it does not hold."""
        saved, copies = await self._outbox.pictures(), {}
        with contextlib.suppress(*MALFORMED):
            self.counts = msgspec.msgpack.decode(saved.get(_COUNTS, b""), type=Counts)
        for name, row in saved_rows(saved):
            if (entry := Entry(name, row)).is_copy:
                copies[name] = entry
            else:
                self._hold(entry)
        return copies

    def names_of(self, digest: bytes, stamp: Stamp) -> list[str]:
        """The names under which a file just like this one has been seen."""
        return [name for name in self._names.get(digest, ()) if self.watched[name].stamp == stamp]

    def holds(self, entry: Entry) -> bool:
        """False once another picture has taken its file."""
        return entry.is_copy or self.watched.get(entry.name) is entry

    def put(self, entry: Entry) -> None:
        """A watched file's entry takes the place of any other of that name."""
        self._drop(entry.name)
        self._hold(entry)
        self.save(entry)

    def remove(self, name: str) -> None:
        self._drop(name)
        self._outbox.note_picture(os.fsencode(name), None)

    def save(self, entry: Entry) -> None:
        if self.holds(entry):
            self._outbox.note_picture(os.fsencode(entry.name), msgspec.msgpack.encode(entry.row()))

    def save_counts(self) -> None:
        self._outbox.note_picture(_COUNTS, msgspec.msgpack.encode(self.counts))

    def _hold(self, entry: Entry) -> None:
        self.watched[entry.name] = entry
        self._names[entry.digest] = (*self._names.get(entry.digest, ())[1 - NAMES_KEPT :], entry.name)

    def _drop(self, name: str) -> None:
        entry = self.watched.pop(name, None)
        if entry and (others := tuple(each for each in self._names.pop(entry.digest, ()) if each != name)):
            self._names[entry.digest] = others
