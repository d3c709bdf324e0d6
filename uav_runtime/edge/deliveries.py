"""Takes a drone's delivery into the right search, and answers with what the drone is to keep for a spare edge."""

import contextlib
import logging
import secrets
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeGuard

from uav_runtime.common.errors import UserError
from uav_runtime.common.finds import is_find
from uav_runtime.common.picture_check import Crops
from uav_runtime.edge import receipts
from uav_runtime.edge.crops import HeldCrops
from uav_runtime.edge.room import FINDS_ONLY, FULL, WARN, Room
from uav_runtime.flightlog.records import Sample, Taken, TaskRecord
from uav_runtime.protocol.search_notes import Delivery, DeliveryAnswer, Greeting, News, Search, Takes
from uav_runtime.report.records.runs import Run
from uav_runtime.report.searches.catalogue import named
from uav_runtime.report.searches.filing import Filing, Records, lacks_crops
from uav_runtime.report.storage import decisions
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.store import Store

log = logging.getLogger(__name__)

CROP_BYTES = 128_000  # in one answer, unless the drone asks for them
LTE_CROP_SHARE = 0.02  # Over LTE a sheet goes back only if it adds no more than this to what its picture cost.
CLEAR_OF = 0.01  # of the room: so much more must be free before the edge takes more again
CAUGHT_UP_RECORDS = 10  # A batch of no more than this empties a drone's outbox, so its last sample is new.


class Deliverer(NamedTuple):
    run: str  # of the daemon that is connected, which may deliver an earlier one's records
    lte: bool
    gets_decisions: bool
    heard_s: float  # when the note came, by the edge's clock


class Deliveries:
    """Its methods block, are for one thread, and raise OSError if the disk fails. Any thread may read its fields."""

    def __init__(self, state_dir: Path, room: Room, held: HeldCrops) -> None:
        self.filing = Filing(state_dir)
        self.epoch = 0
        self.decided = 0  # the latest version of the current search's decisions
        self.takes: Takes = "all"
        self.late: dict[Search, set[tuple[str, int]]] = defaultdict(set)  # earlier searches' new finds: run and task
        self._room, self._held = room, held
        self._searches: list[Search] = []  # as in this epoch
        self._generations: dict[Store, int] = {}  # of the stores, likewise
        self._heard: set[str] = set()  # the runs of release 0.1.0 that have been heard in this epoch
        self._follow()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._held.save(self.store)
        self.filing.close()

    def look(self) -> None:
        """Call it now and then. It notices what other processes have done, and saves the crops that are held."""
        self._follow()
        try:
            self.decided = self.store.use(decisions.latest_version)
            if self.takes != "nothing":
                self._held.save(self.store)
        finally:
            self._follow()

    def take(self, sender: Deliverer, run: Run, delivery: Delivery, records: Records) -> DeliveryAnswer:
        self._follow()
        if delivery.greeting:
            return DeliveryAnswer(delivery.number, news=self._greet(sender, run, delivery.greeting))
        if delivery.epoch is None:
            self._hear_earlier_release(sender, run, records)
        elif delivery.epoch != self.epoch:
            return DeliveryAnswer(delivery.number)
        if records and (self.takes == "nothing" or (delivery.epoch is None and not self._may_take(records))):
            raise OSError(self._room.cause)
        epoch, answer = self.epoch, self._file(sender, run, delivery, records)
        self._follow(room=False)
        return answer if epoch == self.epoch else DeliveryAnswer(delivery.number)

    def _may_take(self, records: Records) -> bool:
        return self.takes == "all" or any(map(_is_find, records))

    def _follow(self, room: bool = True) -> None:
        """Begins a new epoch if anything that the drones were told no longer holds."""
        filing = self.filing
        filing.follow()
        self.store = filing.store(filing.searches[-1])
        takes = self._takes() if room else self.takes
        replaced = any(self._generations.get(each, 0) != each.generation for each in filing.open.values())
        if replaced or (filing.searches, takes) != (self._searches, self.takes):
            if self._searches and self._searches[-1].id != filing.searches[-1].id:
                self.late, self.decided = defaultdict(set), 0
            if replaced:
                filing.forget()
            self.epoch, self._searches, self.takes = secrets.randbits(32), filing.searches, takes
            self._generations = {each: each.generation for each in filing.open.values()}
            self._heard.clear()

    def _takes(self) -> Takes:
        room = self._room
        for store in self.filing.open.values():
            room.resized(store.path)
            if room.share < WARN:
                store.shrink()
                room.resized(store.path)
        if room.share <= FULL + CLEAR_OF * (self.takes == "nothing"):
            return "nothing"
        return "finds" if room.share <= FINDS_ONLY + CLEAR_OF * (self.takes != "all") else "all"

    def _greet(self, sender: Deliverer, run: Run, greeting: Greeting) -> News:
        filing, known = self.filing, {each.id for each in self._searches}
        try:
            for search, _ in greeting.searches:
                filing.catalogue.learn(search)
        except UserError as error:
            raise OSError(str(error)) from error
        filing.follow()
        counts = {}
        for search, receipt in greeting.searches:
            store = filing.store(search)
            counts[search.id] = store.use(receipts.counts)
            if search.id not in known or (receipt and counts[search.id].get(receipt[0], 0) < receipt[1]):
                store.use(decisions.take_over)
        self._follow()
        now = Taken(run.name, greeting.at_s, greeting.time_s)
        since_s = filing.timelines.hear(run.drone, now, sender.heard_s, self._searches, greeting.since)
        filing.timelines.save()
        cause = None if self.takes == "all" else self._room.cause
        return News(self.epoch, self._searches[-1], since_s, counts, self.takes, cause)

    def _hear_earlier_release(self, sender: Deliverer, run: Run, records: Records) -> None:
        """Such a drone does not greet."""
        samples = [each for each in records if isinstance(each, Sample)]
        if samples and run.name == sender.run and run.name not in self._heard and len(records) <= CAUGHT_UP_RECORDS:
            now = Taken(run.name, samples[-1].at_s, samples[-1].time_s)
            self.filing.timelines.hear(run.drone, now, sender.heard_s, self._searches)
            self._heard.add(run.name)

    def _file(self, sender: Deliverer, run: Run, delivery: Delivery, records: Records) -> DeliveryAnswer:
        filing, resent, answer = self.filing, delivery.resent, DeliveryAnswer(delivery.number, count=1)
        search = named(self._searches, resent.search) if resent else self._searches[-1]
        if self.takes != "nothing":
            self._held.save(self.store)  # A find is acknowledged only when its crops are safe too.
        if resent:
            self._restore(search, run, delivery)
        else:
            answer.passed = self._file_earlier(run, records)
            passed = set(answer.passed)
            records = [each for index, each in enumerate(records) if index not in passed]
        if sender.gets_decisions and delivery.epoch is not None and search is self._searches[-1]:
            piece, version = self.store.use(lambda database: decisions.changes_since(database, delivery.decided))
            answer.decisions = (piece, version) if piece else None
        store = filing.store(search)
        generation = self._generations.setdefault(store, store.generation)

        def count(database: ResultsDatabase) -> None:
            if store.generation == generation:  # A store that has just started afresh has nothing else of this epoch.
                answer.count = receipts.count_one(database, self.epoch)

        if records:
            filing.put(search, run, records, heard=not resent, also=count)
        answer.elsewhere = filing.account(run.drone, run.name).get(search.id, []) if not resent else []
        if not records and (resent or answer.decisions or answer.elsewhere or delivery.wanted):
            filing.store(search).write(count)
        if not resent and delivery.epoch is not None:
            answer.crops = self._crops(sender, run, delivery, records)
        filing.timelines.save()
        return answer

    def _file_earlier(self, run: Run, records: Records) -> list[int]:
        """Stores those that belong to earlier searches, and returns their indices."""
        passed = []
        for search, indices in self.filing.sort(run.drone, run.name, records).items():
            if search.id != self._searches[-1].id:
                part = [records[each] for each in indices]
                if self.filing.put(search, run, part, heard=True):
                    self.late[search] |= {(run.name, each.id) for each in part if _is_find(each)}
                passed += indices
        return passed

    def _restore(self, search: Search, run: Run, delivery: Delivery) -> None:
        assert delivery.resent
        store = self.filing.store(search)
        for piece in delivery.resent.decisions:
            try:
                store.use(partial(decisions.restore, piece=piece))
            except ValueError as error:
                log.error("passed over what %s kept of the finds' numbers and verdicts: %s", run.drone, error)
        if delivery.resent.elsewhere:
            store.describe(Run(run.drone, run.name, elsewhere=delivery.resent.elsewhere))

    def _crops(self, sender: Deliverer, run: Run, delivery: Delivery, records: Records) -> dict[int, Crops]:
        finds = [each for each in records if lacks_crops(each)]
        tasks = [each.id for each in finds] + [task for task, _ in delivery.wanted]
        found = self.store.crops([(run.drone, run.name, task) for task in tasks]) if tasks else {}
        by_task, sent, room = {key[2]: crops for key, crops in found.items()}, {}, CROP_BYTES
        for task, with_sheet in delivery.wanted:
            if crops := by_task.get(task):
                sent[task] = crops if with_sheet else Crops(None, crops.overview)
        for whole in (False,) if sender.lte else (False, True):  # All the sheets come before any overview.
            for find in finds:
                if crops := by_task.get(find.id):
                    size = len((crops.overview if whole else crops.sheet) or b"")
                    if 0 < size <= min(room, LTE_CROP_SHARE * find.size if sender.lte else room):
                        sent[find.id], room = crops if whole else Crops(crops.sheet), room - size
        return sent


def _is_find(record: TaskRecord | Sample) -> TypeGuard[TaskRecord]:
    return isinstance(record, TaskRecord) and is_find(record.result.output, record.output_omitted)
