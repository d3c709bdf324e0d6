"""Our own copies of pictures, as files in the state folder, within a bound. No other file is ever deleted."""

import asyncio
import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.drone.backlog.ledger import COPIES_FOLDER, COPY
from uav_runtime.drone.capture.containers import Data
from uav_runtime.drone.capture.files import Stamp, stamp_of
from uav_runtime.system.storage import disk_fault, write_atomically

MOST_RESERVED = 0.1  # of the card, however much the logs and the outbox may take
MOST_CLEARABLE = 5000  # A few flights' worth. Each takes memory.
MOST_OF_TASKS = 2000
RECOUNT_S = 2.0  # While there is no room, the folder is listed this often, since the user may have taken files away.
NEARLY_FULL = 0.8  # of the room, in copies that cannot be deleted
# The number orders them, since a Pi's clock may be unset. The workload is there in case the ledger is lost.
# The copy of a task's picture, which is kept only to be looked at, has the task's run and number after that.
_NAME = re.compile(r"(\d{6,18})-(\w[\w.-]*)(?:\+[0-9a-f]{16}-\d+)?\.(?:jpg|bin)")
_UNFINISHED = re.compile(rf"\.{_NAME.pattern}\.partial")
FULL_FIX = "let the backlog finish, move the pictures with finds out of that folder, or raise backlog_mb"


def copy_path(state_dir: Path, name: str) -> Path:
    return state_dir / COPIES_FOLDER / name.removeprefix(COPY)


def workload_of(name: str) -> str:
    return name.partition("-")[2].rpartition(".")[0]


def is_of_task(name: str) -> bool:
    return "+" in name


def list_copies(state_dir: Path) -> dict[str, int]:
    """Their sizes by name, oldest first. Blocking; raises OSError."""
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(state_dir / COPIES_FOLDER) as files:
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                if match := _NAME.fullmatch(file.name):
                    found.append((int(match[1]), COPY + file.name, file.stat().st_size))
    return {name: size for _, name, size in sorted(found)}


class Copies:
    def __init__(self, state_dir: Path, deleted: Callable[[str], None]) -> None:
        self.limit_bytes = 0
        self.reserved_bytes = 0  # of the card's free space, for the flight log and the outbox
        self.used_bytes = 0
        self.room_bytes: int | None = None  # for more, once all that may be deleted has been
        self.folder = state_dir / COPIES_FOLDER
        self._state_dir, self._deleted = state_dir, deleted
        # Sizes by name, in the order in which they go: those with nothing in them, and then those of tasks.
        self._empty: dict[str, int] = {}
        self._of_tasks: dict[str, int] = {}
        self._clearable_bytes = self._last_number = 0
        self._counted_at = 0.0
        self._disk = asyncio.Lock()

    @property
    def fault(self) -> Diagnosis | None:
        held = self.used_bytes - self._clearable_bytes
        if self.room_bytes is None or held <= NEARLY_FULL * (held + self.room_bytes):
            return None
        message = f"{self.folder} has room for only {self.room_bytes / 1e6:.0f} MB more of pictures"
        return Diagnosis("backlog.full", "warn", message, FULL_FIX)

    async def recall(self, known: list[str]) -> dict[str, int]:
        """The files that are there. `known` are the names in the ledger, which are not used again. Raises OSError."""
        numbers = (int(match[1]) for name in known if (match := _NAME.fullmatch(name.removeprefix(COPY))))
        self._last_number = max(numbers, default=0)
        await asyncio.to_thread(self._sweep)
        return await self._count()

    def may_delete(self, name: str, size: int) -> None:
        self.must_keep(name)
        (self._of_tasks if is_of_task(name) else self._empty)[name] = size
        self._clearable_bytes += size

    def must_keep(self, name: str) -> None:
        self._clearable_bytes -= self._empty.pop(name, 0) + self._of_tasks.pop(name, 0)

    async def of_task(self, task: str) -> list[Path]:
        """`task` is its run and number."""
        async with self._disk:  # It may be being written.
            return [copy_path(self._state_dir, name) for name in self._of_tasks if f"+{task}." in name]

    async def write(self, data: Data, workload: str, modified_ns: int, task: str = "") -> tuple[str, Stamp]:
        """Returns its name once it is on the card. Raises `UserError` if it cannot be."""
        async with self._disk:
            try:
                if not await self._make_room(len(data)):
                    raise UserError(
                        f"there is no room for it in {self.folder}, which holds {self.used_bytes / 1e6:.0f} MB: "
                        "the card is nearly full, or backlog_mb is reached"
                    )
                suffix, self._last_number = "jpg" if data[:2] == b"\xff\xd8" else "bin", self._last_number + 1
                name = f"{COPY}{self._last_number:06d}-{workload}{task and '+'}{task}.{suffix}"
                stamp = await asyncio.to_thread(self._write, copy_path(self._state_dir, name), data, modified_ns)
            except OSError as error:
                raise UserError(disk_fault(self.folder, error).message) from error
            self.used_bytes += len(data)
            if task:
                self.may_delete(name, len(data))
            return name, stamp

    async def withdraw(self, name: str, size: int) -> None:
        """Deletes a copy that turned out not to be wanted."""
        async with self._disk:
            with contextlib.suppress(OSError):
                await self._delete({name: size})

    async def tend(self) -> None:
        """Gives back the card's reserve if other files have eaten into it."""
        if self.used_bytes:
            async with self._disk:
                with contextlib.suppress(OSError):
                    await self._make_room(0)

    async def _make_room(self, size: int) -> bool:
        total, _, free = await asyncio.to_thread(shutil.disk_usage, self._state_dir)
        on_card = free - min(self.reserved_bytes, int(MOST_RESERVED * total))

        def room_bytes() -> int:
            return min(self.limit_bytes - self.used_bytes, on_card) + self._clearable_bytes

        doubtful = room_bytes() < size or (self.fault and not size)
        if doubtful and time.monotonic() - self._counted_at > RECOUNT_S:
            await self._count()
        room, going = room_bytes(), {}
        fits = size <= room
        self.room_bytes = max(room - size * fits, 0)
        for sizes, most in ((self._empty, MOST_CLEARABLE), (self._of_tasks, MOST_OF_TASKS)):
            while sizes and (self._clearable_bytes > room - size * fits or len(sizes) > most):
                name = next(iter(sizes))
                going[name] = sizes[name]
                self.must_keep(name)
        if going:
            await self._delete(going)
        return fits

    async def _delete(self, sizes: dict[str, int]) -> None:
        def unlink() -> None:
            for name in sizes:
                copy_path(self._state_dir, name).unlink(missing_ok=True)

        await asyncio.to_thread(unlink)
        self.used_bytes -= sum(sizes.values())
        for name in sizes:
            self._deleted(name)

    async def _count(self) -> dict[str, int]:
        sizes = await asyncio.to_thread(list_copies, self._state_dir)
        for name in [name for name in (*self._empty, *self._of_tasks) if name not in sizes]:
            self.must_keep(name)
        self.used_bytes = sum(sizes.values())
        self._counted_at = time.monotonic()
        if sizes:
            self._last_number = max(self._last_number, int(next(reversed(sizes))[1:].partition("-")[0]))
        return sizes

    def _write(self, path: Path, data: Data, modified_ns: int) -> Stamp:
        self.folder.mkdir(exist_ok=True)
        try:
            write_atomically(path, data)
        except OSError:
            self._sweep()
            raise
        with contextlib.suppress(OSError, OverflowError):
            os.utime(path, ns=(modified_ns, modified_ns))  # It is part of the picture's identity.
        return stamp_of(path.stat())

    def _sweep(self) -> None:
        """Deletes what a kill or a full card left half written."""
        with contextlib.suppress(OSError):
            for path in self.folder.glob(".*.partial"):
                if _UNFINISHED.fullmatch(path.name):
                    path.unlink()
