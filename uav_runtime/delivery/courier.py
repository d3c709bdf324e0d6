"""Empties the outbox to the edge, over whichever link is up."""

import logging
import zlib

import msgspec

from uav_runtime.daemon.engine import Engine
from uav_runtime.delivery.errand import Errand
from uav_runtime.delivery.outbox import Outbox
from uav_runtime.delivery.shelf import ROUTINE, TRACK, Row
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.service import wait_at_most
from uav_runtime.transport import notes
from uav_runtime.transport.framing import MALFORMED

log = logging.getLogger(__name__)

NO_LINK_PAUSE_S = 0.5
_RECORD = msgspec.msgpack.Decoder(TaskRecord | Sample)


class Courier:
    def __init__(self, engine: Engine, outbox: Outbox) -> None:
        self.errand = Errand(engine, "results", notes.Stored)
        self._engine = engine
        self._outbox = outbox

    async def run(self) -> None:
        outbox = self._outbox
        while True:
            if not outbox.pending:
                outbox.stocked.clear()
                await outbox.stocked.wait()
                continue
            uplink = self._engine.best_uplink()
            outbox.stocked.clear()
            # The last of a data budget is for finds and positions only.
            batch = await outbox.take(ROUTINE if uplink.budget.allowance > 0 else TRACK) if uplink else None
            if not (uplink and batch):
                await wait_at_most(outbox.stocked, NO_LINK_PAUSE_S)
                continue
            rows = list(filter(_sound, batch.rows))
            if not rows or await self.errand.run(uplink, self._note(rows)):
                await outbox.delivered(batch)

    def _note(self, rows: list[Row]) -> notes.Results:
        packed = zlib.compress(notes.encode([msgspec.Raw(row.record) for row in rows]), 1)
        return notes.Results(self.errand.number, rows[0].run, rows[0].emulated, packed)


def _sound(row: Row) -> bool:
    """The edge hangs up on a record that the card has damaged, so sending one would block all the rest for good."""
    try:
        _RECORD.decode(row.record)
        msgspec.convert(row.run, notes.RunName)
    except MALFORMED as error:
        log.error("passed over a damaged record in the outbox: %s", error)
        return False
    return True
