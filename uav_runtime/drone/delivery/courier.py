"""Empties the outbox to the edge, over whichever link is up, and sends again what that edge's store lacks."""

import math
import time
import zlib
from collections import deque
from collections.abc import Sequence

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.capture.run_start import RunStart
from uav_runtime.drone.delivery.exchange import Exchange
from uav_runtime.drone.delivery.kept import Kept
from uav_runtime.drone.delivery.kept_rows import decoded, is_sound, rows_to_keep
from uav_runtime.drone.delivery.kept_search import DECISIONS, ELSEWHERE, WANTED
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND, OVERVIEW, ROUTINE, TRACK, OutboxRow
from uav_runtime.drone.links.budget import LOW_PCT, Budget
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.protocol import notes
from uav_runtime.protocol.radio_frames import MAX_NOTE_BYTES
from uav_runtime.protocol.search_notes import Delivery, DeliveryAnswer, Greeting, News, Resent
from uav_runtime.routing.routes import WIFI
from uav_runtime.system.identity import aircraft_id
from uav_runtime.system.service import wait_at_most

NO_LINK_PAUSE_S = 0.5
SAMPLES_BEHIND = 2  # A sample takes a second to reach the card, so only more undelivered ones show a backlog.
UNANSWERED = -1  # the number of a note whose answer nobody waits for
# One batch is under way at a time, so its size sets the rate, and also how long a new find may have to wait.
NEW_BYTES = {"wifi": 128_000, "lte": 48_000}
AGAIN_BYTES = {"wifi": 128_000, "lte": 24_000}
AGAIN_WITHIN_S = 2.0  # Even a flood of new finds lets one batch of old ones by this often.
WANTED_AT_ONCE = 8
LARGEST_PIECE_BYTES = 0.9 * MAX_NOTE_BYTES  # The edge would hang up on a larger one, which only a search area can be.


class Courier:
    def __init__(self, uplinks: Uplinks, outbox: Outbox, start: RunStart) -> None:
        self.exchange = Exchange(uplinks, "results", DeliveryAnswer)
        self._uplinks, self._outbox, self._start = uplinks, outbox, start
        self._aircraft = aircraft_id()
        self._undelivered: deque[bytes] = deque(maxlen=SAMPLES_BEHIND + 1)  # the latest samples
        self._news: News | None = None  # while it holds
        self._since: tuple[str, float] | None = None  # as in the last news
        self._decided = 0
        self._asked = False  # for a delivery, even an empty one
        self._said_owes = False
        self._wants_crops = False
        self._again_at = -math.inf  # when it last sent anything again
        uplinks.subscribe("search", self._read_ask)

    @property
    def fault(self) -> Diagnosis | None:
        if self._news and self._news.takes != "all":
            message = (
                f"the edge takes {'only finds' if self._news.takes == 'finds' else 'no results'}: {self._news.why}"
            )
            return Diagnosis("results.refused", "warn", message, "free space on the edge, or raise its store_mb")
        return self.exchange.fault or self._outbox.kept.fault

    def sampled(self, row: OutboxRow | None) -> None:
        """While the outbox is behind, each new sample is also sent ahead of it, so the ground knows where we are."""
        if row is None:
            return
        self._undelivered.append(row.record)
        uplink = self._uplinks.best()
        behind = len(self._undelivered) > SAMPLES_BEHIND and self._news
        if behind and uplink and uplink.connection and uplink.welcome and "state" in uplink.welcome.topics:
            uplink.connection.post("state", notes.encode(self._delivery([row], UNANSWERED)))

    async def run(self) -> None:
        outbox = self._outbox
        while True:
            outbox.stocked.clear()
            uplink = self._uplinks.best()
            worked = uplink is not None and await self._step(uplink)
            outbox.fetching = self._may_fetch(uplink)
            if worked:
                continue
            if outbox.pending or outbox.kept.owed or self._wants_crops or self._asked:
                await wait_at_most(outbox.stocked, NO_LINK_PAUSE_S)
            else:
                await outbox.stocked.wait()

    def _read_ask(self, _: memoryview) -> None:
        self._asked = True
        self._outbox.stocked.set()

    async def _step(self, uplink: Uplink) -> bool:
        """Says whether there was anything to do."""
        if not (uplink.welcome and "search" in uplink.welcome.topics):  # an edge of release 0.1.0
            self._news, self._outbox.kept.owed = None, []
            return await self._send_new(uplink)
        if not self._news:
            await self._greet(uplink)
            return True
        sent = await self._send_new(uplink)
        if self._news and not (self._outbox.pending_finds and time.monotonic() < self._again_at + AGAIN_WITHIN_S):
            sent |= await self._send_again(uplink) or await self._fetch_crops(uplink)
        if self._news and not sent and (self._asked or self._said_owes != bool(self._outbox.kept.owed)):
            await self._deliver(uplink, self._delivery(), [])
            return True
        return sent

    async def _greet(self, uplink: Uplink) -> None:
        outbox = self._outbox
        searches = await outbox.with_kept(Kept.searches)
        since = self._since or ((searches[-1][0].id, 0.0) if searches else None)
        delivery = self._delivery()
        delivery.greeting = Greeting(self._start.at_s, time.time(), searches, since)
        answer = await self.exchange.run(uplink, delivery)
        if answer and (news := answer.news):
            self._decided = await outbox.with_kept(lambda kept: kept.meet(news))
            self._wants_crops = bool(await outbox.with_kept(lambda kept: kept.wanted(1)))
            self._news, self._since, self._said_owes = news, (news.current.id, news.since_s), False

    async def _send_new(self, uplink: Uplink) -> bool:
        outbox, lowest = self._outbox, self._lowest_rank(uplink.budget)
        if not outbox.pending or not (batch := await outbox.take(lowest, NEW_BYTES[uplink.name])):
            return False
        rows = list(filter(is_sound, batch.rows))
        if not rows or await self._deliver(uplink, self._delivery(rows), rows):
            for row in rows:
                while row.record in self._undelivered:  # Any older sample has been delivered or discarded.
                    self._undelivered.popleft()
            await outbox.delivered(batch)
        return True

    async def _send_again(self, uplink: Uplink) -> bool:
        """Only finds and decisions use LTE, unless the drone has no Wi-Fi."""
        outbox, lowest = self._outbox, self._lowest_rank(uplink.budget)
        if uplink.route != WIFI and WIFI in self._uplinks.by_route:
            lowest = max(lowest, FIND)
        if uplink.budget.allowance <= 0 or not any(owed.rank >= lowest for _, owed in outbox.kept.owed):
            return False
        if not (resend := await outbox.with_kept(lambda kept: kept.take(lowest, AGAIN_BYTES[uplink.name]))):
            return True
        rows, rank, began_at = list(filter(is_sound, resend.rows)), resend.left.rank, time.monotonic()
        delivery = self._delivery(rows, packed=rank <= FIND)
        delivery.resent = Resent(resend.search)
        if rank == DECISIONS:
            delivery.resent.decisions = [decoded(row)[0] for row in rows if len(row.record) < LARGEST_PIECE_BYTES]
        elif rank == ELSEWHERE:
            delivery.resent.elsewhere = [each for row in rows for each in decoded(row)]
        if receipt := await self._deliver(uplink, delivery, []):
            await outbox.with_kept(lambda kept: kept.resent(resend, receipt))
        self._again_at = time.monotonic()
        if rank < FIND and self._uplinks.busy():  # Uploads get at least half of the time.
            await wait_at_most(outbox.stocked, self._again_at - began_at)
        return True

    def _may_fetch(self, uplink: Uplink | None) -> bool:
        wifi = uplink is not None and uplink.route == WIFI and uplink.budget.left_pct >= LOW_PCT
        return wifi and self._wants_crops and self._news is not None

    async def _fetch_crops(self, uplink: Uplink) -> bool:
        """Those that did not come with the answers to their finds."""
        outbox = self._outbox
        if not self._may_fetch(uplink):
            return False
        wanted = await outbox.with_kept(lambda kept: kept.wanted(WANTED_AT_ONCE))
        self._wants_crops = bool(wanted)
        if wanted:
            rows = list(filter(is_sound, wanted.values()))
            delivery = self._delivery(rows, packed=False)
            delivery.wanted = [(each.id, not each.crops) for each in map(decoded, rows)]
            await self._deliver(uplink, delivery, rows, instead_of=list(wanted))
        return bool(wanted)

    async def _deliver(
        self, uplink: Uplink, delivery: Delivery, rows: list[OutboxRow], instead_of: Sequence[int] = ()
    ) -> tuple[int, int] | None:
        """Returns the receipt, once the edge has it. `rows` are then kept."""
        news, outbox, self._asked = self._news, self._outbox, False
        if not (answer := await self.exchange.run(uplink, delivery)):
            return None
        if news is None:
            return 0, 0
        if not answer.count:
            self._news = None
            return None
        receipt, self._said_owes = (news.epoch, answer.count), delivery.owes
        if (to_keep := list(rows_to_keep(delivery, rows, answer))) or instead_of:
            keeping = outbox.with_kept(lambda kept: kept.keep(receipt, to_keep, instead_of))
            self._wants_crops |= any(row.rank == WANTED for row in to_keep)
            outbox.fetching = self._may_fetch(uplink)
            # The next delivery says that we have the decisions. Crops that the card refuses are not fetched again.
            if (answer.decisions or instead_of) and not await keeping:
                self._wants_crops = False
        if answer.decisions:
            self._decided = answer.decisions[1]
            self._asked |= uplink.route == WIFI  # which gets the next piece, if there is one
        return receipt

    def _delivery(self, rows: Sequence[OutboxRow] = (), number: int | None = None, packed: bool = True) -> Delivery:
        """An earlier run's rows may have come with a copied card, so they name no aircraft."""
        run, emulated = (rows[0].run, rows[0].emulated) if rows else (self._start.run, False)
        records = zlib.compress(notes.encode([msgspec.Raw(row.record) for row in rows]), 1) if rows and packed else b""
        aircraft = self._aircraft if run == self._start.run else None
        delivery = Delivery(self.exchange.number if number is None else number, run, emulated, records, aircraft)
        if self._news:
            delivery.epoch, delivery.decided = self._news.epoch, self._decided
            delivery.owes = bool(self._outbox.kept.owed)
        return delivery

    def _lowest_rank(self, budget: Budget) -> int:
        """A data budget that runs low carries no overviews, and the last of it is for finds and positions only."""
        if self._news and self._news.takes != "all":
            return FIND if self._news.takes == "finds" else DECISIONS
        return TRACK if budget.allowance <= 0 else ROUTINE if budget.left_pct < LOW_PCT else OVERVIEW
