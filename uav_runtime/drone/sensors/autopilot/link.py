"""The autopilot driver: it keeps a port open, and passes bytes between that and the MAVLink conversation."""

import asyncio
import contextlib
import errno
import logging
import time
from collections.abc import Callable, Sequence

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot.conversation import Conversation
from uav_runtime.drone.sensors.autopilot.ports import READ_BYTES, Port, open_port
from uav_runtime.drone.sensors.autopilot.readings import Flight, GroundStatus, Pose, Shot
from uav_runtime.drone.sensors.autopilot.uart import Uart
from uav_runtime.drone.sensors.latest import LatestReading
from uav_runtime.ground.geodesy import Base
from uav_runtime.routing.link_map.course import Course

log = logging.getLogger(__name__)

# Waking for each of 100 messages a second costs more than reading them, so they are collected in batches.
# Positions are timed by the autopilot's clock and lose nothing by the wait.
# The period shares no beat with the streams, so that some positions are read at once and show how the clocks stand.
_POLL_S = 0.117
_BACKLOG_POLL_S = 0.01  # up to 200 kB/s, twice what 921600 baud carries; a greater flood stays in the kernel
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 4.0
_PORT_FIXES: dict[int | None, str] = {
    errno.EACCES: "add this user to the device's group (usually dialout)",
    errno.ENOENT: "check the cable and the device's name (ls /dev/serial/by-id)",
    errno.EADDRINUSE: "another program listens there: give uav-runtime its own output of the MAVLink router",
    errno.EBUSY: "another program holds the port: share it through a MAVLink router",
    errno.EAGAIN: "another program holds the port: share it through a MAVLink router",
}
_FINAL = ("autopilot.port", "autopilot.ambiguous", "autopilot.gcs_id")  # listening longer would not change these
_LEAST_LISTEN_S = 1.5  # for `doctor` to hear a ground station that shares the vehicle's id


class Autopilot:
    """Read it, and set `base`, from the event loop that runs `run`."""

    def __init__(self, config: MavlinkConfig, status: Callable[[], GroundStatus | None], brief: bool = False) -> None:
        self.latest = LatestReading[Flight](stale_after_s=3.0)
        self.latest.fault = Diagnosis("autopilot.waiting", "warn", f"connecting to {config.url}")
        self.base: Base | None = None  # None: home
        self._config = config
        self._status = status
        self._uart: Uart | None = None
        self._status_failed = False
        self._conversation = Conversation(config, self._ground_status, time.monotonic(), brief)
        self._retry_s = _FIRST_RETRY_S

    def position_at(self, at_s: float) -> Position | None:
        """Where the drone was at a time on the monotonic clock, if that is known."""
        return self._conversation.position_at(at_s)

    def course(self, now_s: float) -> Course | None:
        return self._conversation.course(self.base, now_s)

    def armed(self, now_s: float) -> bool | None:
        return self._conversation.armed(now_s)

    def pose_at(self, at_s: float) -> Pose:
        return self._conversation.pose_at(at_s)

    def shots(self) -> Sequence[Shot]:
        """The latest pictures that the autopilot had a camera take, oldest first."""
        return self._conversation.shots()

    async def run(self) -> None:
        """Until cancelled. Whatever goes wrong becomes `latest.fault` and another attempt."""
        while True:
            try:
                endpoint = self._config.endpoint
                self._uart = Uart(endpoint.place) if endpoint.kind == "serial" else None
                with contextlib.closing(await open_port(endpoint)) as port:
                    await self._serve(port)
            except OSError as error:
                fix = _PORT_FIXES.get(error.errno, "check mavlink.url, and that the autopilot or its router is running")
                cause = error.strerror or str(error) or "timed out"
                self._report(Diagnosis("autopilot.port", "fail", f"{self._config.url}: {cause}", fix))
            except Exception as error:
                if self._retry_s == _FIRST_RETRY_S:
                    log.exception("The MAVLink driver failed and starts again")
                self.latest.fault = Diagnosis(
                    "autopilot.driver", "fail", f"the MAVLink driver failed: {error!r}", "report this bug"
                )
            await asyncio.sleep(self._retry_s)
            self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)

    def _report(self, fault: Diagnosis | None) -> None:
        self.latest.fault = self._uart.explain(fault) if self._uart else fault

    async def _serve(self, port: Port) -> None:
        conversation = self._conversation
        opened_at_s = time.monotonic()
        judged_at_s = opened_at_s + 1.0  # heartbeats come once a second, so earlier silence is no fault
        while True:
            now_s = time.monotonic()
            data = port.read(now_s)
            heard = conversation.receive(data, now_s)
            if heard or now_s - judged_at_s >= 1.0:
                judged_at_s = now_s
                flight = conversation.flight(self.base, now_s)
                if heard:
                    self.latest.publish(flight)
                self._report(conversation.fault(flight, now_s))
            for frame in conversation.to_send(now_s):
                port.write(frame)
            if now_s - opened_at_s > _LAST_RETRY_S:
                self._retry_s = _FIRST_RETRY_S
            await asyncio.sleep(_BACKLOG_POLL_S if len(data) >= READ_BYTES else _POLL_S)

    def _ground_status(self) -> GroundStatus | None:
        try:
            return self._status()
        except Exception:  # positions matter more than the ground station's display
            if not self._status_failed:
                log.exception("No status for the ground station")
            self._status_failed = True
            return None


async def check_autopilot(
    config: MavlinkConfig, timeout_s: float = 10.0, heard: Callable[[Flight], None] = lambda flight: None
) -> list[Diagnosis]:
    """Listen as the daemon would, until all is well or the time is up. PX4 raises no alarm when this stops."""
    autopilot = Autopilot(config, lambda: None, brief=True)
    running = asyncio.create_task(autopilot.run())
    try:
        start_s = time.monotonic()
        while (spent_s := time.monotonic() - start_s) < timeout_s:
            fault = autopilot.latest.fault
            if fault.code in _FINAL if fault else spent_s >= _LEAST_LISTEN_S:
                break
            await asyncio.sleep(0.05)
    finally:
        running.cancel()
        await asyncio.wait([running])
    heard(autopilot.latest.fresh(time.monotonic()) or Flight())
    return [autopilot.latest.fault or Diagnosis("autopilot.link", "ok", f"a vehicle with a 3-D fix is on {config.url}")]
