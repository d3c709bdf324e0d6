"""How far behind the backlog is, and whether the aircraft is flying, which decides how it is worked through."""

import asyncio
import math
import time
from collections.abc import Callable

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.tries import CardTries
from uav_runtime.drone.engine import Engine
from uav_runtime.drone.status import BacklogStatus

LATE = "backlog.late"
LOOK_S = 1.0
TEND_S = 5.0  # The camera's own files may be filling the card meanwhile.
LATE_GRACE_S = 5.0  # A first look that is only just late is mostly on its way.


class BacklogProgress:
    def __init__(self, card: Card, tries: CardTries, engine: Engine, parked: Callable[[float], bool | None]) -> None:
        self._card, self._tries, self._engine, self._parked = card, tries, engine, parked
        self._backlog = engine.router.backlog

    def status(self, unplaced: int, settled: bool) -> BacklogStatus:
        """`unplaced` have yet to reach the backlog. `settled` says that no other part holds anything only in memory."""
        now, backlog, copies = time.monotonic(), self._backlog, self._card.copies
        deferred, needs_s = self._tries.deferred, backlog.needs_s(now)
        if needs_s:
            needs_s *= 1 + (sum(map(len, deferred.values())) + unplaced) / backlog.pictures
        return BacklogStatus(
            pictures=self._card.pending.total() + unplaced,
            size_mb=round((backlog.bytes + self._tries.deferred_bytes) / 1e6, 1),
            first_looks=len(deferred[False]) + sum(picture.first_look for picture in self._tries.pictures.values()),
            late=self._late(now),
            late_m2=round(backlog.late_m2(now)),
            needs_s=None if needs_s is None else round(needs_s, 1),
            missed=self._card.missed.total(),
            copies_mb=round(copies.used_bytes / 1e6, 1),
            room_mb=None if copies.room_bytes is None else round(copies.room_bytes / 1e6, 1),
            safe_to_switch_off=settled and self._card.settled,
        )

    @property
    def fault(self) -> Diagnosis | None:
        if not (late := self._late(time.monotonic() - LATE_GRACE_S)):
            return None
        message = f"the ground of {late} pictures has had no look within {self._backlog.rules.within_s:g} s"
        return Diagnosis(LATE, "warn", message, "fly slower or nearer the base, or use a quicker workload")

    async def run(self) -> None:
        tended_at = -math.inf
        while True:
            now = time.monotonic()
            self._follow(not self._parked(now), now)
            self._tries.note_spares(now)
            if now - tended_at > TEND_S:
                tended_at = now
                await asyncio.shield(self._card.copies.tend())
            await asyncio.sleep(LOOK_S)

    def _late(self, at: float) -> int:
        """A picture of an earlier flight is not counted, since nobody knows whether its ground had a look."""
        return sum(each.first_look and -math.inf < each.due_at < at for each in self._tries.pictures.values())

    def _follow(self, flying: bool, now: float) -> None:
        if flying != self._backlog.flying:
            router = self._engine.router
            (router.new_flight if flying else router.landed)(now)
            self._engine.flush()
