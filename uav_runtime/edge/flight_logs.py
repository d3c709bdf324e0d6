"""Keeps a copy of each drone's flight log, which it fetches as the drone says that it has grown."""

import asyncio
import logging
from pathlib import Path

from uav_runtime.edge.drones import DroneStream
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.transfer import LOG_NAME, Grown, LogHeld
from uav_runtime.report.storage.full_pictures import drone_folder
from uav_runtime.transport.partial_files import ClaimRoom, GrowingLog
from uav_runtime.transport.transfer import Fetcher, Line, Progress, TransferError, send

log = logging.getLogger(__name__)


class FlightLogs:
    def __init__(self, state_dir: Path, fetcher: Fetcher, claim: ClaimRoom) -> None:
        self._fetcher, self._folder, self._claim = fetcher, state_dir / "logs", claim
        self._fetching: dict[Path, asyncio.Task[None]] = {}
        self._logged: str | None = None

    def grown(self, connection: DroneStream, grown: Grown) -> None:
        if not LOG_NAME.fullmatch(grown.name):
            raise FrameError("malformed note: that is not the name of a flight log")
        path = self._folder / drone_folder(connection.peer) / grown.name
        if given_up := self._fetching.get(path):
            given_up.cancel()
        task = self._fetching[path] = asyncio.create_task(self._fetch(connection, grown, path))
        task.add_done_callback(lambda _: self._fetching.get(path) is task and self._fetching.pop(path))

    async def _fetch(self, connection: DroneStream, grown: Grown, path: Path) -> None:
        def choose(left: int) -> Line:
            if connection.transport is None:  # The drone will say it again on its next connection.
                raise TransferError("the link was lost")
            return connection.line()

        copy, error = GrowingLog(path, self._claim), None
        try:
            await self._fetcher.fetch("log", grown.name, copy, choose, Progress(), up_to=grown.size)
        except TransferError:
            pass
        except OSError as cause:
            error = cause.strerror or str(cause)
            if error != self._logged:
                log.error("cannot store the flight log of %s: %s", connection.peer, error)
            self._logged = error
        send(connection, LogHeld(grown.number, copy.held, error))
