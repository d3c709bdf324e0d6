"""Obeys the edge's orders to examine the card's pictures again."""

import asyncio

from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.ledger import Entry
from uav_runtime.drone.capture.files import stamp_of
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.protocol import notes
from uav_runtime.protocol.again import Obeyed, Order, Orders

ORDERS_KEPT = 64  # A spare edge may send an old one again.
ADDED_AT_ONCE = 50  # Then the event loop gets a turn.


class OrderTaker:
    def __init__(self, card: Card, uplinks: Uplinks, intake: Intake) -> None:
        self._card, self._uplinks, self._intake = card, uplinks, intake
        self._busy = False
        uplinks.subscribe("again", self._read)

    def _read(self, body: memoryview) -> None:
        orders = notes.decode(body, Orders).orders
        if not self._busy:
            self._busy = True
            self._card.start(self._answer(orders))

    async def _answer(self, orders: list[Order]) -> None:
        ledger, answer = self._card.ledger, Obeyed({})
        try:
            for order in orders:
                if order.id not in ledger.counts.orders:
                    if (own := self._intake.infos.get(order.workload)) and own.fingerprint != order.fingerprint:
                        answer.waiting = f"its workload {order.workload[:100]!r} is not yet the same as the edge's"
                        continue
                    await self._obey(order)
                answer.pictures[order.id] = ledger.counts.orders.get(order.id, 0)
            if answer.pictures and (why := await ledger.unsaved()):
                answer = Obeyed({}, why[:1000])
        finally:
            self._busy = False
        if (uplink := self._uplinks.best()) and uplink.connection:
            uplink.connection.post("again", notes.encode(answer))

    async def _obey(self, order: Order) -> None:
        """One write makes all the pictures owed, so after a kill at any moment either all are, or none."""
        card, counts = self._card, self._card.ledger.counts
        counts.orders = dict(list(counts.orders.items())[1 - ORDERS_KEPT :]) | {order.id: 0}
        if order.workload not in self._intake.infos:
            return
        counts.round += 1
        counts.asked[order.workload] = counts.round
        waiting = {entry.name for entry in card.waiting}
        card.ledger.save_counts()
        entries = [*await card.ledger.copies(), *card.ledger.watched.values()]
        owed = [each for each in entries if card.workload(each) == order.workload and card.owes_again(each)]
        held = await asyncio.to_thread(lambda: [entry for entry in owed if self._is_there(entry)])
        counts.orders[order.id] = len(held)
        for number, entry in enumerate(each for each in held if each.name not in waiting):
            if card.ledger.holds(entry):
                card.add(entry)
            if not number % ADDED_AT_ONCE:
                await asyncio.sleep(0)

    def _is_there(self, entry: Entry) -> bool:
        try:
            return stamp_of(self._card.path(entry).stat())[0] == entry.stamp[0]
        except OSError:
            return False
