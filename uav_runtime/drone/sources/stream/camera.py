"""Picks frames from the camera's stream, and hands them to the backlog."""

import asyncio
import math
import time

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.camera import CameraConfig
from uav_runtime.config.stream_source import shown_source
from uav_runtime.drone.backlog.arrivals import Arrival, Arrivals
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.placing import Clues, Placer, on_wall_clock
from uav_runtime.drone.capture.tagged_view import TaggedView
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.sources.stream.ground_checks import GroundChecks
from uav_runtime.drone.sources.stream.messages import HISTORY_S, StreamFrame
from uav_runtime.drone.sources.stream.supply import FrameSupply
from uav_runtime.drone.status import CameraStatus
from uav_runtime.ground.frame_picking import FramePicker, Vantage

STEP_S = 0.1  # The camera's pose is looked at this often. In that time a drone flies a metre or two.
TRAIL_S = 0.25  # It is looked at this long ago, since the autopilot has reported on that time.
# A fixed delay, and its standard deviation. Unless it is given, it is between a USB camera's and a network camera's.
USUAL_DELAY_S, USUAL_DELAY_ERROR_S, GIVEN_DELAY_ERROR_S = 0.1, 0.15, 0.05


class StreamCamera:
    """It outlasts a reload that keeps its source, so no frame is lost and no recording starts again."""

    def __init__(
        self, config: CameraConfig, placer: Placer, card: Card, arrivals: Arrivals, checks: GroundChecks
    ) -> None:
        self._placer, self._card, self._arrivals, self._checks = placer, card, arrivals, checks
        self._supply = FrameSupply(str(config.source), config.size)
        self._picker = FramePicker()
        self._picked = self._gaps = 0
        self.follow(config)
        self._running = asyncio.create_task(self._run())

    def reads(self, config: CameraConfig | None) -> bool:
        setup = self._supply.setup
        return config is not None and (config.source, config.size) == (setup.source, setup.size)

    def follow(self, config: CameraConfig) -> None:
        self._config = config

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
            missed=self._card.missed["stream"],
            gaps=self._gaps,
            kept=self._card.found["stream"],
            reopened=supply.reopened,
        )

    def faults(self) -> list[Diagnosis | None]:
        return self._supply.faults()

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._supply.run())
            await self._pick()

    async def _pick(self) -> None:
        """Follows the camera's pose through time, and asks for a frame wherever one is wanted."""
        at = -math.inf
        while True:
            delay_s = self._delay_s()[0]
            at = max(at + STEP_S, time.monotonic() - delay_s - HISTORY_S)
            await asyncio.sleep(max(0.0, at + TRAIL_S - time.monotonic()))
            if not self._picker.wants(self._vantage(at)):
                continue
            if frame := await self._supply.frame_near(at + delay_s):
                vantage = self._vantage(frame.at - self._delay_s()[0])
                self._gaps += not self._picker.picked(vantage, (frame.width, frame.height))
                self._hand_over(frame, vantage.at)
                at = max(at, vantage.at)
            else:
                self._picker = FramePicker()  # The first frame after a break is wanted at once, and ends the fault.

    def _hand_over(self, frame: StreamFrame, taken_at: float) -> None:
        """A device's JPEG may have tags, but the picker did not go by them."""
        clues = self._clues(taken_at)._replace(tags=Tags(view=TaggedView(size=(frame.width, frame.height))))
        if self._checks.parked(has_autopilot=self._placer.track_at is not None):
            time_s, position, view = self._placer.place(clues)
            self._checks.offer(self._config.workload, frame.jpeg, Origin(None, time_s, position, view=view))
            return
        self._picked += 1
        taken_ns = int(on_wall_clock(taken_at) * 1e9)
        self._arrivals.take(Arrival("stream", self._config.workload, frame.jpeg, taken_ns, lambda _: clues))

    def _vantage(self, at: float) -> Vantage:
        place = self._placer.place(self._clues(at))
        return Vantage(at, place.position, place.view)

    def _clues(self, at: float) -> Clues:
        return Clues(Tags(), time.monotonic(), stated_at=at, stated_error_s=self._delay_s()[1])

    def _delay_s(self) -> tuple[float, float]:
        """The camera's fixed delay, and its standard deviation."""
        if self._config.delay_s is not None:
            return self._config.delay_s, GIVEN_DELAY_ERROR_S
        return (0.0, GIVEN_DELAY_ERROR_S) if self._supply.is_recording else (USUAL_DELAY_S, USUAL_DELAY_ERROR_S)
