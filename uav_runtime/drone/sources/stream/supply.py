"""Keeps a reader running for one source, gets frames from it, and says what is wrong when none come."""

import asyncio
import logging
import math
import time
from collections import deque

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.stream_source import shown_source
from uav_runtime.drone.sources.stream.messages import QUIET_S, FrameCount, ReaderSetup, StreamFrame, Trouble, Wanted
from uav_runtime.drone.sources.stream.reader_link import OPENING_S, ReaderLink, started_reader, stream_fault

log = logging.getLogger(__name__)

STALL_S = 3.0  # A shorter silence is a hiccup, whose frames may still come.
OVERDUE_S = 10.0  # A reader takes a few seconds to start on a Pi, and then waits for a keyframe.
UNANSWERED_S = 20.0  # Longer than between any camera's keyframes.
RESIZED_S = 15.0  # A change of size stays a fault for long enough to be seen.
RESTART_S = (0.5, 8.0)  # The wait doubles with each reader that gives no frame, since starting one takes CPU time.


class FrameSupply:
    def __init__(self, source: str, size: list[int] | None) -> None:
        self.setup = ReaderSetup(source, size)
        self.size: tuple[int, int] | None = None
        self.frames = self.reopened = 0
        self._link: ReaderLink | None = None  # while frames arrive
        self._flowing = asyncio.Event()
        self._answer: asyncio.Future[StreamFrame | None] | None = None
        self._asked_at = self._resized_at = -math.inf
        self._wanted_since = math.inf
        self._counts: deque[tuple[float, int]] = deque(maxlen=10)  # this reader's latest counts, with their times
        self._fault: Diagnosis | None = None  # until the next frame
        self._resized: Diagnosis | None = None

    @property
    def is_recording(self) -> bool:
        return self.setup.began_at is not None

    @property
    def fps(self) -> float | None:
        if len(self._counts) < 2 or self._stalled():
            return None
        (first_at, first), (last_at, last) = self._counts[0], self._counts[-1]
        return round((last - first) / max(last_at - first_at, 1e-3), 1)

    def faults(self) -> list[Diagnosis | None]:
        fault, now = self._fault, time.monotonic()
        if not fault and (self._stalled() or now - self._wanted_since > OVERDUE_S):
            fault = stream_fault(self.setup.source, Trouble("stalled", "nothing came from it in time"))
        return [fault, self._resized if now - self._resized_at < RESIZED_S else None]

    async def frame_near(self, at: float) -> StreamFrame | None:
        """What `Wanted` asks for, or None if the reader stopped first."""
        self._wanted_since = time.monotonic()
        while self._link is None:
            await self._flowing.wait()
        self._answer, self._asked_at = asyncio.get_running_loop().create_future(), time.monotonic()
        self._link.send(Wanted(at))
        return await self._answer

    async def run(self) -> None:
        """Returns when a recording has been played, since to play it again would pass old ground off as new."""
        wait_s = RESTART_S[0]
        while True:
            try:
                async with started_reader(self.setup) as link:
                    trouble = await self._listen(link)
                    wait_s = wait_s if self._fault else RESTART_S[0]
                    self._complain(trouble)  # first, since a reader that is stuck in a driver is slow to end
                if trouble.kind == "finished":
                    return
            except OSError as error:
                self._complain(Trouble("open", f"its reader did not start: {error.strerror}"))
            await asyncio.sleep(wait_s)
            wait_s, self.reopened = min(2 * wait_s, RESTART_S[1]), self.reopened + 1

    async def _listen(self, link: ReaderLink) -> Trouble:
        frames_before = self.frames
        try:
            while True:
                message = await link.receive(QUIET_S if self._link else OPENING_S)
                now = time.monotonic()
                if isinstance(message, StreamFrame):
                    self._came(message, now)
                elif isinstance(message, FrameCount):
                    self.frames, self.setup.began_at = frames_before + message.frames, message.began_at
                    self._counts.append((now, message.frames))
                    self._link = link
                    self._flowing.set()
                    if self._answer and now - self._asked_at > UNANSWERED_S:
                        return Trouble("stalled", "none of its frames can be decoded")
                elif message.kind == "open":
                    self._complain(message)
                else:
                    return message
        finally:
            self._link = None
            self._flowing.clear()
            self._counts.clear()
            self._reply(None)

    def _came(self, frame: StreamFrame, now: float) -> None:
        name, size = shown_source(self.setup.source), (frame.width, frame.height)
        if self._fault or self.size != size:
            log.info("%s gives frames of %d x %d", name, *size)
        if self.size not in (None, size):
            message = "the frames of {} went from {} x {} to {} x {}".format(name, *self.size or (), *size)
            fix = "they are still examined; check that camera.hfov_deg holds for the new size"
            self._resized, self._resized_at = Diagnosis("camera.size", "fail", message, fix), now
        self.size, self._fault, self._wanted_since = size, None, math.inf
        self._reply(frame)

    def _reply(self, frame: StreamFrame | None) -> None:
        answer, self._answer = self._answer, None
        if answer and not answer.done():
            answer.set_result(frame)

    def _complain(self, trouble: Trouble) -> None:
        fault = stream_fault(self.setup.source, trouble)
        if fault != self._fault:
            log.warning("%s", fault.message)
        self._fault = fault

    def _stalled(self) -> bool:
        return bool(self._counts) and time.monotonic() - self._counts[-1][0] > STALL_S
