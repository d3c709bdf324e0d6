"""Keeps the frames that had finds, as JPEG files in the state folder. The oldest make way for the newest."""

import asyncio
import contextlib
import re
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.system.storage import disk_fault, write_atomically

FOLDER = "frames"
SPARE_BYTES = 200_000_000  # of the card, which the flight log and the unsent results need more
MAX_UNWRITTEN = 16  # frames that wait in memory for a slow card
AFTER_CLEARING = 0.95  # Clearing to this share of the bound saves listing the folder for every frame.
# The number orders them, since a Pi's clock may be unset. No other file in the folder is ever deleted.
_NAME = re.compile(r"(\d{6,})-\d{8}T\d{6}Z\.jpg")


class KeptFrames:
    def __init__(self, state_dir: Path) -> None:
        self.limit_bytes = 0
        self.count = 0  # since the daemon started
        self._folder = state_dir / FOLDER
        self._thread = ThreadPoolExecutor(1, "frames")
        self._writes: list[Future[None]] = []
        self._last_number = self._used_bytes = 0
        self._full: Diagnosis | None = None
        self._unwritten: Diagnosis | None = None

    def faults(self) -> list[Diagnosis | None]:
        return [self._full, self._unwritten]

    async def recall(self) -> None:
        with contextlib.suppress(OSError):  # The first write reports it.
            files = await asyncio.wrap_future(self._thread.submit(self._files))
            self._last_number = max([self._last_number, *(number for number, _, _ in files)])

    def keep(self, jpeg: bytes, time_s: float) -> str | None:
        """The name, within the state folder, that it is about to have. None if it will not be kept."""
        self._writes = [each for each in self._writes if not each.done()]
        if len(jpeg) > self.limit_bytes:
            self._full = self._full_fault("a frame with a find was too large to keep") if self.limit_bytes else None
            return None
        if len(self._writes) >= MAX_UNWRITTEN:
            message = f"frames with finds come faster than {self._folder} takes them, so some are not kept"
            self._unwritten = Diagnosis("disk.write", "fail", message, "use a faster card")
            return None
        self._last_number += 1
        name = f"{self._last_number:06d}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(time_s))}.jpg"
        self._writes.append(self._thread.submit(self._write, self._folder / name, jpeg))
        return f"{FOLDER}/{name}"

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    def _files(self) -> list[tuple[int, Path, int]]:
        """Each frame's number, path and size, oldest first. It counts them anew, as the user may have taken some."""
        named = ((_NAME.fullmatch(path.name), path) for path in self._folder.glob("*.jpg"))
        files = sorted((int(match[1]), path, path.stat().st_size) for match, path in named if match)
        self._used_bytes = sum(size for _, _, size in files)
        return files

    def _write(self, path: Path, jpeg: bytes) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            self._make_room(len(jpeg))
            write_atomically(path, jpeg)
        except OSError as error:
            self._unwritten = disk_fault(self._folder, error)
        else:
            self._unwritten, self._used_bytes, self.count = None, self._used_bytes + len(jpeg), self.count + 1

    def _make_room(self, size: int) -> None:
        def bound() -> int:
            return min(self.limit_bytes, self._used_bytes + shutil.disk_usage(self._folder).free - SPARE_BYTES)

        if self._used_bytes + size <= bound():
            if self._used_bytes < bound() / 2:
                self._full = None
            return
        files = self._files()
        if self._used_bytes + size <= (most := bound()):
            self._full = None
            return
        self._full = self._full_fault("the oldest frames with finds are being deleted")
        for _, path, its_size in files:
            if self._used_bytes + size <= AFTER_CLEARING * most:
                break
            path.unlink(missing_ok=True)
            self._used_bytes -= its_size

    def _full_fault(self, outcome: str) -> Diagnosis:
        message = f"{self._folder} has reached camera.keep_mb, or the card is nearly full: {outcome}"
        return Diagnosis("camera.frames", "warn", message, "move the frames off the drone, or raise camera.keep_mb")
