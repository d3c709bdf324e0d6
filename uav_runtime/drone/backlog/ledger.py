"""What is known of each picture on the card. It is kept in the outbox's file, and saved with their results."""

import asyncio
import contextlib
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import msgspec

from uav_runtime.common.errors import MALFORMED
from uav_runtime.common.result import Position
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.files import Stamp, Version
from uav_runtime.drone.capture.placing import Place
from uav_runtime.drone.capture.run_start import RunStart
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.flightlog.records import Taken
from uav_runtime.ground.view import View
from uav_runtime.system.picture_files import shown_name

COPIES_FOLDER = "pictures"  # in the state folder
COPY = "/"  # The name of a copy of ours begins with this, as that of no watched file does.
NAMES_KEPT = 8  # Of the files just like a new one, only the latest few are checked for being the same file.
_FILE = struct.Struct("<qqI12s")  # a stamp, with its time in seconds and nanoseconds, and a digest
_COUNTS = b"/"  # the key for the totals; no file has this name
READ_AT_ONCE = 200  # rows. The memory that a larger read took would stay with the daemon.
READ_TRIES, READ_PAUSE_S = 4, 0.5  # for a card that fails for a moment
NEVER_AGAIN = 2**31  # the round of a file whose picture another entry stands for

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
    shown_as: str | None = None  # the name of the file that a copy of ours was made from
    taken: Taken | None = None
    round: int = 0  # `Counts.round` when it was last examined

    def origin(self, name: str) -> Origin:
        shown = self.shown_as or shown_name(COPIES_FOLDER + name if name.startswith(COPY) else name)
        return Origin(shown, self.time_s, self.position, self.picture_id, view=self.view, taken=self.taken)


def row_of(version: Version, place: Place, clock: RunStart | None = None) -> Row:
    row = Row(version.stamp, version.digest, place.time_s, place.position, picture_id=version.picture_id)
    row.view, row.size = place.view, version.tags.view.upright_size
    row.taken = clock.taken(place.time_s, version.arrived_s) if clock else None
    return row


class Entry(msgspec.Struct, eq=False, gc=False):
    """A row in memory. Thousands may wait, so what never changes stays packed, or is left in the file until needed."""

    name: str
    file: bytes  # `_FILE`
    packed: bytes | None  # the row. None while it is shelved: `Ledger.load` brings it back
    source: Source
    done: bool
    missed: bool
    spare: bool
    found: bool
    round: int

    @classmethod
    def of(cls, name: str, row: Row) -> Self:
        file, packed = _pack_file(row.stamp, row.digest), msgspec.msgpack.encode(row)
        return cls(name, file, packed, row.source, row.done, row.missed, row.spare, row.found, row.round)

    @property
    def is_copy(self) -> bool:
        return self.name.startswith(COPY)

    @property
    def stamp(self) -> Stamp:
        size, modified_s, modified_ns, _ = _FILE.unpack(self.file)
        return size, modified_s * 10**9 + modified_ns

    @property
    def digest(self) -> bytes:
        return bytes(_FILE.unpack(self.file)[-1])

    def row(self) -> Row:
        assert self.packed, "it is shelved"
        row = _decode(self.packed)
        row.stamp, row.digest = self.stamp, self.digest
        row.done, row.missed, row.spare, row.found = self.done, self.missed, self.spare, self.found
        row.round = self.round
        return row


def _pack_file(stamp: Stamp, digest: bytes) -> bytes:
    return _FILE.pack(stamp[0], *divmod(stamp[1], 10**9), digest)


class Counts(msgspec.Struct, array_like=True):
    """Of watched pictures, and of the orders to examine pictures again."""

    done: int = 0
    failed: int = 0  # of those that are done
    missed: int = 0  # overwritten or removed before they were examined
    round: int = 0  # Each order begins a new one.
    asked: dict[str, int] = {}  # by workload: its pictures that were examined before this round are owed again
    orders: dict[int, int] = {}  # how many pictures each of the latest was for, by its id


_decode = msgspec.msgpack.Decoder(Row).decode


def saved_rows(saved: dict[bytes, bytes]) -> Iterator[tuple[str, Row]]:
    """It empties `saved` as it goes, to save memory. A damaged row is passed over, so its picture is examined again."""
    for name in list(saved):
        packed = saved.pop(name)
        with contextlib.suppress(*MALFORMED):
            if name != _COUNTS:
                yield os.fsdecode(name), _decode(packed)


class Ledger:
    def __init__(self, outbox: Outbox) -> None:
        self.watched: dict[str, Entry] = {}  # by the file's name
        self.counts = Counts()
        self._outbox = outbox
        self._names: dict[bytes, str | tuple[str, ...]] = {}  # by `Entry.file`. Most have one name.

    async def recall(self) -> dict[str, Entry]:
        """At the start. Returns the entries of our copies, which it does not hold. All are shelved."""
        copies, last = {}, b""
        with contextlib.suppress(*MALFORMED):
            saved = await self._outbox.pictures_named(_COUNTS)
            self.counts = msgspec.msgpack.decode(saved.get(_COUNTS, b""), type=Counts)
        while saved := await self._outbox.pictures_after(last, READ_AT_ONCE):
            if max(saved) <= last:
                break
            last = max(saved)
            for name, row in saved_rows(saved):
                entry = Entry.of(name, row)
                entry.packed = None
                if entry.is_copy:
                    copies[name] = entry
                else:
                    self._hold(entry)
        return copies

    async def load(self, entries: Sequence[Entry]) -> None:
        """Brings back the rows of those that are shelved, of which there may be `READ_AT_ONCE`."""
        tries = 0
        while shelved := {entry: os.fsencode(entry.name) for entry in entries if not entry.packed}:
            saved = await self._outbox.pictures_named(*shelved.values())
            if lacking := [name for name in shelved.values() if name not in saved]:
                saved |= await self._outbox.salvage_pictures(lacking)
            rows = dict(saved_rows({name: saved[name] for name in shelved.values() if name in saved}))
            tries += 1
            for entry, name in shelved.items():
                if entry.packed or name != os.fsencode(entry.name):
                    continue
                if (row := rows.get(entry.name)) and row.digest == entry.digest:
                    entry.packed = msgspec.msgpack.encode(row)
                elif tries >= READ_TRIES:  # Its row is lost. The picture is still examined, but with no place.
                    row = Row(entry.stamp, entry.digest, entry.stamp[1] / 1e9, None, source=entry.source)
                    entry.packed = msgspec.msgpack.encode(row)
            if not all(entry.packed for entry in shelved):
                await asyncio.sleep(READ_PAUSE_S)

    async def copies(self) -> list[Entry]:
        """Each is a new object, and is shelved."""
        saved = saved_rows(await self._outbox.pictures_beginning(os.fsencode(COPY)))
        entries = (Entry.of(name, row) for name, row in saved if name.startswith(COPY))
        return [msgspec.structs.replace(entry, packed=None) for entry in entries]

    async def with_id(self, picture_id: str) -> list[Entry]:
        saved = saved_rows(await self._outbox.pictures_holding(picture_id.encode(), most=100))
        return [Entry.of(name, row) for name, row in saved if row.picture_id == picture_id]

    async def unsaved(self) -> str | None:
        """Waits until all that is known is on the card, or says why it cannot be."""
        self.save_counts()
        return await self._outbox.unsaved()

    def names_of(self, digest: bytes, stamp: Stamp) -> tuple[str, ...]:
        """The names under which a file just like this one has been seen."""
        return self._alike(_pack_file(stamp, digest))

    def restamp(self, entry: Entry, stamp: Stamp) -> None:
        """For a watched file that was touched. It is yet to be saved."""
        self._drop(entry.name)
        entry.file = _pack_file(stamp, entry.digest)
        self._hold(entry)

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

    def _alike(self, file: bytes) -> tuple[str, ...]:
        names = self._names.get(file, ())
        return (names,) if isinstance(names, str) else names

    def _index(self, file: bytes, names: tuple[str, ...]) -> None:
        if names:
            self._names[file] = names[-NAMES_KEPT:] if len(names) > 1 else names[0]
        else:
            self._names.pop(file, None)

    def _hold(self, entry: Entry) -> None:
        entry.name = sys.intern(entry.name)
        self.watched[entry.name] = entry
        self._index(entry.file, (*self._alike(entry.file), entry.name))

    def _drop(self, name: str) -> None:
        if entry := self.watched.pop(name, None):
            self._index(entry.file, tuple(each for each in self._alike(entry.file) if each != name))
