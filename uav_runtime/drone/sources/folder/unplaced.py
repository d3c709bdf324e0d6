"""The watched pictures that have been read and have no place yet. Once placed, each goes to the backlog."""

import asyncio
import contextlib
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.ledger import NEVER_AGAIN, Entry, row_of
from uav_runtime.drone.capture.files import Stamp, Version
from uav_runtime.drone.capture.placing import CAMERA_QUIET_S, Clues, Placer, on_monotonic_clock

CLOCK_WAIT_S = 30.0  # the longest that a picture waits for others to show what its camera's clock says
HELD_BYTES = 24_000_000  # New pictures stay in memory up to this, so that overwriting their files loses nothing.
MOST_PICTURES = 500  # Past this, no more are read for now. So many are enough to check a camera's clock.
PLACING_S = 0.5  # After this long at a stretch, the watcher gets to read new files again.


class _Picture(NamedTuple):
    name: str
    version: Version
    clues: Clues
    read_at: float
    settled_at: float


class Unplaced:
    def __init__(self, folder: Path, placer: Placer, card: Card) -> None:
        self.trust_camera_clock = False
        self.pictures: deque[_Picture] = deque()  # in the order of their arrival
        self.newest: dict[str, _Picture] = {}  # of those, by name
        self._folder, self._ledger, self._placer, self._card = folder, card.ledger, placer, card
        self._held_bytes = 0

    @property
    def full(self) -> bool:
        return len(self.pictures) >= MOST_PICTURES

    def last_stamp(self, name: str) -> Stamp | None:
        """Of the file when it was last read."""
        last = self.newest[name].version if name in self.newest else self._ledger.watched.get(name)
        return last.stamp if last else None

    def add(self, name: str, version: Version, arrived_at: float | None, settled_at: float) -> bool:
        """Says whether the name has a new picture. `arrived_at` is None for a file that was there before the daemon."""
        newest, entry = self.newest.get(name), self._ledger.watched.get(name)
        if not newest and entry and entry.digest == version.digest:  # It was touched, or copied in again.
            self._ledger.restamp(entry, version.stamp)
            self._card.start(self._card.save_stamp(entry))
            self._card.add(entry)
            return False
        was_there, is_new = arrived_at is None, not (newest and version.continues(newest.version))
        if newest and not is_new:
            arrived_at = newest.clues.arrived_at
            self.pictures.remove(newest)
            self._held_bytes -= len(newest.version.data or b"")
        elif newest or entry:
            self._card.reused.add(name)
        if was_there or self._held_bytes + version.stamp[0] > HELD_BYTES:
            version.data = None
        written_at = on_monotonic_clock(version.stamp[1] / 1e9)
        clues = Clues(version.tags, arrived_at, None, written_at, self.trust_camera_clock, is_file=True)
        self._placer.arrived(clues)
        self.newest[name] = _Picture(name, version, clues, time.monotonic(), settled_at)
        self.pictures.append(self.newest[name])
        self._held_bytes += len(version.data or b"")
        return is_new

    async def place(self) -> None:
        """Places the oldest pictures, up to the first that should wait longer."""
        began_at = time.monotonic()
        while self.pictures and (now := time.monotonic()) - began_at < PLACING_S:
            oldest = self.pictures[0]
            out_of_time = now - oldest.read_at > CLOCK_WAIT_S or now - self.pictures[-1].read_at > CAMERA_QUIET_S
            if now < oldest.settled_at or not (out_of_time or self._placer.can_place(oldest.clues)):
                return
            name, version = oldest.name, oldest.version
            await asyncio.sleep(0)
            if overwritten := self._ledger.watched.get(name):  # Its place is wanted for the record of its miss.
                await self._ledger.load([overwritten])
            entry = await self._under_another_name(name, version)
            if entry is None:
                entry = Entry.of(name, row_of(version, self._placer.place(oldest.clues), self._card.clock))
            self.pictures.popleft()
            self._held_bytes -= len(version.data or b"")
            if self.newest[name] is oldest:
                del self.newest[name]
            overwritten, entry.name = self._ledger.watched.get(name), name
            self._ledger.put(entry)
            if overwritten:
                self._card.lose(overwritten)
            self._card.add(entry, oldest.clues.arrived_at, version.data)
            if entry.done and entry not in self._card.waiting:
                self._card.shelve(entry)

    async def _under_another_name(self, name: str, version: Version) -> Entry | None:
        """The picture's entry, if its file or folder was renamed, or is linked to from two places."""
        for other in self._ledger.names_of(version.digest, version.stamp):
            if other == name:
                continue
            entry, path = self._ledger.watched[other], self._folder / other
            with contextlib.suppress(OSError):
                moved = not await asyncio.to_thread(path.exists)
                if moved or await asyncio.to_thread(path.samefile, self._folder / name):
                    await self._ledger.load([entry])
                    if not moved:
                        return Entry.of(name, replace(entry.row(), done=True, round=NEVER_AGAIN))
                    self._ledger.remove(other)
                    return entry
        return None
