"""Saves the pictures in which the edge found something, and fetches others from the drones when the operator asks."""

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.common.finds import is_find
from uav_runtime.edge.drones import DroneStream, RunId
from uav_runtime.edge.part import Command, EdgePart
from uav_runtime.edge.transfers import Transfers
from uav_runtime.protocol import notes
from uav_runtime.protocol.transfer import picture_name
from uav_runtime.report.storage.full_pictures import Fetching, PictureOf, PictureRequest
from uav_runtime.system.storage import StateFile, write_atomically
from uav_runtime.transport.partial_files import ClaimRoom, WholeFile, discard_partials
from uav_runtime.transport.transfer import Line, Progress, TransferError

MOST_UNWRITTEN_BYTES = 200_000_000  # Past this a picture is not saved, and can be fetched instead.
MOST_REQUESTS = 500
LIFE_S = 7 * 86_400  # Nobody still wants an older request to spend LTE data.
DISK_PAUSE_S = 10.0
STALLED_S = 5.0


@dataclass
class _Wanted:
    request: PictureRequest
    progress: Progress = field(default_factory=Progress)
    failure: str | None = None
    disk_fault: str | None = None
    not_before: float = 0.0


class _NoLine(Exception):
    """A fetch ends with its drone's links, so none outlives a reload of the edge."""


class Pictures(EdgePart):
    """Each drone sends one picture at a time. The latest to be asked for goes first, since it is the one on screen."""

    def __init__(self, state_dir: Path, transfers: Transfers, claim: ClaimRoom) -> None:
        self._state_dir, self._transfers, self._claim = state_dir, transfers, claim
        self._file = StateFile(state_dir / "picture-requests.json", list[PictureRequest])
        fresh = (each for each in self._file.load() or [] if each.asked_at_s > time.time() - LIFE_S)
        self._wanted = {request.picture: _Wanted(request) for request in fresh}  # oldest first
        self._fetches: dict[str, tuple[_Wanted, asyncio.Task[None]]] = {}  # by drone
        self._thread = ThreadPoolExecutor(1, "pictures")
        self._unwritten_bytes = 0
        self._retry_at = 0.0

    def ran(self, run: RunId, task_id: int, payload: memoryview, output: bytes, exact: bool) -> None:
        """Call it after the answer has gone."""

        def save() -> None:
            with contextlib.suppress(OSError, *MALFORMED):  # The drone has it too, and a full disk has its own notice.
                if is_find(msgspec.msgpack.decode(output)):
                    self._claim(len(payload))
                    path = PictureOf(run.name, notes.run_name(run.run), task_id).path(self._state_dir, exact)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(path, payload)

        def saved(_: object) -> None:
            self._unwritten_bytes -= len(payload)

        if b"label" in output and self._unwritten_bytes < MOST_UNWRITTEN_BYTES:  # Most have none, and need no thread.
            self._unwritten_bytes += len(payload)
            asyncio.get_running_loop().run_in_executor(self._thread, save).add_done_callback(saved)

    def commands(self) -> Mapping[str, Command]:
        return {
            "picture.fetch": self._ask,
            "picture.cancel": self._cancel,
            "picture.state": lambda arguments: self._state(msgspec.convert(arguments, PictureOf)),
        }

    def keep_up(self, connections: Sequence[DroneStream], now: float) -> None:
        if self._file.failed and now >= self._retry_at:
            self._retry_at = now + DISK_PAUSE_S
            self._save()
        first: dict[str, _Wanted] = {}
        for picture, wanted in reversed(self._wanted.items()):
            due = picture.drone not in first and not wanted.failure and now >= wanted.not_before
            if due and isinstance(self._line(wanted), Line):
                first[picture.drone] = wanted
        for drone, (wanted, task) in list(self._fetches.items()):
            if task.done() or first.get(drone) is not wanted:
                task.cancel()
                del self._fetches[drone]
        for drone in first.keys() - self._fetches.keys():
            self._fetches[drone] = first[drone], asyncio.create_task(self._fetch(first[drone]))

    async def _ask(self, arguments: dict[str, Any]) -> None:
        request = msgspec.convert(arguments, PictureRequest)
        request.asked_at_s, earlier = time.time(), self._wanted.pop(request.picture, None)
        if len(self._wanted) >= MOST_REQUESTS:
            if not (failed := next((key for key, each in self._wanted.items() if each.failure), None)):
                raise UserError(f"{MOST_REQUESTS} pictures are being waited for already: withdraw some")
            del self._wanted[failed]
        self._wanted[request.picture] = _Wanted(request, earlier.progress if earlier else Progress())
        self.keep_up((), time.monotonic())
        await self._save()

    async def _cancel(self, arguments: dict[str, Any]) -> None:
        picture = msgspec.convert(arguments, PictureOf)
        if self._wanted.pop(picture, None):
            self.keep_up((), time.monotonic())
            self._discard(picture)
            await self._save()

    def _discard(self, picture: PictureOf) -> None:
        self._thread.submit(discard_partials, picture.path(self._state_dir))

    def _state(self, picture: PictureOf) -> Fetching:
        if not (wanted := self._wanted.get(picture)):
            return Fetching()
        progress, line = wanted.progress, self._line(wanted)
        if wanted.failure:
            return Fetching("failed", wanted.failure, 0, progress.size)
        if isinstance(line, str):
            reason: str | None = line
        elif picture.drone in self._fetches and self._fetches[picture.drone][0] is wanted:
            stalled = time.monotonic() - progress.moved_at > STALLED_S
            reason = progress.waiting or (f"{picture.drone} is silent, or its radio is busy" if stalled else None)
        else:
            reason = wanted.disk_fault or f"{picture.drone} is sending another picture first"
        return Fetching("waiting" if reason else "fetching", reason, progress.held, progress.size)

    def _line(self, wanted: _Wanted) -> Line | str:
        return self._transfers.line_to(wanted.request.picture.drone, wanted.request.lte)

    async def _fetch(self, wanted: _Wanted) -> None:
        def choose(left: int) -> Line:
            if isinstance(line := self._line(wanted), str):
                raise _NoLine
            return line

        picture, wanted.disk_fault = wanted.request.picture, None
        wanted.progress.waiting, wanted.progress.moved_at = None, time.monotonic()
        name = picture_name(picture.run, picture.task, wanted.request.picture_id)
        to = WholeFile(picture.path(self._state_dir), self._claim)
        try:
            if not await asyncio.to_thread(to.path.exists):  # It may have come just before a kill.
                await self._transfers.fetcher.fetch("picture", name, to, choose, wanted.progress)
            del self._wanted[picture]
        except _NoLine:
            return
        except OSError as error:
            wanted.disk_fault = f"the edge cannot store it: {error.strerror}"
            wanted.not_before = time.monotonic() + DISK_PAUSE_S
            return
        except TransferError as error:
            wanted.failure = str(error)
            self._discard(picture)
        self._save()
        asyncio.get_running_loop().call_soon(self.keep_up, (), time.monotonic())  # The next need not wait.

    def _save(self) -> "asyncio.Future[None]":
        requests = [each.request for each in self._wanted.values() if not each.failure]
        return asyncio.get_running_loop().run_in_executor(self._thread, self._file.save, requests)
