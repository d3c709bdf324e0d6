"""Takes in the drones' results. The disk is used on one thread, off the event loop."""

import asyncio
import logging
import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from uav_runtime.common.picture_check import Crops
from uav_runtime.config.files import STORE_MB
from uav_runtime.edge.crops import HeldCrops
from uav_runtime.edge.deliveries import Deliverer, Deliveries
from uav_runtime.edge.drones import DroneRun, DroneStream, RunId
from uav_runtime.edge.room import Room
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol import notes
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import MAX_NOTE_BYTES
from uav_runtime.protocol.search_notes import ASK, Delivery, DeliveryAnswer
from uav_runtime.report.records.runs import Run
from uav_runtime.report.storage.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_WAITING_BYTES = 64_000_000
LTE_DECISIONS_S = 5.0  # Over LTE they are gathered for this long, which takes fewer bytes.
ASK_AFTER_S = 1.5  # A flying drone delivers more often than this, and so need not be asked.
LONGEST_ASK_PAUSE_S = 30.0


@dataclass
class _Told:
    """What one run of a drone's daemon has been told, by its last delivery."""

    epoch: int | None = None
    decided: int = 0
    decided_at: float = -math.inf
    ask_at: float = 0.0
    pause_s: float = ASK_AFTER_S


class Archive:
    def __init__(
        self, state_dir: Path, fleet: str | None = None, held: HeldCrops | None = None, store_mb: float = STORE_MB
    ) -> None:
        self.room = Room(state_dir, store_mb * 1e6)
        self.held = HeldCrops() if held is None else held
        self.room.measure()
        self.deliveries = Deliveries(state_dir, self.room, self.held)
        self.resending: set[str] = set()  # the drones that have more of a search to bring back
        self.on_records: Callable[[DroneStream, str, Sequence[TaskRecord | Sample]], None] = lambda *_: None
        self._fleet = fleet
        self._told = WeakKeyDictionary[DroneRun, _Told]()
        self._looking = False
        self._thread = ThreadPoolExecutor(1, "archive")
        self._waiting_bytes = 0
        self._closed = False
        self._logged: deque[str] = deque(maxlen=4)  # the last few errors, which are not logged again

    @property
    def store(self) -> Store:
        """The current search's."""
        return self.deliveries.store

    def close(self) -> None:
        self._closed = True  # a task may yet finish, while its worker is being stopped
        self._thread.shutdown()
        self.deliveries.close()

    def crops(self, run_id: RunId, task_id: int, crops: Crops) -> None:
        self.held.hold((run_id.name, notes.run_name(run_id.run), task_id), crops)
        self.look()

    def look(self) -> None:
        """Call it now and then. It follows the searches, and tries again the crops that the disk refused."""

        def done(*_: object) -> None:
            self._looking = False

        if not self._looking:
            self._looking = True
            self._later(0, self.deliveries.look, done)

    async def looked(self) -> None:
        """As `look`, but it returns when that is done."""
        done = asyncio.Event()
        self._later(0, self.deliveries.look, lambda *_: done.set())
        await done.wait()

    def ask(self, connection: DroneStream, now: float) -> None:
        """Asks for a delivery if the drone has news to get with the answer."""
        told, deliveries = self._told.setdefault(connection.run, _Told()), self.deliveries
        decisions = told.decided < deliveries.decided and _gets_decisions(connection, told, now)
        if now >= told.ask_at and (decisions or told.epoch != deliveries.epoch):
            told.ask_at, told.pause_s = now + told.pause_s, min(2 * told.pause_s, LONGEST_ASK_PAUSE_S)
            connection.post("search", ASK)

    def is_behind(self, connection: DroneStream) -> bool:
        """Whether that drone has yet to say that it keeps the current search and its latest decisions."""
        told = self._told.get(connection.run, _Told())
        return told.epoch != self.deliveries.epoch or told.decided < self.deliveries.decided

    def results(self, connection: DroneStream, body: bytes) -> None:
        delivery, now = notes.decode(body, Delivery), time.monotonic()
        try:
            packed = zlib.decompressobj().decompress(delivery.records, MAX_NOTE_BYTES)
        except zlib.error as error:
            raise FrameError(f"malformed note: {error}") from error
        records = notes.decode(packed, list[TaskRecord | Sample]) if packed else []
        self.on_records(connection, delivery.run, [] if delivery.resent else records)
        run = Run(connection.peer, delivery.run, delivery.emulated, fleet=self._fleet, aircraft=delivery.aircraft)
        told, awaited = self._told.setdefault(connection.run, _Told()), delivery.number >= 0
        gets_decisions = awaited and _gets_decisions(connection, told, now)
        sender = Deliverer(notes.run_name(connection.run_number), connection.link == "lte", gets_decisions, time.time())

        def reply(answer: DeliveryAnswer | None, error: str | None) -> None:
            if not awaited:
                return
            if answer:
                self._note(told, delivery, answer)
                (self.resending.add if delivery.owes else self.resending.discard)(connection.peer)
            connection.post("results", notes.encode(answer or notes.Stored(delivery.number, error)))

        self._later(len(body) + len(packed), lambda: self.deliveries.take(sender, run, delivery, records), reply)

    @staticmethod
    def _note(told: _Told, delivery: Delivery, answer: DeliveryAnswer) -> None:
        now = time.monotonic()
        told.epoch, told.decided = answer.news.epoch if answer.news else delivery.epoch, delivery.decided
        told.ask_at, told.pause_s = now + ASK_AFTER_S, ASK_AFTER_S
        if answer.decisions:
            told.decided_at = now

    def _later(self, size: int, write: Callable[[], T], then: Callable[[T | None, str | None], None]) -> None:
        """Run `write` on the disk's thread. `then` gets what it returned, or else why it failed."""

        def finished(future: "asyncio.Future[T]") -> None:
            self._waiting_bytes -= size
            cause = future.exception()
            error = (getattr(cause, "strerror", None) or str(cause) or repr(cause)) if cause else None
            if error and error not in self._logged:
                self._logged.append(error)
                log.error("cannot store what a drone sent: %s", error)
            then(None if cause else future.result(), error)

        if self._waiting_bytes + size <= MAX_WAITING_BYTES and not self._closed:
            self._waiting_bytes += size
            asyncio.get_running_loop().run_in_executor(self._thread, write).add_done_callback(finished)
        else:
            then(None, "its disk cannot keep up")


def _gets_decisions(connection: DroneStream, told: _Told, now: float) -> bool:
    return connection.link != "lte" or now - told.decided_at >= LTE_DECISIONS_S
