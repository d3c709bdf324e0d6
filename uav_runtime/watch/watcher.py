"""Runs a workload once on each picture in a folder. The files are only ever read."""

import asyncio
import contextlib
import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from uav_runtime.config import WatchConfig
from uav_runtime.daemon.intake import Intake
from uav_runtime.daemon.recorder import Picture
from uav_runtime.daemon.sensing import Sensing
from uav_runtime.delivery.outbox import Outbox
from uav_runtime.health import Finding
from uav_runtime.result import Position, Result
from uav_runtime.service import wait_at_most
from uav_runtime.transport.client_frames import MAX_DEADLINE_S
from uav_runtime.transport.framing import MALFORMED
from uav_runtime.watch import picture
from uav_runtime.watch.scanner import Scanner, Stamp
from uav_runtime.workloads.config import MAX_PAYLOAD_BYTES, too_large

LOOK_S = 0.5
SETTLE_S = 0.4  # a file must have stayed the same since the last look
GIVE_UP_S = 30.0  # an unfinished file that stays the same this long was cut short for good
AT_ONCE = 2  # one on board and one on a radio
CRASH_TRIES = 3
_COUNTS = b"/"  # the ledger's key for the totals; no file has this name


class _Entry(msgspec.Struct, array_like=True):
    """A picture in the ledger. Its position is settled when it is first seen, while the track still covers it."""

    stamp: Stamp
    digest: bytes
    time_s: float
    position: Position | None
    done: bool = False


class _Counts(msgspec.Struct, array_like=True):
    done: int = 0
    failed: int = 0  # of those that are done


@dataclass(slots=True)
class _Waiting:
    tries: int = 0
    crashes: int = 0
    not_before: float = 0.0


class Watcher:
    def __init__(self, config: WatchConfig, intake: Intake, sensing: Sensing, outbox: Outbox) -> None:
        self.counts = _Counts()
        self.fault: Finding | None = None
        self._workload = config.workload
        self._intake, self._sensing, self._outbox = intake, sensing, outbox
        self._scanner = Scanner(Path(config.folder))
        self._ledger: dict[str, _Entry] = {}
        self._unsettled: dict[str, tuple[Stamp, float]] = {}  # and since when it has been so
        self._untracked: dict[str, Stamp | None] | None = None  # there at the start: the clock may have jumped since
        self._queue: dict[str, _Waiting] = {}
        self._running: set[str] = set()
        self._work = asyncio.Event()

    @property
    def pending(self) -> int:
        return len(self._unsettled.keys() | self._queue.keys() | self._running)

    async def recall(self) -> None:
        saved = await self._outbox.pictures()
        decode = msgspec.msgpack.Decoder(_Entry).decode
        for name, entry in saved.items():
            with contextlib.suppress(*MALFORMED):  # its picture is run again
                if name == _COUNTS:
                    self.counts = msgspec.msgpack.decode(entry, type=_Counts)
                else:
                    self._ledger[os.fsdecode(name)] = decode(entry)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(AT_ONCE):
                group.create_task(self._work_through())
            while True:
                await self._look()
                await asyncio.sleep(LOOK_S)

    async def _look(self) -> None:
        try:
            stamps = await asyncio.to_thread(self._scanner.look, list(self._unsettled))
        except OSError as error:
            self._complain(self._scanner.root, error)
            return
        if self._scanner.unreadable:
            self._complain(*self._scanner.unreadable)
        elif not self._unsettled:
            self.fault = None
        if self._untracked is None:
            self._untracked = {name: stamp for name, stamp in stamps.items() if name not in self._ledger}
        now, settled = time.monotonic(), []
        for name, stamp in stamps.items():
            entry, seen = self._ledger.get(name), self._unsettled.get(name)
            if stamp is None:  # its entry stays: the card may only have been taken out
                self._unsettled.pop(name, None)
                self._queue.pop(name, None)
            elif entry and entry.stamp == stamp:
                self._unsettled.pop(name, None)
                self._enqueue(name)
            elif seen is None or seen[0] != stamp:
                self._unsettled[name] = (stamp, now)
            elif now - seen[1] >= SETTLE_S:
                settled.append((name, stamp, now - seen[1] >= GIVE_UP_S))
        # Fresh pictures first, as the track will not cover them for ever; a large backlog takes several looks.
        for name, stamp, overdue in sorted(settled, key=lambda each: each[0] in (self._untracked or ())):
            await self._admit(name, stamp, overdue)
            if time.monotonic() - now > 4 * LOOK_S:
                break

    async def _admit(self, name: str, stamp: Stamp, overdue: bool) -> None:
        def examine() -> tuple[bytes, Position | None, float | None] | None:
            data = self._read(name, stamp)
            if data is None or (stamp[0] <= MAX_PAYLOAD_BYTES and picture.looks_unfinished(data) and not overdue):
                return None
            return hashlib.sha256(data).digest()[:12], *picture.taken(data)

        try:
            found = await asyncio.to_thread(examine)
        except OSError as error:
            self._complain(self._scanner.root / name, error)
            return
        if found is None or name in self._running:
            return
        digest, position, camera_s = found
        assert self._untracked is not None
        time_s = camera_s or stamp[1] / 1e9
        if self._untracked.pop(name, None) is None and position is None:
            position = self._sensing.position_at(time.monotonic() - (time.time() - time_s))
        entry = self._ledger.get(name)
        if entry and entry.digest == digest:  # touched or copied again, but the same picture
            entry.stamp = stamp
        else:
            entry = self._ledger[name] = _Entry(stamp, digest, time_s, position)
        del self._unsettled[name]
        self._outbox.note_picture(os.fsencode(name), msgspec.msgpack.encode(entry))
        self._enqueue(name)

    def _enqueue(self, name: str) -> None:
        if not self._ledger[name].done and name not in self._queue and name not in self._running:
            self._queue[name] = _Waiting()
            self._work.set()

    def _read(self, name: str, stamp: Stamp) -> bytes | None:
        """None if the file has changed; empty if it is over the limit."""
        data = (self._scanner.root / name).read_bytes() if stamp[0] <= MAX_PAYLOAD_BYTES else b""
        return data if self._scanner.stamp(name) == stamp else None

    def _complain(self, path: Path, error: OSError) -> None:
        fix = "check watch.folder, and that the daemon's user may read it (`uav-runtime install` grants that)"
        self.fault = Finding("watch.folder", "fail", f"cannot read {_shown(str(path))}: {error.strerror}", fix)

    async def _work_through(self) -> None:
        while True:
            now = time.monotonic()
            name = next((name for name, waiting in self._queue.items() if waiting.not_before <= now), None)
            if name is None:
                self._work.clear()
                await (wait_at_most(self._work, LOOK_S) if self._queue else self._work.wait())
                continue
            self._running.add(name)
            try:
                await self._process(name, self._queue.pop(name))
            finally:
                self._running.discard(name)

    async def _process(self, name: str, waiting: _Waiting) -> None:
        entry = self._ledger[name]
        try:
            data = await asyncio.to_thread(self._read, name, entry.stamp)
        except OSError as error:
            self._complain(self._scanner.root / name, error)
            data = None
        if data is None:  # the next look will tell
            self._unsettled.setdefault(name, (entry.stamp, time.monotonic()))
            return
        answered = asyncio.Event()

        def finished(result: Result, crashed: bool) -> None:
            """In the same turn of the loop as the result is recorded, so that both are saved or neither."""
            answered.set()
            waiting.tries += 1
            waiting.crashes += crashed
            if result.status in ("expired", "dropped") or (result.status != "ok" and 0 < waiting.crashes < CRASH_TRIES):
                waiting.not_before = time.monotonic() + min(0.25 * 2 ** min(waiting.tries, 8), 60.0)
                self._queue[name] = waiting
                return
            entry.done = True
            self.counts.done += 1
            self.counts.failed += result.status != "ok"
            self._outbox.note_picture(os.fsencode(name), msgspec.msgpack.encode(entry))
            self._outbox.note_picture(_COUNTS, msgspec.msgpack.encode(self.counts))

        # Each try gets longer, or a picture that needs more than the deadline would never be done.
        deadline_s = min(self._intake.deadlines_s[self._workload] * 2 ** min(waiting.tries, 6), MAX_DEADLINE_S)
        unusable = too_large(entry.stamp[0]) if entry.stamp[0] > MAX_PAYLOAD_BYTES else None
        about = Picture(_shown(name), entry.time_s, entry.position)
        self._intake.accept_picture(self._workload, memoryview(data), deadline_s, about, unusable, finished)
        await answered.wait()


def _shown(name: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")
