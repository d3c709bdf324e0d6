"""The watched pictures that await examination. Each is tried until it has an answer, or is recorded as missed."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.limits import FILES_AT_ONCE, too_large
from uav_runtime.common.result import Result
from uav_runtime.drone.capture.capture import Capture, Origin
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.sources.folder.files import digest_of, read_file
from uav_runtime.drone.sources.folder.ledger import Entry, Ledger
from uav_runtime.drone.sources.folder.scanner import stamp_of
from uav_runtime.protocol.client_frames import MAX_DEADLINE_S
from uav_runtime.system.picture_files import shown_name
from uav_runtime.system.service import wait_at_most

CRASH_TRIES = 3
RECHECK_S = 0.25
OVERWRITTEN = "the file was overwritten before it was examined"
REMOVED = "the file was removed before it was examined"


@dataclass(slots=True, eq=False)
class Waiting:
    name: str
    entry: Entry
    data: bytes | None = None  # kept in memory, in case the camera uses the name again
    tries: int = 0
    crashes: int = 0
    not_before: float = 0.0
    running: bool = False
    gone_at: float = 0.0  # when its file was last found not to hold it


class Backlog:
    def __init__(self, root: Path, ledger: Ledger, unreadable: Callable[[Path, OSError], None]) -> None:
        self.held_bytes = 0
        self.fault: Diagnosis | None = None
        self._root, self._ledger, self._unreadable = root, ledger, unreadable
        self._waiting: dict[int, Waiting] = {}  # oldest first, by the id of the entry
        self._gone: dict[int, Waiting] = {}  # Their files have gone, but they may turn up under other names.
        self._work = asyncio.Event()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._gone)

    def work_for(self, intake: Intake, workload: str) -> None:
        """Before `run`, and again after a reload."""
        self._intake, self._workload = intake, workload

    def add(self, name: str, entry: Entry, data: bytes | None = None) -> None:
        """Notes that a file of this name holds the picture. It does no harm if that is done, or waits already."""
        if entry.done:
            return
        waiting = self._gone.pop(id(entry), None) or self._waiting.get(id(entry)) or Waiting(name, entry)
        waiting.name = name
        if data and waiting.data is None:
            waiting.data = data
            self.held_bytes += len(data)
        self._waiting[id(entry)] = waiting
        self._work.set()

    def give_up_on_gone(self, gone_before: float) -> None:
        for key, waiting in list(self._gone.items()):
            if waiting.gone_at < gone_before:
                del self._gone[key]
                entry = waiting.entry
                if not entry.missed:
                    entry.missed = True
                    why = REMOVED if self._ledger.entries.get(waiting.name) is entry else OVERWRITTEN
                    self.miss(_origin(waiting), entry.stamp[0], why)

    def miss(self, origin: Origin, size: int, why: str) -> None:
        assert origin.name
        self._intake.refuse(Capture(self._workload, memoryview(b""), lambda: origin, time.monotonic(), 0.0), size, why)
        self._ledger.counts.missed += 1
        self._ledger.save(origin.name)
        self._not_examined(origin.name, why)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(FILES_AT_ONCE):
                group.create_task(self._work_through())

    async def _work_through(self) -> None:
        while True:
            now = time.monotonic()
            ready = (each for each in self._waiting.values() if not each.running and each.not_before <= now)
            if (waiting := next(ready, None)) is None:
                self._work.clear()
                await (wait_at_most(self._work, RECHECK_S) if self._waiting else self._work.wait())
                continue
            waiting.running = True
            try:
                if (data := await self._content(waiting)) is not None:
                    await self._examine(waiting, data)
            finally:
                waiting.running = False

    async def _content(self, waiting: Waiting) -> bytes | None:
        """None if the picture cannot be had now."""
        if waiting.data is not None:
            return waiting.data
        name, entry = waiting.name, waiting.entry

        def read() -> bytes | None:
            found = read_file(self._root / name)
            same = found and (stamp_of(found[1]) == entry.stamp or digest_of(found[0]) == entry.digest)
            return found[0] if found and same else None

        try:
            data = await asyncio.to_thread(read)
        except (FileNotFoundError, NotADirectoryError):
            data = None
        except OSError as error:
            self._unreadable(self._root / name, error)
            waiting.not_before = time.monotonic() + 1.0
            return None
        if data is None and waiting.name == name and waiting.data is None:  # Else it turned up meanwhile.
            waiting.gone_at = time.monotonic()
            self._gone[id(entry)] = self._waiting.pop(id(entry))
        return data

    async def _examine(self, waiting: Waiting, data: bytes) -> None:
        answered = asyncio.Event()

        def respond(result: Result, output: object, crashed: bool) -> None:
            answered.set()
            self._finished(waiting, result, crashed)

        # Each try gets longer, or a picture that needs more than the deadline would never be done.
        deadline_s = min(self._intake.deadlines_s[self._workload] * 2 ** min(waiting.tries, 6), MAX_DEADLINE_S)
        origin = _origin(waiting, on_card=self._ledger.entries.get(waiting.name) is waiting.entry)
        capture = Capture(self._workload, memoryview(data), lambda: origin, time.monotonic(), deadline_s, respond)
        if data:
            self._intake.accept(capture)
        else:
            size = waiting.entry.stamp[0]
            self._intake.refuse(capture, size, too_large(size) if size else "the file is empty")
        await answered.wait()

    def _finished(self, waiting: Waiting, result: Result, crashed: bool) -> None:
        """In the same turn of the loop as the result is recorded, so that both are saved or neither."""
        waiting.tries += 1
        waiting.crashes += crashed
        if result.status in ("expired", "dropped") or (result.status != "ok" and 0 < waiting.crashes < CRASH_TRIES):
            waiting.not_before = time.monotonic() + min(0.25 * 2 ** min(waiting.tries, 8), 60.0)
            return
        entry, counts = waiting.entry, self._ledger.counts
        del self._waiting[id(entry)]
        self.held_bytes -= len(waiting.data or b"")
        counts.done += 1
        counts.failed += result.status != "ok"
        counts.missed -= entry.missed
        entry.done, entry.missed = True, False
        self._ledger.save(waiting.name)
        if result.status != "ok":
            self._not_examined(shown_name(waiting.name), result.error or result.status)

    def _not_examined(self, name: str, why: str) -> None:
        fix = "the report shows each such picture as a gap; have the camera write JPEGs, each under a name of its own"
        self.fault = Diagnosis("watch.missed", "warn", f"{name} was not examined: {why}", fix)


def _origin(waiting: Waiting, on_card: bool = False) -> Origin:
    entry = waiting.entry
    return Origin(shown_name(waiting.name), entry.time_s, entry.position, entry.picture_id, on_card, entry.view)
