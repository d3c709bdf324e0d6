"""Tells the router of the card's pictures, loads each that it wants to try, and takes in how the try ended."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Coroutine, Iterable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.limits import unusable_file
from uav_runtime.drone.backlog.card import Card, Examiner, Miss
from uav_runtime.drone.backlog.ledger import READ_AT_ONCE, Entry, Row
from uav_runtime.drone.capture.capture import Capture
from uav_runtime.drone.capture.placing import on_monotonic_clock
from uav_runtime.drone.engine import Work
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.recorder import Look
from uav_runtime.ground.footprint import Footprints
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.task import Load, PutBack, Task
from uav_runtime.system.picture_files import shown_name

RECENT = 2.0  # times `within_s`: by then it is settled whether a picture is a first look
# Of `within_s`. A picture that seems older than this on arrival was timed by a wrong clock, or is a copy.
LONGEST_TRANSFER = 0.5
# The router is given this many, which is over two flights' worth. It needs more memory for each than the card does.
WINDOW = 1500


class _Recent(NamedTuple):
    taken_at: float
    added_at: float


class CardTries(Examiner):
    def __init__(self, card: Card, intake: Intake, before: "CardTries | None") -> None:
        """`before` is what a reload replaces."""
        super().__init__()
        self.pictures: dict[Entry, Picture] = {}  # those that the router has
        # The others, by whether they are spare. Those that are not come back first.
        self.deferred: dict[bool, dict[Entry, None]] = {False: {}, True: {}}
        self.deferred_bytes = 0
        self._card, self._intake, self._engine, self._router = card, intake, intake.engine, intake.engine.router
        self._within_s = self._router.backlog.rules.within_s
        self._footprints = Footprints()
        self._recent: dict[Entry, _Recent] = before._recent if before else {}
        self._spent_j: dict[Picture, float] = {}  # on tries that were put back
        self._loads: set[asyncio.Task[None]] = set()
        self._unshelving = False
        self._unreadable: dict[Picture, Diagnosis] = {}
        self._unknown = Counter[str]()  # pictures, by a workload that the config no longer has
        self._engine.on(Load, lambda command: self._start(self._load(command.picture)))
        self._engine.on(PutBack, lambda command: self._put_back(command.task))

    def take_over(self) -> None:
        card, stand_in = self._card, self._card.examiner
        card.examiner = self
        for miss in stand_in.unrecorded:
            self.record(miss)
        for entry in card.waiting:
            self._defer(entry)
        for entry in [each for each in self._recent if each in card.waiting]:
            self._undefer(entry)
            self._queue(entry, None)
        self._fill_window()
        self._engine.flush()

    def hand_back(self) -> None:
        self._card.examiner = Examiner()
        for load in self._loads:
            load.cancel()

    def faults(self) -> Iterable[Diagnosis]:
        yield from list(self._unreadable.values())[-1:]
        for name, count in self._unknown.items():
            message = f"{count} pictures wait for the workload {name!r}, which this drone does not have"
            yield Diagnosis("backlog.workload", "warn", message, "add it at the edge or to the config, and reload")

    def note_spares(self, now: float) -> None:
        """So that after a battery change the first looks that are still owed go first."""
        while self._recent:
            entry, recent = next(iter(self._recent.items()))
            if now - recent.added_at < RECENT * self._within_s:
                return
            del self._recent[entry]
            if (picture := self.pictures.get(entry)) and not (picture.first_look or entry.spare):
                self._card.looked(entry)

    # What the card says.

    def add(self, entry: Entry, arrived_at: float | None) -> None:
        if entry.done or not entry.packed:  # It is no new picture.
            self._defer(entry)
            self._fill_window()
            self._engine.flush()
            return
        if len(self.pictures) >= WINDOW:  # It may show new ground, so the oldest makes way.
            oldest = next(each for each in self.pictures if not self.is_trying(each))
            if not (self.pictures[oldest].first_look or oldest.spare or oldest in self._recent):
                self._card.looked(oldest)
            self._withdraw(oldest)
            self._defer(oldest)
        self._queue(entry, arrived_at)
        self._engine.flush()

    def remove(self, entry: Entry) -> None:
        self._undefer(entry)
        self._withdraw(entry)
        self._fill_window()
        self._engine.flush()

    def exchange(self, entry: Entry, copy: Entry) -> None:
        if picture := self.pictures.pop(entry, None):
            self.pictures[copy], picture.context = picture, copy
        if self._undefer(entry):
            self._defer(copy)
        if recent := self._recent.pop(entry, None):
            self._recent[copy] = recent

    def is_trying(self, entry: Entry) -> bool:
        return self.pictures.get(entry) in self._router.backlog.tries.of

    def record(self, miss: Miss) -> None:
        capture = Capture(miss.workload, memoryview(b""), lambda: miss.origin, time.monotonic(), 0.0)
        self._intake.refuse(capture, miss.size, miss.why, look=Look("backlog"))

    def _defer(self, entry: Entry) -> None:
        self.deferred[entry.spare][entry] = None
        self.deferred_bytes += entry.stamp[0]
        if entry not in self._recent:
            self._card.shelve(entry)

    def _undefer(self, entry: Entry) -> bool:
        if was_deferred := entry in self.deferred[entry.spare]:
            del self.deferred[entry.spare][entry]
            self.deferred_bytes -= entry.stamp[0]
        return was_deferred

    def _fill_window(self) -> None:
        while len(self.pictures) < WINDOW and (entries := self.deferred[False] or self.deferred[True]):
            if not (entry := next(iter(entries))).packed:
                if not self._unshelving:
                    self._unshelving = True
                    self._start(self._unshelve(list(islice(entries, READ_AT_ONCE))))
                return
            self._undefer(entry)
            self._queue(entry, None)

    async def _unshelve(self, entries: list[Entry]) -> None:
        await self._card.ledger.load(entries)
        self._unshelving = False
        self._fill_window()
        self._engine.flush()

    def _withdraw(self, entry: Entry) -> None:
        if picture := self._forget(entry):
            self._router.remove(picture, time.monotonic())

    def _queue(self, entry: Entry, arrived_at: float | None) -> None:
        row, size, now = entry.row(), entry.stamp[0], time.monotonic()
        workload = self._card.workload(entry)
        if workload not in self._intake.deadlines_s:
            self._unknown[workload] += 1
            return
        if why := unusable_file(size):
            if not entry.done:
                self.record(Miss(workload, row.origin(entry.name), size, why))
            self._card.finished(entry, False, why)
            return
        recent = self._recent.get(entry)
        taken_at = recent.taken_at if recent else self._taken_at(row, arrived_at, now)
        footprint = None
        if taken_at is not None and not entry.done:
            self._recent[entry] = recent or _Recent(taken_at, now)
            footprint = self._footprints.of(row.position, row.view, row.size) if row.size else None
        self.pictures[entry] = self._router.add(workload, size, now, taken_at, footprint, entry, entry.spare)

    def _taken_at(self, row: Row, arrived_at: float | None, now: float) -> float | None:
        """None for a picture of an earlier flight. One from just before a restart is still due."""
        taken_at = on_monotonic_clock(row.time_s)
        if arrived_at is None:
            return taken_at if 0 <= now - taken_at < RECENT * self._within_s and row.position else None
        return taken_at if 0 <= arrived_at - taken_at < LONGEST_TRANSFER * self._within_s else arrived_at

    def _forget(self, entry: Entry) -> Picture | None:
        self._recent.pop(entry, None)
        if picture := self.pictures.pop(entry, None):
            self._spent_j.pop(picture, None)
            self._unreadable.pop(picture, None)
        return picture

    # What the router says.

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        if self._card.examiner is not self:
            work.close()
            return
        self._loads.add(load := asyncio.create_task(work))
        load.add_done_callback(self._loads.discard)

    async def _load(self, picture: Picture) -> None:
        entry: Entry = picture.context
        try:
            data = await self._card.read(entry)
        except OSError as error:
            message = f"cannot read {shown_name(self._card.path(entry))}: {error.strerror}"
            code = "backlog.unreadable" if entry.is_copy else "watch.folder"
            if not picture.done:
                self._unreadable[picture] = Diagnosis(code, "fail", message, "let the daemon's user read it")
            self._router.not_loaded(picture, time.monotonic())
        else:
            self._unreadable.pop(picture, None)
            if picture.done:
                return
            if data is None:
                self._card.lose(entry, for_certain=True)
                self._router.not_loaded(picture, time.monotonic())
            else:
                due_at = picture.due_at if picture.first_look else None
                answered = partial(self._answered, due_at, data if entry.name in self._card.reused else None)
                self._engine.loaded(picture, Work(memoryview(data), answered, inspect=True))
        self._engine.flush()

    def _put_back(self, task: Task) -> None:
        assert task.picture
        self._intake.recorder.put_back(task)
        if not task.picture.done:
            self._spent_j[task.picture] = self._spent_j.get(task.picture, 0.0) + task.energy_j

    def _answered(self, due_at: float | None, fleeting: bytes | None, task: Task) -> None:
        """`due_at` is None unless it was a first look as its try began. `fleeting` is a picture whose file will be
        overwritten."""
        assert task.picture
        card, picture, now = self._card, task.picture, time.monotonic()
        entry: Entry = picture.context
        due_at = picture.due_at if picture.first_look else due_at
        row = entry.row()
        look = Look("backlog" if due_at is None else "first_look", task.light)
        if due_at is not None and due_at > -math.inf:
            look = look._replace(late_s=round(max(now - due_at, 0.0), 3))
        origin = row.origin(entry.name)._replace(on_card=card.ledger.holds(entry))
        result, found = self._intake.conclude_try(task, origin, look, self._spent_j.pop(picture, 0.0))
        error = None if result.status == "ok" else result.error or result.status
        if error or result.blind:
            self._router.blind(picture, now)
        if found and fleeting and not entry.is_copy:
            self._intake.keep_picture(task.workload, task.id, fleeting)
        if found:
            best = next(filter(None, result.sightings), None)
            self._router.found(picture, now, self._footprints.place_of(best) if best else None)
        if not task.light:
            self._forget(entry)
            card.finished(entry, found, error)
            self._fill_window()
        elif not error:
            card.looked(entry, found)
