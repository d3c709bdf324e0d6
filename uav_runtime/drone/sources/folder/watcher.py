"""Notices each picture that comes into a folder, and reads it once it is whole. Files are only ever read."""

import asyncio
import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.files import WatchConfig
from uav_runtime.drone.backlog.card import OVERWRITTEN, REMOVED, Card
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.files import Stamp, Version, read_version
from uav_runtime.drone.capture.placing import Placer, on_monotonic_clock
from uav_runtime.drone.sources.folder.notices import Notices
from uav_runtime.drone.sources.folder.scanner import Scanner, is_raw
from uav_runtime.drone.sources.folder.unplaced import Unplaced
from uav_runtime.drone.status import WatchStatus
from uav_runtime.system.picture_files import shown_name
from uav_runtime.system.service import wait_at_most

LOOK_S = 0.5
SETTLE_S = 0.4  # A file must stay the same for this long, since its writer or a geotagger may come back to it.
RAW_SETTLE_S = 10.0  # A raw file's JPEG may follow it.
GIVE_UP_S = 30.0  # An unfinished file that stays the same this long was cut short for good.
RENAME_S = 2.0  # A file that has gone may turn up under another name within this.
NO_STAMP = (-1, 0)  # No file has this one.


@dataclass(slots=True)
class _Unsettled:
    """A file that has changed, and has not been read since."""

    stamp: Stamp
    after: float  # It got this stamp between these two looks.
    since: float
    whole: bool = False  # It has stayed the same, and only waits for its turn to be read.


class Watcher:
    """It outlasts a reload, so the pictures on their way through it keep their places."""

    def __init__(self, folder: Path, card: Card, placer: Placer) -> None:
        self.folder = folder
        self._card = card
        self._notices = Notices(folder)
        self._scanner = Scanner(folder, self._notices.follow)
        self._unplaced = Unplaced(folder, placer, card)
        self._unreadable: Diagnosis | None = None
        self._complained_at = 0.0
        self._found_at_start: dict[str, Stamp | None] = {}  # The clock may have jumped since these came.
        self._looking: asyncio.Future[dict[str, Stamp | None]] | None = None
        self._looked_at: float | None = None
        self._unsettled: dict[str, _Unsettled] = {}
        self._vanished: dict[Stamp, tuple[str, float]] = {}  # before they were read: the name, and when

    @property
    def unplaced(self) -> int:
        """The pictures that have yet to reach the backlog."""
        unread = self._unsettled.keys() | self._notices.writes.keys()
        return len(unread) + len(self._vanished) + len(self._unplaced.pictures)

    @property
    def settled(self) -> bool:
        """Whether every picture that came while the daemon ran has its place, which only the track in memory gives."""
        live = (each.clues.arrived_at is not None for each in self._unplaced.pictures)
        return not (self._notices.writes or any(live)) and self._unsettled.keys() <= self._found_at_start.keys()

    @property
    def finished(self) -> bool:
        """Whether the whole folder has been seen, and nothing in it waits."""
        return self._looked_at is not None and not self.status().pending and not self._unreadable

    def status(self) -> WatchStatus:
        counts, pending = self._card.ledger.counts, self.unplaced + self._card.pending["folder"]
        return WatchStatus(counts.done, pending, counts.failed, counts.missed, self._scanner.passed_over)

    def faults(self) -> list[Diagnosis | None]:
        name, nothing = self._scanner.first_passed_over, None
        if name and not (self._card.ledger.watched or self.unplaced):
            message = f"the watched folder has no pictures, only other files such as {shown_name(name)}"
            nothing = Diagnosis("watch.no_pictures", "warn", message, "have the camera write stills, as JPEG")
        return [self._unreadable, nothing]

    async def run(self, config: WatchConfig) -> None:
        self._unplaced.trust_camera_clock = config.trust_camera_clock
        look_at = 0.0
        while True:
            await self._read_written()
            if time.monotonic() >= look_at and not self._unplaced.full:  # No file that it found could be read yet.
                await self._look()
                look_at = time.monotonic() + LOOK_S
            await self._unplaced.place()
            await self._give_up_on_gone()
            wake_at = time.monotonic() + SETTLE_S / 4 if self._unplaced.pictures else look_at
            await wait_at_most(self._notices.came, wake_at - time.monotonic())

    def close(self) -> None:
        self._notices.close()

    async def _read_written(self) -> None:
        """Reads a file as soon as its writer has closed it. Each write to a reused name that is not read is a miss."""
        self._notices.came.clear()
        writes = self._notices.writes
        for name, count in list(writes.items()):
            if self._unplaced.full:
                return
            before = self._unplaced.last_stamp(name)
            version = await self._read(name, even_unfinished=False)
            if version is None:  # It is being written again, or has gone. The count waits, and the looks follow it.
                self._unsettled.setdefault(name, _Unsettled(NO_STAMP, time.monotonic(), time.monotonic()))
                continue
            writes[name] -= count
            if not writes[name]:
                del writes[name]
            is_new = self._take(name, version, None)
            if name in self._card.reused and (is_new or version.stamp == before):
                # Each gets a time of its own, since the report takes one name at one time for one picture.
                for _ in range(count - is_new):
                    earlier_s = (self._card.missed["folder"] + 1) / 1e6
                    self._miss(name, version.arrived_s - earlier_s, OVERWRITTEN)

    async def _look(self) -> None:
        """Finds the files of which no notice came, and reads those that have settled."""
        scan = partial(self._scanner.look, set(self._unsettled), self._card.is_known)
        look = self._looking or asyncio.ensure_future(asyncio.to_thread(scan))
        self._looking = look
        await asyncio.wait([look])  # A reload may cut this short, and the next run then waits for the same look.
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
        if self._looked_at is None:
            last_stamp = self._unplaced.last_stamp
            self._found_at_start = {name: stamp for name, stamp in stamps.items() if stamp != last_stamp(name)}
        settled = [name for name, stamp in stamps.items() if self._has_settled(name, stamp, now)]
        for stamp in stamps.values() if self._vanished else ():
            self._vanished.pop(stamp or NO_STAMP, None)  # It was only renamed.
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
            if time.monotonic() - now > 4 * LOOK_S or self._unplaced.full:
                break

    def _has_settled(self, name: str, stamp: Stamp | None, now: float) -> bool:
        """Notes what a look saw of one file. True if it is new, and has stayed the same for long enough to be read."""
        unsettled = self._unsettled.get(name)
        if stamp is None or (is_raw(name) and not self._scanner.lists(name)):
            # Its entry in the ledger stays, since the card may only have been taken out.
            self._notices.writes.pop(name, None)
            if self._unsettled.pop(name, None) and unsettled and unsettled.whole and stamp is None:
                self._vanished[unsettled.stamp] = name, now
            if stamp is None and (entry := self._card.ledger.watched.get(name)):
                self._card.lose(entry)
        elif stamp == self._unplaced.last_stamp(name):
            self._unsettled.pop(name, None)
            if name not in self._unplaced.newest:
                self._card.add(self._card.ledger.watched[name])
        elif unsettled is None or unsettled.stamp != stamp:
            self._unsettled[name] = _Unsettled(stamp, self._looked_at or now, now)
        elif now - unsettled.since >= (RAW_SETTLE_S if is_raw(name) else SETTLE_S):
            unsettled.whole = True
            return True
        return False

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
        now = time.monotonic()
        self._unsettled.pop(name, None)
        was_there = self._found_at_start.pop(name, None) == version.stamp
        # A network file system stamps files by its own clock, so the time is kept between the looks that saw it come.
        earliest, latest = (seen.after, seen.since) if seen else (-math.inf, now)
        arrived_at = None if was_there else min(max(on_monotonic_clock(version.arrived_s), earliest), latest)
        return self._unplaced.add(name, version, arrived_at, settled_at=now if seen else now + SETTLE_S)

    async def _give_up_on_gone(self) -> None:
        """While new names are still being read, any of them may prove to be a renamed file, so wait longer."""
        gone_before = time.monotonic() - (GIVE_UP_S if self._unsettled or self._unplaced.pictures else RENAME_S)
        await self._card.give_up_on_gone(gone_before)
        for stamp, (name, at) in list(self._vanished.items()):
            if at < gone_before:
                del self._vanished[stamp]
                self._miss(name, stamp[1] / 1e9, REMOVED)

    def _miss(self, name: str, time_s: float, why: str) -> None:
        """A picture that was never read. Its place is unknown."""
        self._card.miss("folder", Origin(shown_name(name), time_s, None), 0, why)

    def _complain(self, path: Path, error: OSError) -> None:
        fix = "check watch.folder, and that the daemon's user may read it (`uav-runtime install` grants that)"
        self._unreadable = Diagnosis("watch.folder", "fail", f"cannot read {shown_name(path)}: {error.strerror}", fix)
        self._complained_at = time.monotonic()
