"""The daemon's end of one reader process."""

import asyncio
import contextlib
import errno
import os
from collections.abc import AsyncIterator

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.stream_source import is_url, shown_source
from uav_runtime.drone.sources.stream.messages import QUIET_S, FromReader, ReaderSetup, Trouble, Wanted
from uav_runtime.workloads.channel import LENGTH, frame
from uav_runtime.workloads.process import WorkerProcess

OPENING_S = 2 * QUIET_S + 4.0  # A reader says within this how its try went: it may wait to connect, and then to probe.
_DECODER = msgspec.msgpack.Decoder(FromReader)


class ReaderLink:
    def __init__(self, process: WorkerProcess, incoming: asyncio.StreamReader, outgoing: asyncio.StreamWriter) -> None:
        self._process, self._incoming, self._outgoing = process, incoming, outgoing

    def send(self, message: ReaderSetup | Wanted) -> None:
        if not self._outgoing.is_closing():  # If the reader has died, `receive` says so.
            self._outgoing.write(frame(message))

    async def receive(self, within_s: float) -> FromReader:
        """A reader that has died or hung gives a `Trouble` too."""
        try:
            async with asyncio.timeout(within_s):
                (size,) = LENGTH.unpack(await self._incoming.readexactly(LENGTH.size))
                message: FromReader = _DECODER.decode(await self._incoming.readexactly(size))
                return message
        except TimeoutError:
            return Trouble("stalled", "nothing came from it in time")
        except (asyncio.IncompleteReadError, OSError):
            return Trouble("ended", f"its reader died ({await self._process.end()})")


@contextlib.asynccontextmanager
async def started_reader(setup: ReaderSetup) -> AsyncIterator[ReaderLink]:
    process = WorkerProcess(threads=1, module="uav_runtime.drone.sources.stream.reader")
    try:
        incoming, outgoing = await asyncio.open_connection(sock=process.channel.dup())
        with contextlib.closing(outgoing):
            link = ReaderLink(process, incoming, outgoing)
            link.send(setup)
            yield link
    finally:
        await process.end()


def stream_fault(source: str, trouble: Trouble) -> Diagnosis:
    name = shown_source(source)
    if trouble.kind == "finished":
        fix = "name another source; a restart of the daemon plays this one again"
        return Diagnosis("camera.ended", "fail", f"{name} gives no frames: {trouble.cause}", fix)
    if trouble.kind != "open":
        fix = "check the camera, its power and its cable; the stream is opened again by itself"
        return Diagnosis(f"camera.{trouble.kind}", "fail", f"{name} gives no frames: {trouble.cause}", fix)
    if is_url(source):
        fix = "check that the camera is on and sending, and the address, path and password in camera.source"
    elif trouble.cause == os.strerror(errno.EACCES):
        fix = "let the daemon's user read it; a device needs the group `video`"
    elif trouble.cause == os.strerror(errno.EBUSY):
        fix = "stop the other program that uses it"
    else:
        fix = "check camera.source; a Raspberry Pi's own camera needs rpicam-vid (docs/flying/camera.md)"
    return Diagnosis("camera.open", "fail", f"cannot open {name}: {trouble.cause}", fix)
