"""Brings a client's picture or a stream's frame onto the card, and into the backlog once its place is settled."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.copies import FULL_FIX
from uav_runtime.drone.backlog.ledger import Entry, Source, row_of
from uav_runtime.drone.capture.containers import Data
from uav_runtime.drone.capture.files import version_of
from uav_runtime.drone.capture.placing import CAMERA_QUIET_S, Clues, Placer
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.delivery.outbox import Outbox

MOST_WAITING = 20_000  # Each takes memory, and a board needs a day for so many.
MOST_UNWRITTEN_BYTES = 128_000_000  # in memory, while the card is slow
REPORTED_S = 0.25  # The autopilot has reported on a moment this long after it.
REFUSED_S = 15.0  # A refusal stays a fault for long enough to be seen.


@dataclass(slots=True)
class Arrival:
    source: Source
    workload: str
    data: Data
    modified_ns: int  # its file's, or else when it was taken
    clues: Callable[[Tags], Clues]
    name: str | None = None  # of its file


class Arrivals:
    def __init__(self, card: Card, outbox: Outbox, placer: Placer) -> None:
        self._card, self._outbox, self._placer = card, outbox, placer
        self.unplaced = 0  # pictures that have yet to reach the backlog
        self._unwritten_bytes = 0
        self._refusal: Diagnosis | None = None
        self._refused_at = -math.inf

    @property
    def fault(self) -> Diagnosis | None:
        return self._refusal if time.monotonic() - self._refused_at < REFUSED_S else self._card.copies.fault

    def take(self, arrival: Arrival, reply: Callable[[str | None], None] = lambda refusal: None) -> None:
        """`reply` is called once the picture and its place are on the card, or with the reason why they are not."""

        async def counted() -> None:
            try:
                await self._take(arrival, reply)
            finally:
                self.unplaced -= 1

        self.unplaced += 1
        self._card.start(counted())

    async def _take(self, arrival: Arrival, reply: Callable[[str | None], None]) -> None:
        card, placer, arrived_at, size = self._card, self._placer, time.monotonic(), len(arrival.data)
        version = await asyncio.to_thread(version_of, arrival.data, (size, arrival.modified_ns))
        clues = arrival.clues(version.tags)
        placer.arrived(clues)
        row = row_of(version, placer.place(clues, for_now=True), card.clock)
        row.source, row.workload, row.shown_as = arrival.source, arrival.workload, arrival.name
        self._unwritten_bytes += size
        try:
            if len(card.waiting) - card.again >= MOST_WAITING:
                raise UserError(f"{len(card.waiting):,} pictures wait already")
            if self._unwritten_bytes > MOST_UNWRITTEN_BYTES:
                raise UserError(f"pictures come faster than {card.copies.folder} takes them")
            entry = await card.copy(arrival.data, row)
            await self._note(entry)
        except UserError as error:
            self._refusal = Diagnosis("backlog.full", "fail", f"a picture was refused: {error}", FULL_FIX)
            self._refused_at = time.monotonic()
            origin = row.origin("")._replace(name=arrival.name)
            card.miss(arrival.source, origin, size, str(error), arrival.workload)
            reply(str(error))
            return
        finally:
            self._unwritten_bytes -= size
            arrival.data = b""
        reply(None)
        card.add(await self._placed(entry, clues, arrived_at) if placer.track_at else entry, arrived_at)

    async def _note(self, entry: Entry) -> None:
        self._card.ledger.save(entry)
        if why := await self._outbox.unsaved():
            await self._card.copies.withdraw(entry.name, entry.stamp[0])
            raise UserError(why)

    async def _placed(self, entry: Entry, clues: Clues, arrived_at: float) -> Entry:
        """With the better place that the autopilot and the next pictures give."""
        await asyncio.sleep(max(min(clues.stated_at or arrived_at, arrived_at) + REPORTED_S - time.monotonic(), 0.0))
        while not self._placer.can_place(clues) and time.monotonic() - arrived_at < CAMERA_QUIET_S:
            await asyncio.sleep(REPORTED_S)
        time_s, position, view = self._placer.place(clues)
        entry = Entry.of(entry.name, replace(entry.row(), time_s=time_s, position=position, view=view))
        self._card.ledger.save(entry)
        return entry
