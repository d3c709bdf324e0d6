"""Copies the flight log to the edge, over Wi-Fi only and when it is idle."""

import asyncio
from collections.abc import Sized
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.drone.delivery.exchange import Exchange
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.flightlog.files import numbered_files, read_log
from uav_runtime.flightlog.records import Header
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.protocol import notes
from uav_runtime.routing.routes import WIFI
from uav_runtime.system.storage import StateFile

PIECE_BYTES = 128_000
PAUSE_S = 2.0  # between looks, and between pieces while tasks flow: other drones need the air


class _ShippedTo(msgspec.Struct):
    """The edge has everything before this."""

    file: int = 0
    offset: int = 0


class LogShipping:
    def __init__(self, uplinks: Uplinks, writer: LogWriter, tasks: Sized) -> None:
        self.exchange = Exchange(uplinks, "log", notes.LogHeld)
        self._uplinks, self._tasks = uplinks, tasks
        self._writer = writer
        self._saved = StateFile(writer.folder / "shipped.json", _ShippedTo)
        self._place = self._saved.load() or _ShippedTo()
        self._backlog: tuple[int, int] | None = None  # bytes on disk to send, when the writer had written this many

    @property
    def pending_bytes(self) -> int | None:
        return self._backlog[0] + self._writer.queued_bytes - self._backlog[1] if self._backlog else None

    async def run(self) -> None:
        while True:
            piece = await asyncio.to_thread(self._next_piece) if self.pending_bytes != 0 else None
            uplink = self._uplinks.by_route.get(WIFI)
            if piece and uplink and uplink.link.up and not uplink.link.queue and uplink.budget.allowance > 0:
                if held := await self.exchange.run(uplink, piece):
                    self._place = _ShippedTo(piece.file, held.size)
                if held and (len(piece.data) < PIECE_BYTES / 2 or not self._uplinks.busy()):
                    await asyncio.sleep(PAUSE_S if self._tasks else 0.05)
                    continue
            await asyncio.sleep(PAUSE_S)

    def _next_piece(self) -> notes.LogPiece | None:
        written, place = self._writer.written_bytes, self._place
        try:
            files = numbered_files(self._writer.folder)
            if place.file > max(files, default=0):  # the log was cleared
                place = _ShippedTo()
            offsets = {number: place.offset if number == place.file else 0 for number in files if number >= place.file}
            unsent = {number: size for number, at in offsets.items() if (size := files[number].stat().st_size - at) > 0}
            self._backlog = (sum(unsent.values()), written)
            for number in unsent:
                if run := _run_of(files[number]):
                    if number != place.file:
                        self._place = _ShippedTo(number, 0)
                        self._saved.save(self._place)  # within a file, the edge says where to go on
                    with files[number].open("rb") as file:
                        file.seek(offsets[number])
                        data = file.read(PIECE_BYTES)
                    whole_lines = data[: data.rfind(b"\n") + 1]  # the edge's copy may be read at any moment
                    return notes.LogPiece(self.exchange.number, run, number, offsets[number], whole_lines or data)
                self._place = _ShippedTo(number, files[number].stat().st_size) if number < max(files) else self._place
        except OSError:
            self._backlog = None
        return None


def _run_of(path: Path) -> str | None:
    """None for a file that a power cut left without a sound header."""
    try:
        header = next(read_log(path), None)
        return str(msgspec.convert(header.run, notes.RunName)) if isinstance(header, Header) else None
    except (UserError, msgspec.ValidationError):
        return None
