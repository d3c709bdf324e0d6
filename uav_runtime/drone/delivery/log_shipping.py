"""Has the edge fetch the flight log as it grows, over Wi-Fi only and when that is idle."""

import asyncio
from collections.abc import Sized
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.drone.delivery.exchange import Exchange
from uav_runtime.drone.delivery.transfers import Transfers, takes_transfers
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.flightlog.files import file_name, numbered_files, read_log
from uav_runtime.flightlog.records import Header
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.protocol import notes
from uav_runtime.protocol.transfer import LOG_NAME, Grown, LogHeld
from uav_runtime.routing.routes import WIFI
from uav_runtime.system.storage import StateFile
from uav_runtime.transport.transfer import HeldFile, TransferError

STEP_BYTES = 128_000
PAUSE_S = 2.0  # between looks, and between steps while tasks flow: other drones need the air


class _ShippedTo(msgspec.Struct):
    """The edge has everything before this."""

    file: int = 0
    offset: int = 0


class LogShipping:
    def __init__(self, uplinks: Uplinks, transfers: Transfers, writer: LogWriter, tasks: Sized) -> None:
        self.exchange = Exchange[LogHeld](uplinks, "transfer", None, about="log")
        transfers.log_held, transfers.holder.finders["log"] = self.exchange.answered, self._find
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
            step = await asyncio.to_thread(self._next_step) if self.pending_bytes != 0 else None
            uplink, pause_s = self._idle_wifi(), PAUSE_S
            if step and uplink and (held := await self.exchange.run(uplink, step)):
                sent, self._place = held.size - self._place.offset, _ShippedTo(self._place.file, held.size)
                if sent and not self._tasks and (sent < STEP_BYTES / 2 or not self._uplinks.busy()):
                    pause_s = 0.05
            await asyncio.sleep(pause_s)

    def _idle_wifi(self) -> Uplink | None:
        uplink = self._uplinks.by_route.get(WIFI)
        usable = uplink and uplink.link.up and takes_transfers(uplink) and uplink.budget.allowance > 0
        return uplink if uplink and usable and not uplink.link.queue else None

    async def _find(self, name: str) -> HeldFile:
        def look() -> HeldFile:
            if named := LOG_NAME.fullmatch(name):
                path = self._writer.folder / file_name(int(named["file"]))
                if _run_of(path) == named["run"]:
                    return HeldFile(path, path.stat().st_size, None)
            raise TransferError("that log is no longer on the card")

        return await asyncio.to_thread(look)

    def _next_step(self) -> Grown | None:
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
                    if number != self._place.file:
                        self._place = _ShippedTo(number, 0)
                        self._saved.save(self._place)  # within a file, the edge says where to go on
                    with files[number].open("rb") as file:
                        file.seek(offsets[number])
                        data = file.read(STEP_BYTES)
                    size = offsets[number] + (data.rfind(b"\n") + 1 or len(data))  # whole lines, if it can
                    return Grown(self.exchange.number, f"flight-{number:08d}-{run}.jsonl", size)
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
