"""The drone's end of transfers: it fetches files from the edge, and gives it logs and pictures."""

import errno
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import cast

from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.protocol import notes
from uav_runtime.protocol.transfer import Ask, Grown, LogHeld, Open, TransferNote
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.system.storage import disk_fault
from uav_runtime.transport.partial_files import WholeFile
from uav_runtime.transport.transfer import Fetcher, Holder, Line, Progress, TransferError

SPARE_CARD_BYTES = 20_000_000  # A fetched file leaves this much for finds and logs.


class Transfers:
    def __init__(self, uplinks: Uplinks) -> None:
        self.holder = Holder(self._over_budget)
        self.log_held: Callable[[LogHeld], None] = lambda held: None
        self._uplinks = uplinks
        self._fetcher = Fetcher()
        uplinks.subscribe("transfer", self._read)

    async def fetch(self, sha256: str, to: Path, lte: Callable[[], bool], progress: Progress | None = None) -> None:
        """Returns once the edge's file with this hash is at `to`, however many outages that takes.

        Raises `TransferError`. After that, or a cancellation or a restart, another call goes on from what has come.
        """
        destination = WholeFile(to, lambda size: claim_room(to.parent, size), sha256)
        try:
            await self._fetcher.fetch(
                "file", sha256, destination, lambda left: self._choose(left, lte()), progress or Progress()
            )
        except OSError as error:
            raise TransferError(disk_fault(to, error).message) from error

    def _choose(self, left: int, lte: bool) -> Line | str:
        """A link that has only gone silent is kept until another will do, since most silences are brief."""
        reason = "it waits for a link to the edge" if lte else "it waits for Wi-Fi"
        for uplink in sorted(self._uplinks, key=lambda each: not each.link.up):
            if (connection := uplink.connection) and takes_transfers(uplink) and (lte or uplink.route == WIFI):
                if not (over := self._over_budget(uplink.route == LTE, left)):
                    return Line(connection, uplink.route == LTE, uplink.config.max_queue_ms / 1000)
                reason = over
        return reason

    def _over_budget(self, lte: bool, size: int) -> str | None:
        """A file that could not be finished is not begun."""
        uplink = self._uplinks.by_route[LTE if lte else WIFI]
        if uplink.budget.allowance > size:
            return None
        return f"too little of the drone's {'LTE' if lte else 'Wi-Fi'} budget is left"

    def _read(self, body: memoryview) -> None:
        note = notes.decode(body, cast(type[TransferNote], TransferNote))
        if isinstance(note, Open | Ask):
            uplink = self._uplinks.by_route.get(LTE if note.lte else WIFI)
            if uplink and uplink.connection:
                self.holder.read(note, uplink.connection)
        elif isinstance(note, LogHeld):
            self.log_held(note)
        elif not isinstance(note, Grown):
            self._fetcher.read(note)


def claim_room(folder: Path, size: int) -> None:
    if (short := size + SPARE_CARD_BYTES - shutil.disk_usage(folder).free) > 0:
        raise OSError(errno.ENOSPC, f"the card is nearly full, and needs {max(short / 1e6, 1):.0f} MB more")


def takes_transfers(uplink: Uplink) -> bool:
    return uplink.welcome is not None and "transfer" in uplink.welcome.topics
