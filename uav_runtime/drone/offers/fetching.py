"""Gets the files of an offer onto the card: from the drone's own config if it has them, and else from the edge."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.delivery.transfers import Transfers, claim_room
from uav_runtime.protocol.offers import SMALL_BYTES, Content, File
from uav_runtime.transport.partial_files import file_sha256
from uav_runtime.transport.transfer import Progress
from uav_runtime.workloads.offered_files import OfferedFiles


@dataclass
class Fetches:
    """Of the files of one item that the card lacked."""

    lte_allowed: Callable[[], bool]  # by the operator
    files: dict[File, Progress] = field(default_factory=dict)

    @property
    def done_bytes(self) -> int:
        return sum(progress.held for progress in self.files.values())

    @property
    def total_bytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def waiting(self) -> str | None:
        return next(filter(None, (progress.waiting for progress in self.files.values())), None)

    def over_lte(self) -> bool:
        return self.total_bytes <= SMALL_BYTES or self.lte_allowed()


class OfferFetcher:
    def __init__(self, own: DroneConfig, transfers: Transfers) -> None:
        self.files = OfferedFiles(own.state_dir)
        self._own, self._transfers = own, transfers
        self._fetching = defaultdict[File, asyncio.Lock](asyncio.Lock)  # Two workloads may share a model.

    async def fetch(self, content: Content, fetches: Fetches) -> None:
        """Waits through any outage. Raises `TransferError` or `OSError`."""
        missing = [file for file in content.files if not await asyncio.to_thread(self._on_card, file)]
        fetches.files = {file: Progress() for file in missing}
        for file, progress in fetches.files.items():
            async with self._fetching[file]:
                if not await asyncio.to_thread(self.files.holds, file):
                    await self._transfers.fetch(file.sha256, self.files.path(file.sha256), fetches.over_lte, progress)
            progress.held, progress.waiting = file.size, None

    def _on_card(self, file: File) -> bool:
        if self.files.holds(file):
            return True
        if source := next(self._own_copies(file), None):
            claim_room(Path(self._own.state_dir), file.size)
        return source is not None and self.files.add(source) == file

    def _own_copies(self, file: File) -> Iterator[Path]:
        """A model's weights lie beside it."""
        for table in self._own.workloads.values():
            paths = [Path(table.labels)] if isinstance(table.labels, str) else []
            for path in [*paths, *(Path(table.model).parent.glob("*") if table.model else ())]:
                with contextlib.suppress(OSError):
                    if path.is_file() and path.stat().st_size == file.size and file_sha256(path) == file.sha256:
                        yield path
