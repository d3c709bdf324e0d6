"""Which watched pictures have been examined. It is kept in the outbox's file, and saved with their results."""

import contextlib
import os

import msgspec

from uav_runtime.common.errors import MALFORMED
from uav_runtime.common.result import Position
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.sources.folder.scanner import Stamp
from uav_runtime.ground.view import View

_COUNTS = b"/"  # the key for the totals; no file has this name


class Entry(msgspec.Struct, array_like=True):
    """A picture's place is settled soon after it comes, while the track still covers it. Fields are only appended."""

    stamp: Stamp
    digest: bytes  # of the whole file
    time_s: float
    position: Position | None
    done: bool = False
    picture_id: str | None = None
    missed: bool = False  # Its file went before it was examined, and that is recorded. It may yet come back.
    view: View | None = None


class Counts(msgspec.Struct, array_like=True):
    done: int = 0
    failed: int = 0  # of those that are done
    missed: int = 0  # overwritten or removed before they were examined


class Ledger:
    def __init__(self, outbox: Outbox) -> None:
        self.entries: dict[str, Entry] = {}  # by the file's name
        self.counts = Counts()
        self._outbox = outbox
        self._names: dict[tuple[bytes, Stamp], list[str]] = {}

    async def recall(self) -> None:
        decode = msgspec.msgpack.Decoder(Entry).decode
        for name, saved in (await self._outbox.pictures()).items():
            with contextlib.suppress(*MALFORMED):  # Its picture is examined again.
                if name == _COUNTS:
                    self.counts = msgspec.msgpack.decode(saved, type=Counts)
                else:
                    self._hold(os.fsdecode(name), decode(saved))

    def names_of(self, digest: bytes, stamp: Stamp) -> list[str]:
        """The names under which a file just like this one has been seen."""
        return self._names.get((digest, stamp), [])

    def put(self, name: str, entry: Entry) -> None:
        self._drop(name)
        self._hold(name, entry)
        self.save(name)

    def restamp(self, name: str, stamp: Stamp) -> None:
        entry = self.entries[name]
        self._drop(name)
        entry.stamp = stamp
        self.put(name, entry)

    def remove(self, name: str) -> None:
        self._drop(name)
        self._outbox.note_picture(os.fsencode(name), None)

    def save(self, name: str) -> None:
        """Saves the entry of that name, and the totals."""
        if entry := self.entries.get(name):
            self._outbox.note_picture(os.fsencode(name), msgspec.msgpack.encode(entry))
        self._outbox.note_picture(_COUNTS, msgspec.msgpack.encode(self.counts))

    def _hold(self, name: str, entry: Entry) -> None:
        self.entries[name] = entry
        self._names.setdefault((entry.digest, entry.stamp), []).append(name)

    def _drop(self, name: str) -> None:
        if entry := self.entries.pop(name, None):
            names = self._names[entry.digest, entry.stamp]
            names.remove(name)
            if not names:
                del self._names[entry.digest, entry.stamp]
