"""Gives the edge a find's picture when it asks, and keeps a copy of those that would otherwise be gone by then."""

import asyncio
import contextlib
import mmap
import time
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.drone.backlog.card import Card
from uav_runtime.transport.partial_files import file_sha256
from uav_runtime.transport.transfer import HeldFile, TransferError

# A program may find something in every frame of a video. Past these limits its pictures are not kept, which spares the
# memory, and leaves the card to the backlog and the results.
MOST_UNWRITTEN_BYTES = 8_000_000
MOST_BPS, MOST_AT_ONCE_BYTES = 2_000_000, 100_000_000


class FindPictures:
    def __init__(self, card: Card) -> None:
        self._card = card
        self._unwritten_bytes = 0
        self._paced_to = 0.0

    def keep(self, workload: str, task_id: int, data: bytes | memoryview) -> None:
        """For the picture of a task that found something, unless the backlog has its file. Call before answering."""
        now, card = time.monotonic(), self._card
        busy = self._unwritten_bytes > MOST_UNWRITTEN_BYTES or self._paced_to > now + MOST_AT_ONCE_BYTES / MOST_BPS
        if busy or card.clock is None:
            return
        if isinstance(data, memoryview) and isinstance(data.obj, mmap.mmap):  # The client will write on it again.
            data = bytes(data)
        self._paced_to = max(self._paced_to, now) + len(data) / MOST_BPS
        self._unwritten_bytes += len(data)
        card.start(self._write(data, workload, f"{card.clock.run}-{task_id}"))

    async def _write(self, data: bytes | memoryview, workload: str, task: str) -> None:
        with contextlib.suppress(UserError):  # A full card has a fault of its own.
            await self._card.copies.write(data, workload, time.time_ns(), task)
        self._unwritten_bytes -= len(data)

    async def find(self, name: str) -> HeldFile:
        """`name` is as `protocol.transfer.picture_name` makes it."""
        card = self._card
        task, _, picture_id = name.partition("/")
        places: list[tuple[Path, bytes]] = [(path, b"") for path in await card.copies.of_task(task)]
        if picture_id:
            places += [(card.path(entry), entry.digest) for entry in await card.ledger.with_id(picture_id)]
        for path, digest in places:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                source = await asyncio.to_thread(_source, path)
                if str(source.sha256).startswith(digest.hex()):  # Another picture may have taken its name.
                    return source
        raise TransferError("it is no longer on the drone's card")


def _source(path: Path) -> HeldFile:
    return HeldFile(path, path.stat().st_size, file_sha256(path))
