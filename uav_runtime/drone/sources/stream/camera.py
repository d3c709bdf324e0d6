"""Picks frames from the camera's stream, and hands them to the intake as captures."""

import asyncio
import math
import time

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.limits import FILES_AT_ONCE
from uav_runtime.common.result import Result
from uav_runtime.config.camera import CameraConfig
from uav_runtime.config.stream_source import shown_source
from uav_runtime.drone.capture.capture import Capture, Origin
from uav_runtime.drone.capture.placing import Clues, Place, Placer, on_wall_clock
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.sources.reload_gate import ReloadGate
from uav_runtime.drone.sources.stream.kept_frames import KeptFrames
from uav_runtime.drone.sources.stream.messages import HISTORY_S, StreamFrame
from uav_runtime.drone.sources.stream.supply import FrameSupply
from uav_runtime.drone.status import CameraStatus
from uav_runtime.ground.frame_picking import FramePicker, Vantage

STEP_S = 0.1  # The camera's pose is looked at this often. In that time a drone flies a metre or two.
TRAIL_S = 0.25  # It is looked at this long ago, since the autopilot has reported on that time.
# A fixed delay, and its standard deviation. Unless it is given, it is between a USB camera's and a network camera's.
USUAL_DELAY_S, USUAL_DELAY_ERROR_S, GIVEN_DELAY_ERROR_S = 0.1, 0.15, 0.05
BEHIND_S = 15.0  # Skipped ground stays a fault for long enough to be seen.


class StreamCamera:
    """It outlasts a reload that keeps its source, so no frame is lost and no recording starts again."""

    def __init__(self, config: CameraConfig, kept: KeptFrames, placer: Placer, gate: ReloadGate) -> None:
        self._placer, self._gate = placer, gate
        self._supply = FrameSupply(str(config.source), config.size)
        self._picker, self._kept = FramePicker(), kept
        self._under_way = self._picked = self._missed = self._gaps = 0
        self._gap_at = -math.inf
        self.follow(config)
        self._running = asyncio.create_task(self._run())

    def reads(self, config: CameraConfig | None) -> bool:
        setup = self._supply.setup
        return config is not None and (config.source, config.size) == (setup.source, setup.size)

    def follow(self, config: CameraConfig) -> None:
        self._config, self._kept.limit_bytes = config, int(config.keep_mb * 1e6)

    async def watch(self) -> None:
        """Raises what its work raises. To cancel this stops none of that work."""
        await asyncio.shield(self._running)

    async def close(self) -> None:
        self._running.cancel()
        await asyncio.wait([self._running])

    def status(self) -> CameraStatus:
        supply = self._supply
        width, height = supply.size or (None, None)
        return CameraStatus(
            source=shown_source(supply.setup.source),
            width=width,
            height=height,
            fps=supply.fps,
            frames=supply.frames,
            picked=self._picked,
            missed=self._missed,
            gaps=self._gaps,
            kept=self._kept.count,
            reopened=supply.reopened,
        )

    def faults(self) -> list[Diagnosis | None]:
        behind = None
        if time.monotonic() - self._gap_at < BEHIND_S:
            message = "the drone passes over ground faster than its frames are examined, so some is left out"
            behind = Diagnosis("camera.behind", "fail", message, "fly slower or higher, or use a quicker workload")
        return [*self._supply.faults(), *self._kept.faults(), behind]

    async def _run(self) -> None:
        await self._kept.recall()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._supply.run())
            await self._pick()

    async def _pick(self) -> None:
        """Follows the camera's pose through time, and asks for a frame wherever one is wanted."""
        at, held_up = -math.inf, False
        while True:
            delay_s = self._delay_s()[0]
            at = max(at + STEP_S, time.monotonic() - delay_s - HISTORY_S)
            await asyncio.sleep(max(0.0, at + TRAIL_S - time.monotonic()))
            if not self._picker.wants(self._vantage(at)):
                continue
            if self._under_way >= FILES_AT_ONCE:  # A fresh frame later is better than this one in a queue.
                held_up = True
                await asyncio.sleep(STEP_S)  # What a hiccup has held back is let go no faster than it was taken.
            elif frame := await self._supply.frame_near(at + delay_s):
                vantage = self._vantage(frame.at - self._delay_s()[0])
                if not self._picker.picked(vantage, (frame.width, frame.height)) and held_up:
                    self._gaps, self._gap_at = self._gaps + 1, time.monotonic()
                self._hand_over(frame, vantage.at)
                at, held_up = max(at, vantage.at), False
            else:
                self._picker = FramePicker()  # The first frame after a break is wanted at once, and ends the fault.

    def _hand_over(self, frame: StreamFrame, taken_at: float) -> None:
        workload = self._config.workload

        def origin() -> Origin:
            place = self._place(taken_at)
            return Origin(None, place.time_s, place.position, view=place.view)

        def respond(result: Result, output: object, crashed: bool) -> None:
            self._under_way -= 1
            self._missed += result.status != "ok"

        self._under_way += 1
        self._picked += 1
        deadline_s = self._gate.intake.deadlines_s.get(workload, 0.0)
        capture = Capture(workload, memoryview(frame.jpeg), origin, time.monotonic(), deadline_s, respond)
        capture.keep = lambda: self._kept.keep(frame.jpeg, on_wall_clock(taken_at))
        self._gate.accept(capture)

    def _vantage(self, at: float) -> Vantage:
        place = self._place(at)
        return Vantage(at, place.position, place.view)

    def _place(self, at: float) -> Place:
        return self._placer.place(Clues(Tags(), time.monotonic(), stated_at=at, stated_error_s=self._delay_s()[1]))

    def _delay_s(self) -> tuple[float, float]:
        """The camera's fixed delay, and its standard deviation."""
        if self._config.delay_s is not None:
            return self._config.delay_s, GIVEN_DELAY_ERROR_S
        return (0.0, GIVEN_DELAY_ERROR_S) if self._supply.is_recording else (USUAL_DELAY_S, USUAL_DELAY_ERROR_S)
