"""Takes in the drones' results. The disk is used on one thread, off the event loop."""

import asyncio
import contextlib
import logging
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from uav_runtime.common.picture_check import Crops
from uav_runtime.edge.crops import HeldCrops
from uav_runtime.edge.drones import DroneStream, RunId
from uav_runtime.edge.room import Room
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol import notes
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import MAX_NOTE_BYTES
from uav_runtime.report.runs import Run
from uav_runtime.report.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_WAITING_BYTES = 64_000_000


class Archive:
    def __init__(self, state_dir: Path, fleet: str | None = None, held: HeldCrops | None = None) -> None:
        self.room = Room(state_dir, 5e10)
        self.store = Store(state_dir)
        self.held = HeldCrops() if held is None else held
        self.on_records: Callable[[DroneStream, str, Sequence[TaskRecord | Sample]], None] = lambda *_: None
        self._fleet = fleet
        self._saving_crops = False
        self._thread = ThreadPoolExecutor(1, "archive")
        self._waiting_bytes = 0
        self._closed = False
        self._logged: deque[str] = deque(maxlen=4)  # the last few errors, which are not logged again

    def close(self) -> None:
        self._closed = True  # a task may yet finish, while its worker is being stopped
        self._thread.shutdown()
        with contextlib.suppress(OSError):
            self.held.save(self.store)
        self.store.close()

    def crops(self, run_id: RunId, task_id: int, crops: Crops) -> None:
        self.held.hold((run_id.name, notes.run_name(run_id.run), task_id), crops)
        self.save_crops()

    def save_crops(self) -> None:
        """Call it now and then, so that those which the disk refused are tried again."""

        def done(*_: object) -> None:
            self._saving_crops = False

        if len(self.held) and not self._saving_crops:
            self._saving_crops = True
            self._later(0, lambda: self.held.save(self.store), done)

    def results(self, connection: DroneStream, body: bytes) -> None:
        batch = notes.decode(body, notes.ResultBatch)
        try:
            packed = zlib.decompressobj().decompress(batch.records, MAX_NOTE_BYTES)
        except zlib.error as error:
            raise FrameError(f"malformed note: {error}") from error
        records = notes.decode(packed, list[TaskRecord | Sample])
        self.on_records(connection, batch.run, records)
        run = Run(connection.peer, batch.run, batch.emulated, fleet=self._fleet, aircraft=batch.aircraft)

        def store() -> None:
            self.held.save(self.store)  # A find is acknowledged only when its crops are safe too.
            self.store.add(run.drone, run.name, records, heard=run)

        def answer(_: None, error: str | None) -> None:
            connection.post("results", notes.encode(notes.Stored(batch.number, error)))

        self._later(len(packed), store, answer)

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
