"""Empties the outbox to the edge, over whichever link is up."""

import zlib

import msgspec

from uav_runtime.daemon.engine import Engine
from uav_runtime.delivery.errand import Errand
from uav_runtime.delivery.outbox import Outbox
from uav_runtime.delivery.shelf import ROUTINE, TRACK
from uav_runtime.service import wait_at_most
from uav_runtime.transport import notes

NO_LINK_PAUSE_S = 0.5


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
            packed = zlib.compress(notes.encode([msgspec.Raw(row.record) for row in batch.rows]), 1)
            note = notes.Results(self.errand.number, batch.rows[0].run, batch.rows[0].emulated, packed)
            if await self.errand.run(uplink, note):
                await outbox.delivered(batch)
