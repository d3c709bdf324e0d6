"""Which pictures wait on the card, and what becomes of each. It outlasts a reload; `tries.py` has them examined."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.backlog.copies import Copies, copy_path, is_of_task, workload_of
from uav_runtime.drone.backlog.ledger import NEVER_AGAIN, READ_AT_ONCE, Entry, Ledger, Row, Source, row_of
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.containers import Data
from uav_runtime.drone.capture.files import Stamp, read_as_before, read_version
from uav_runtime.drone.capture.placing import place_by_file
from uav_runtime.drone.capture.run_start import RunStart
from uav_runtime.drone.delivery.outbox import Outbox

log = logging.getLogger(__name__)

HELD_BYTES = 8_000_000  # The newest watched pictures stay in memory up to this, in case their files are overwritten.
STEADY_PICTURES = 100  # Once a camera has written so many and none has gone, only the newest one is held.
OVERWRITTEN = "the file was overwritten before it was examined"
REMOVED = "the file was removed before it was examined"
CLOSING_S = 5.0  # for copies that are being written as the daemon stops


class Miss(NamedTuple):
    workload: str
    origin: Origin
    size: int
    why: str


class Examiner:
    """What the card tells whoever has its pictures examined. While this one stands in, as in a reload, they wait."""

    def __init__(self) -> None:
        self.unrecorded: list[Miss] = []

    def add(self, entry: Entry, arrived_at: float | None) -> None:
        pass

    def remove(self, entry: Entry) -> None:
        pass

    def exchange(self, entry: Entry, copy: Entry) -> None:
        pass

    def is_trying(self, entry: Entry) -> bool:
        return False

    def record(self, miss: Miss) -> None:
        self.unrecorded.append(miss)


class Card:
    def __init__(self, state_dir: Path, outbox: Outbox) -> None:
        self.ledger = Ledger(outbox)
        self.copies = Copies(state_dir, self.ledger.remove)
        self.examiner = Examiner()
        self.clock: RunStart | None = None  # of the present run
        self.waiting: dict[Entry, None] = {}  # in the order of their coming
        self.pending = Counter[Source]()  # those, and the ones in `_gone`
        self.again = 0  # of those, the ones that have been examined before
        self.missed, self.found = Counter[Source](), Counter[Source]()  # since the daemon started
        self.reused: set[str] = set()  # watched names that have held more than one picture
        self.fault: Diagnosis | None = None
        self._state_dir, self._outbox = state_dir, outbox
        self._folder: Path | None = None
        self._workload = ""  # the watched folder's
        self._gone: dict[Entry, float] = {}  # since when. Their files have gone, but may turn up under other names.
        self._held: dict[Entry, bytes] = {}
        self._steady = 0.0  # how many have been held; minus infinity once a watched file has gone
        self._copying: dict[Entry, bytes] = {}
        self._work: set[asyncio.Task[None]] = set()
        self._recalled = False

    @property
    def settled(self) -> bool:
        """False while a picture or its place is only in memory."""
        return not self._work

    def workload(self, entry: Entry) -> str:
        return workload_of(entry.name) if entry.is_copy else self._workload

    def owes_again(self, entry: Entry) -> bool:
        """Whether it has been examined, and the operator has asked for that again. It then waits with `done` set."""
        return entry.done and entry.round < self.ledger.counts.asked.get(self.workload(entry), 0)

    def is_known(self, name: str, stamp: Stamp) -> bool:
        """Whether that watched file is as it was, and needs no `add`. Any thread may ask."""
        entry = self.ledger.watched.get(name)
        accounted_for = entry in self.waiting or (entry and entry.done and not self.owes_again(entry))
        return bool(entry and accounted_for and entry.stamp == stamp and name not in self.reused)

    def path(self, entry: Entry) -> Path:
        return copy_path(self._state_dir, entry.name) if entry.is_copy else Path(self._folder or "", entry.name)

    async def follow(self, config: DroneConfig) -> None:
        """At the start, and after a reload."""
        self.copies.limit_bytes = int(config.backlog_mb * 1e6)
        self.copies.reserved_bytes = int((config.log_mb + config.outbox_mb) * 1e6)
        if not self._recalled:
            self._recalled = True
            await self._recall_copies(await self.ledger.recall())
        folder = Path(config.watch.folder) if config.watch else None
        self._workload = config.watch.workload if config.watch else self._workload
        if folder != self._folder:
            self._folder = folder
            for entry in [each for each in (*self.waiting, *self._gone) if not each.is_copy]:
                self._leave(entry)
            for entry in self.ledger.watched.values() if folder else ():
                if not (entry.missed or entry.done):  # If its file has gone since, a try finds that out.
                    self.add(entry)

    async def close(self) -> None:
        if self._work:
            await asyncio.wait(self._work, timeout=CLOSING_S)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """For work that brings a picture onto the card, which no reload may cut short."""
        self._work.add(task := asyncio.create_task(work))
        task.add_done_callback(self._work.discard)

    # Pictures come.

    def add(self, entry: Entry, arrived_at: float | None = None, data: bytes | None = None) -> None:
        """Notes that its file holds the picture. It does no harm if that is done, or waits already."""
        if entry in self.waiting or (entry.done and not self.owes_again(entry)):
            return
        entry.spare |= entry.done
        self.again += entry.done
        self.pending[entry.source] += self._gone.pop(entry, None) is None
        self.waiting[entry] = None
        if data:
            self._held[entry] = data
            self._steady += 1
            most_bytes = 0 if self._steady > STEADY_PICTURES and not self.reused else HELD_BYTES
            while len(self._held) > 1 and sum(map(len, self._held.values())) > most_bytes:
                oldest = next(iter(self._held))
                if oldest.name in self.reused:
                    self._rescue(oldest)
                else:
                    del self._held[oldest]
        self.examiner.add(entry, arrived_at)

    async def copy(self, data: Data, row: Row) -> Entry:
        """Writes a copy of our own. Its entry is yet to be saved and added. Raises `UserError`."""
        workload = row.workload or self._workload
        name, stamp = await self.copies.write(data, workload, row.stamp[1])
        return Entry.of(name, replace(row, stamp=stamp, workload=workload))

    async def read(self, entry: Entry) -> bytes | None:
        """None if its file no longer holds it. Raises OSError."""
        name = entry.name
        if data := self._in_memory(entry):
            return data
        data = await asyncio.to_thread(read_as_before, self.path(entry), entry.stamp, entry.digest)
        return await self.read(entry) if data is None and entry.name != name else data

    def shelve(self, entry: Entry) -> None:
        """Frees its row, which must have been saved, unless its file may be about to hold another picture."""
        if self.ledger.holds(entry) and not (entry.name in self.reused or self._in_memory(entry)):
            entry.packed = None

    async def save_stamp(self, entry: Entry) -> None:
        """Saves the new stamp of a file that was touched."""
        await self.ledger.load([entry])
        self.ledger.save(entry)
        if entry not in self.waiting and entry not in self._gone:
            self.shelve(entry)

    # Pictures go.

    def looked(self, entry: Entry, found: bool = False) -> None:
        """Its ground needs no first look from it any more."""
        entry.spare, entry.found = True, entry.found or found
        self.ledger.save(entry)

    def finished(self, entry: Entry, found: bool, error: str | None) -> None:
        """In the same turn of the loop as the result is recorded, so that both are saved or neither."""
        self._leave(entry)
        if entry.source == "folder" and not entry.done:
            counts = self.ledger.counts
            counts.done += 1
            counts.failed += bool(error)
            counts.missed -= entry.missed
            self.ledger.save_counts()
        if error and not entry.done:
            self._not_examined(entry.source, entry.row().origin(entry.name), error)
        entry.found |= found
        if entry.found:
            self.copies.must_keep(entry.name)
        self.found[entry.source] += entry.found and not entry.done
        entry.done, entry.missed, entry.round = True, False, self.ledger.counts.round
        self.ledger.save(entry)
        self.shelve(entry)
        if entry.is_copy and not entry.found:
            self._outbox.when_saved(lambda: self.copies.may_delete(entry.name, entry.stamp[0]))

    def lose(self, entry: Entry, for_certain: bool = False) -> None:
        """Its file has gone, or holds another picture. Unless a try has found that, one under way may yet finish."""
        if not entry.is_copy:
            self._steady = -math.inf
        if entry not in self.waiting or entry in self._copying:
            return
        if entry in self._held:
            self._rescue(entry)
        elif not for_certain and self.examiner.is_trying(entry):
            pass
        elif entry.done:  # Its ground has been examined, so this is no miss.
            self._leave(entry)
            self.examiner.remove(entry)
        else:
            del self.waiting[entry]
            self._gone[entry] = time.monotonic()
            self.examiner.remove(entry)
            if entry.is_copy:
                self._give_up(entry)

    async def give_up_on_gone(self, gone_before: float) -> None:
        while gone := [entry for entry, gone_at in self._gone.items() if gone_at < gone_before][:READ_AT_ONCE]:
            await self.ledger.load(gone)
            for entry in gone:
                if entry in self._gone:
                    self._give_up(entry)

    def miss(self, source: Source, origin: Origin, size: int, why: str, workload: str | None = None) -> None:
        self.examiner.record(Miss(workload or self._workload, origin, size, why))
        if source == "folder":
            self.ledger.counts.missed += 1
            self.ledger.save_counts()
        self._not_examined(source, origin, why)

    def _give_up(self, entry: Entry) -> None:
        self._leave(entry)
        if not entry.missed:
            entry.missed, row = True, entry.row()
            why = REMOVED if self.ledger.holds(entry) else OVERWRITTEN
            self.miss(entry.source, row.origin(entry.name), entry.stamp[0], why, self.workload(entry))
        if entry.is_copy:
            self.ledger.remove(entry.name)
        else:
            self.ledger.save(entry)
            self.shelve(entry)

    def _leave(self, entry: Entry) -> None:
        self.pending[entry.source] -= 1
        self.again -= entry.done
        for place in (self.waiting, self._gone, self._held):
            place.pop(entry, None)

    def _not_examined(self, source: Source, origin: Origin, why: str) -> None:
        self.missed[source] += 1
        message = f"{origin.name or 'a picture'} was not examined: {why}"
        fix = "the report shows each such picture as a gap"
        if source == "folder":
            fix += "; have the camera write JPEGs, each under a name of its own"
        self.fault = Diagnosis("watch.missed" if source == "folder" else "backlog.missed", "warn", message, fix)

    # A watched picture that is only in memory gets a copy, which takes its place.

    def _in_memory(self, entry: Entry) -> bytes | None:
        return self._held.get(entry) or self._copying.get(entry)

    def _rescue(self, entry: Entry) -> None:
        self._copying[entry] = self._held.pop(entry)
        self.start(self._exchange(entry))

    async def _exchange(self, entry: Entry) -> None:
        row, copy = entry.row(), None
        with contextlib.suppress(UserError):  # If its file is gone too, it is missed.
            copy = await self.copy(self._copying[entry], replace(row, shown_as=row.origin(entry.name).name))
        del self._copying[entry]
        if copy and entry in self.waiting:
            copy.spare, copy.found, copy.missed, entry.done = entry.spare, entry.found, entry.missed, True
            entry.round = NEVER_AGAIN
            self.waiting[copy] = self.waiting.pop(entry)
            self.ledger.save(entry)
            self.ledger.save(copy)
            self.examiner.exchange(entry, copy)
        elif copy:
            await self.copies.withdraw(copy.name, copy.stamp[0])

    async def _recall_copies(self, entries: dict[str, Entry]) -> None:
        try:
            sizes = await self.copies.recall(list(entries))
        except OSError as error:  # Each that waits is tried all the same, and the fault then shows.
            log.error("cannot list %s: %s", self.copies.folder, error.strerror)
            sizes = {}
        for name in filter(is_of_task, sizes):
            self.copies.may_delete(name, sizes[name])
        for name in sizes.keys() - entries.keys():
            with contextlib.suppress(OSError):
                if row := await asyncio.to_thread(row_of_stray, self._state_dir, name):
                    entries[name] = Entry.of(name, row)
                    self.ledger.save(entries[name])
        for name, entry in entries.items():
            if entry.done and name not in sizes:
                self.ledger.remove(name)
                continue
            if entry.done and not entry.found:  # It makes way for new pictures even while it waits again.
                self.copies.may_delete(name, sizes[name])
            self.add(entry)


def row_of_stray(state_dir: Path, name: str) -> Row | None:
    """For a copy that the ledger lacks, after a kill or damage. Only its own tags can place it. Blocking."""
    if not is_of_task(name) and (version := read_version(copy_path(state_dir, name), even_unfinished=True)):
        row = row_of(version, place_by_file(version.tags, version.stamp[1] / 1e9, None))
        return replace(row, source="client", workload=workload_of(name))
    return None
