"""The edge's end of transfers: it gives drones files by their hash, and fetches their logs and pictures."""

import asyncio
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from uav_runtime.edge.drones import Drones, DroneStream
from uav_runtime.edge.flight_logs import FlightLogs
from uav_runtime.edge.part import EdgePart, Reader
from uav_runtime.protocol import notes
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.protocol.transfer import Ask, Grown, LogHeld, Open, TransferNote
from uav_runtime.transport.partial_files import ClaimRoom
from uav_runtime.transport.transfer import Fetcher, HeldFile, Holder, Line, TransferError

SILENT_S = {"wifi": 5.0, "lte": 35.0}  # two missed probes of an idle link


class Transfers(EdgePart):
    def __init__(
        self, drones: Drones, state_dir: Path, claim: ClaimRoom, path_of: Callable[[str], Path | None]
    ) -> None:
        """Any drone of the fleet may fetch the file that `path_of` gives for a SHA-256."""
        self.fetcher, self._holder = Fetcher(), Holder()
        self._drones, self._path_of = drones, path_of
        self._logs = FlightLogs(state_dir, self.fetcher, claim)
        self._holder.finders["file"] = self._find

    def readers(self) -> Mapping[Topic, Reader]:
        # A drone of release 0.1.0 sends its log on a topic of its own. That log waits on its card for the upgrade.
        return {"transfer": self._read, "log": lambda connection, body: None}

    def line_to(self, drone: str, lte: bool) -> Line | str:
        """The best connection to fetch from a drone on, or why there is none."""
        now = time.monotonic()
        runs = [run for run_id, run in self._drones.runs.items() if run_id.name == drone]
        heard = [each for run in runs for each in run.connections.values() if now - each.heard_at < SILENT_S[each.link]]
        if not heard:
            return f"{drone} is silent"
        best = max(heard, key=lambda each: (each.link == "wifi", runs.index(each.run)))
        if "transfer" not in best.topics:
            return f"{drone} runs release {best.release}, which cannot send it: upgrade that drone"
        return best.line() if lte or best.link == "wifi" else f"{drone} is out of Wi-Fi range"

    async def _find(self, sha256: str) -> HeldFile:
        if not (path := self._path_of(sha256)):
            raise TransferError("the edge does not have that file")
        return HeldFile(path, (await asyncio.to_thread(path.stat)).st_size, None)

    def _read(self, connection: DroneStream, body: bytes) -> None:
        note = notes.decode(body, cast(type[TransferNote], TransferNote))
        if isinstance(note, Open | Ask):
            self._holder.read(note, connection)
        elif isinstance(note, Grown):
            self._logs.grown(connection, note)
        elif not isinstance(note, LogHeld):
            self.fetcher.read(note, connection)
