"""Notices each picture that comes into a folder, places it, and adds it to the backlog. Files are only ever read."""

import asyncio
import contextlib
import math
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.files import WatchConfig
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.placing import Clues, Placer, on_monotonic_clock
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.sources.folder.backlog import OVERWRITTEN, REMOVED, Backlog
from uav_runtime.drone.sources.folder.files import Version, read_version
from uav_runtime.drone.sources.folder.ledger import Entry, Ledger
from uav_runtime.drone.sources.folder.notices import Notices
from uav_runtime.drone.sources.folder.scanner import Scanner, Stamp, is_raw
from uav_runtime.drone.status import WatchStatus
from uav_runtime.system.picture_files import shown_name
from uav_runtime.system.service import wait_at_most

LOOK_S = 0.5
SETTLE_S = 0.4  # A file must stay the same for this long, since its writer or a geotagger may come back to it.
RAW_SETTLE_S = 10.0  # A raw file's JPEG may follow it.
GIVE_UP_S = 30.0  # An unfinished file that stays the same this long was cut short for good.
CLOCK_WAIT_S = 30.0  # the longest that a picture waits for others to show what its camera's clock says
CAMERA_QUIET_S = 12.0  # After this long with no picture, no more are waited for.
RENAME_S = 2.0  # A file that has gone may turn up under another name within this.
HELD_BYTES = 24_000_000  # New pictures stay in memory up to this, so that overwriting their files loses nothing.


@dataclass(slots=True)
class _Unsettled:
    """A file that has changed, and has not been read since."""

    stamp: Stamp
    after: float  # It got this stamp between these two looks.
    since: float
    whole: bool = False  # It has stayed the same, and only waits for its turn to be read.


@dataclass(slots=True)
class _Arrived:
    """A picture that has been read, and has no place yet."""

    name: str
    version: Version
    clues: Clues
    read_at: float
    settled_at: float


class Watcher:
    """It outlasts a reload, so the pictures on their way through it keep their places."""

    def __init__(self, folder: Path, outbox: Outbox, placer: Placer) -> None:
        self.folder = folder
        self.ledger = Ledger(outbox)
        self._placer = placer
        self._notices = Notices(folder)
        self._scanner = Scanner(folder, self._notices.follow)
        self._backlog = Backlog(folder, self.ledger, self._complain)
        self._trust_camera_clock = False
        self._unreadable: Diagnosis | None = None
        self._complained_at = 0.0
        self._found_at_start: dict[str, Stamp | None] | None = None  # The clock may have jumped since they came.
        self._looking: asyncio.Future[dict[str, Stamp | None]] | None = None
        self._looked_at: float | None = None
        self._unsettled: dict[str, _Unsettled] = {}
        self._vanished: dict[Stamp, tuple[str, float]] = {}  # before they were read: the name, and when
        self._arrived: deque[_Arrived] = deque()
        self._newest: dict[str, _Arrived] = {}  # of those, by name
        self._arrived_bytes = 0
        self._reused: set[str] = set()  # names that have held more than one picture

    @property
    def pending(self) -> int:
        unread = self._unsettled.keys() | self._notices.writes.keys()
        return len(unread) + len(self._vanished) + len(self._arrived) + len(self._backlog)

    @property
    def finished(self) -> bool:
        """Whether the whole folder has been seen, and nothing in it waits."""
        return self._looked_at is not None and not self.pending and not self._unreadable

    def status(self) -> WatchStatus:
        counts = self.ledger.counts
        return WatchStatus(counts.done, self.pending, counts.failed, counts.missed, self._scanner.passed_over)

    def faults(self) -> list[Diagnosis | None]:
        name, nothing = self._scanner.first_passed_over, None
        if name and not (self.ledger.entries or self.pending):
            message = f"the watched folder has no pictures, only other files such as {shown_name(name)}"
            nothing = Diagnosis("watch.no_pictures", "warn", message, "have the camera write stills, as JPEG")
        return [self._unreadable, self._backlog.fault, nothing]

    async def recall(self) -> None:
        await self.ledger.recall()
        for name, entry in self.ledger.entries.items():
            if not entry.missed:  # If its file has gone since, the backlog finds that out.
                self._backlog.add(name, entry)

    async def run(self, config: WatchConfig, intake: Intake) -> None:
        self._trust_camera_clock = config.trust_camera_clock
        self._backlog.work_for(intake, config.workload)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._backlog.run())
            look_at = 0.0
            while True:
                await self._read_written()
                if time.monotonic() >= look_at:
                    await self._look()
                    look_at = time.monotonic() + LOOK_S
                await self._admit_placed()
                self._give_up_on_gone()
                wake_at = min(look_at, time.monotonic() + SETTLE_S / 4) if self._arrived else look_at
                await wait_at_most(self._notices.came, wake_at - time.monotonic())

    def close(self) -> None:
        self._notices.close()

    async def _read_written(self) -> None:
        """Reads a file as soon as its writer has closed it. Each write to a reused name that is not read is a miss."""
        self._notices.came.clear()
        writes = self._notices.writes
        for name, count in list(writes.items()):
            before = self._last_stamp(name)
            version = await self._read(name, even_unfinished=False)
            if version is None:  # It is being written again, or has gone. The count waits, and the looks follow it.
                self._unsettled.setdefault(name, _Unsettled((-1, 0), time.monotonic(), time.monotonic()))
                continue
            writes[name] -= count
            if not writes[name]:
                del writes[name]
            is_new = self._take(name, version, None)
            if name in self._reused and (is_new or version.stamp == before):
                for earlier in range(1, count - is_new + 1):  # The report takes equal times for one picture.
                    self._miss(name, version.arrived_s - earlier / 1000, OVERWRITTEN)

    async def _look(self) -> None:
        """Finds the files of which no notice came, and reads those that have settled."""
        look = self._looking or asyncio.ensure_future(asyncio.to_thread(self._scanner.look, list(self._unsettled)))
        self._looking = look
        await asyncio.wait([look])  # A reload may cut this short, and the next run then takes the same look's news.
        self._looking = None
        try:
            stamps = look.result()
        except OSError as error:
            self._complain(self.folder, error)
            return
        now = time.monotonic()
        if self._scanner.unreadable:
            self._complain(*self._scanner.unreadable)
        elif now - self._complained_at > 3 * LOOK_S:
            self._unreadable = None
        if self._found_at_start is None:
            self._found_at_start = {name: stamp for name, stamp in stamps.items() if stamp != self._last_stamp(name)}
        settled = [name for name, stamp in stamps.items() if self._has_settled(name, stamp, now)]
        for stamp in stamps.values() if self._vanished else ():
            self._vanished.pop(stamp or (-1, 0), None)  # It was only renamed.
        self._looked_at = now
        # Fresh pictures first, as the track will not cover them for ever. A large backlog takes several looks.
        for name in sorted(settled, key=self._found_at_start.__contains__):
            await self._read_written()
            if unsettled := self._unsettled.get(name):
                overdue = now - unsettled.since >= GIVE_UP_S
                version = await self._read(name, even_unfinished=overdue)
                unsettled.whole = version is not None
                if version and version.stamp == unsettled.stamp:
                    self._take(name, version, unsettled)
                    if overdue:
                        self._notices.writes.pop(name, None)
            if time.monotonic() - now > 4 * LOOK_S:
                break

    def _has_settled(self, name: str, stamp: Stamp | None, now: float) -> bool:
        """Notes what a look saw of one file. True if it is new, and has stayed the same for long enough to be read."""
        unsettled = self._unsettled.get(name)
        if stamp is None or (is_raw(name) and not self._scanner.lists(name)):
            # Its entry in the ledger stays, since the card may only have been taken out.
            self._notices.writes.pop(name, None)
            if self._unsettled.pop(name, None) and unsettled and unsettled.whole and stamp is None:
                self._vanished[unsettled.stamp] = name, now
        elif stamp == self._last_stamp(name):
            self._unsettled.pop(name, None)
            if name not in self._newest:
                self._backlog.add(name, self.ledger.entries[name])
        elif unsettled is None or unsettled.stamp != stamp:
            self._unsettled[name] = _Unsettled(stamp, self._looked_at or now, now)
        elif now - unsettled.since >= (RAW_SETTLE_S if is_raw(name) else SETTLE_S):
            unsettled.whole = True
            return True
        return False

    def _last_stamp(self, name: str) -> Stamp | None:
        last = self._newest[name].version if name in self._newest else self.ledger.entries.get(name)
        return last.stamp if last else None

    async def _read(self, name: str, even_unfinished: bool) -> Version | None:
        try:
            return await asyncio.to_thread(read_version, self.folder / name, even_unfinished)
        except FileNotFoundError:
            return None
        except OSError as error:
            self._complain(self.folder / name, error)
            return None

    def _take(self, name: str, version: Version, seen: _Unsettled | None) -> bool:
        """Whether it is a picture that this name has not held before. `seen` is None if a notice told of it."""
        now, newest, entry = time.monotonic(), self._newest.get(name), self.ledger.entries.get(name)
        self._unsettled.pop(name, None)
        if not newest and entry and entry.digest == version.digest:  # It was touched, or copied in again.
            self.ledger.restamp(name, version.stamp)
            self._backlog.add(name, entry)
            return False
        was_there = (self._found_at_start or {}).pop(name, None) == version.stamp
        is_new = not (newest and version.continues(newest.version))
        if newest and not is_new:
            arrived_at = newest.clues.arrived_at
            self._arrived.remove(newest)
            self._arrived_bytes -= len(newest.version.data or b"")
        else:
            # A network file system stamps files by its own clock, so the stamp is held to what the looks saw.
            earliest, latest = (seen.after, seen.since) if seen else (-math.inf, now)
            arrived_at = None if was_there else min(max(on_monotonic_clock(version.arrived_s), earliest), latest)
            if newest or entry:
                self._reused.add(name)
        if was_there or self._arrived_bytes + self._backlog.held_bytes + version.stamp[0] > HELD_BYTES:
            version.data = None
        written_at = on_monotonic_clock(version.stamp[1] / 1e9)
        clues = Clues(version.tags, arrived_at, None, written_at, self._trust_camera_clock)
        self._placer.arrived(clues)
        self._newest[name] = _Arrived(name, version, clues, now, now if seen else now + SETTLE_S)
        self._arrived.append(self._newest[name])
        self._arrived_bytes += len(version.data or b"")
        return is_new

    async def _admit_placed(self) -> None:
        """In the order of their arrival."""
        began_at = time.monotonic()
        while self._arrived and (now := time.monotonic()) - began_at < LOOK_S:
            oldest = self._arrived[0]
            out_of_time = now - oldest.read_at > CLOCK_WAIT_S or now - self._arrived[-1].read_at > CAMERA_QUIET_S
            if now < oldest.settled_at or not (out_of_time or self._placer.can_place(oldest.clues)):
                return
            name, version = oldest.name, oldest.version
            others = [other for other in self.ledger.names_of(version.digest, version.stamp)[-8:] if other != name]
            await asyncio.sleep(0)
            entry = await self._under_another_name(name, others) if others else None
            if entry is None:
                place = self._placer.place(oldest.clues)
                entry = Entry(version.stamp, version.digest, *place, picture_id=version.picture_id)
            self._arrived.popleft()
            self._arrived_bytes -= len(version.data or b"")
            if self._newest[name] is oldest:
                del self._newest[name]
            self.ledger.put(name, entry)
            self._backlog.add(name, entry, version.data)

    async def _under_another_name(self, name: str, others: list[str]) -> Entry | None:
        """The picture's entry, if its file or folder was renamed, or is linked to from two places."""

        def find() -> tuple[str, bool] | None:
            for other in others:
                with contextlib.suppress(OSError):
                    if not (self.folder / other).exists():
                        return other, True
                    if (self.folder / other).samefile(self.folder / name):
                        return other, False
            return None

        if not (found := await asyncio.to_thread(find)):
            return None
        other, renamed = found
        entry = self.ledger.entries[other]
        if renamed:
            self.ledger.remove(other)
            return entry
        return Entry(entry.stamp, entry.digest, entry.time_s, entry.position, done=True)

    def _give_up_on_gone(self) -> None:
        """While new names are still being read, any of them may prove to be a renamed file, so wait longer."""
        gone_before = time.monotonic() - (GIVE_UP_S if self._unsettled or self._arrived else RENAME_S)
        self._backlog.give_up_on_gone(gone_before)
        for stamp, (name, at) in list(self._vanished.items()):
            if at < gone_before:
                del self._vanished[stamp]
                self._miss(name, stamp[1] / 1e9, REMOVED)

    def _miss(self, name: str, time_s: float, why: str) -> None:
        """A picture that was never read. Its place is unknown."""
        self._backlog.miss(Origin(shown_name(name), time_s, None), 0, why)

    def _complain(self, path: Path, error: OSError) -> None:
        fix = "check watch.folder, and that the daemon's user may read it (`uav-runtime install` grants that)"
        self._unreadable = Diagnosis("watch.folder", "fail", f"cannot read {shown_name(path)}: {error.strerror}", fix)
        self._complained_at = time.monotonic()
