"""Empties the outbox to the edge, over whichever link is up."""

import logging
import zlib
from collections import deque

import msgspec

from uav_runtime.common.errors import MALFORMED
from uav_runtime.drone.delivery.exchange import Exchange
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import OVERVIEW, ROUTINE, TRACK, OutboxRow
from uav_runtime.drone.links.budget import LOW_PCT, Budget
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol import notes
from uav_runtime.system.identity import aircraft_id
from uav_runtime.system.service import wait_at_most

log = logging.getLogger(__name__)

NO_LINK_PAUSE_S = 0.5
SAMPLES_BEHIND = 2  # A sample takes a second to reach the card, so only more undelivered ones show a backlog.
UNANSWERED = -1  # the number of a note whose answer nobody waits for
_RECORD = msgspec.msgpack.Decoder(TaskRecord | Sample)


class Courier:
    def __init__(self, uplinks: Uplinks, outbox: Outbox) -> None:
        self.exchange = Exchange(uplinks, "results", notes.Stored)
        self._uplinks = uplinks
        self._outbox = outbox
        self._aircraft = aircraft_id()
        self._undelivered: deque[bytes] = deque(maxlen=SAMPLES_BEHIND + 1)  # the latest samples

    def sampled(self, row: OutboxRow | None) -> None:
        """While the outbox is behind, each new sample is also sent ahead of it, so the ground knows where we are."""
        if row is None:
            return
        self._undelivered.append(row.record)
        uplink = self._uplinks.best()
        behind = len(self._undelivered) > SAMPLES_BEHIND
        if behind and uplink and uplink.connection and uplink.welcome and "state" in uplink.welcome.topics:
            uplink.connection.post("state", notes.encode(self._note(UNANSWERED, [row])))

    async def run(self) -> None:
        outbox = self._outbox
        while True:
            outbox.stocked.clear()
            if not outbox.pending:
                await outbox.stocked.wait()
                continue
            uplink = self._uplinks.best()
            batch = await outbox.take(_lowest_rank(uplink.budget)) if uplink else None
            if not (uplink and batch):
                await wait_at_most(outbox.stocked, NO_LINK_PAUSE_S)
                continue
            rows = list(filter(_sound, batch.rows))
            if not rows or await self.exchange.run(uplink, self._note(self.exchange.number, rows)):
                for row in rows:
                    while row.record in self._undelivered:  # Any older sample has been delivered or discarded.
                        self._undelivered.popleft()
                await outbox.delivered(batch)

    def _note(self, number: int, rows: list[OutboxRow]) -> notes.ResultBatch:
        """An earlier run's rows may have come with a copied card, so they name no aircraft."""
        packed = zlib.compress(notes.encode([msgspec.Raw(row.record) for row in rows]), 1)
        aircraft = self._aircraft if rows[0].run == notes.run_name(self._uplinks.run_id) else None
        return notes.ResultBatch(number, rows[0].run, rows[0].emulated, packed, aircraft)


def _lowest_rank(budget: Budget) -> int:
    """A data budget that runs low carries no overviews, and the last of it is for finds and positions only."""
    return TRACK if budget.allowance <= 0 else ROUTINE if budget.left_pct < LOW_PCT else OVERVIEW


def _sound(row: OutboxRow) -> bool:
    """The edge hangs up on a record that the card has damaged, so sending one would block all the rest for good."""
    try:
        _RECORD.decode(row.record)
        msgspec.convert(row.run, notes.RunName)
    except MALFORMED as error:
        log.error("passed over a damaged record in the outbox: %s", error)
        return False
    return True
