"""What the bench needs of a vehicle, and the one that replays a recorded flight."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uav_runtime.common.result import Position
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot.conversation import Conversation
from uav_sitl.autopilot import EmulatedAutopilot, Packet
from uav_sitl.bench import Drone


class Whereabouts(NamedTuple):
    distance_m: float  # from home, in three dimensions
    position: Position


class SimulatedVehicle(ABC):
    def __init__(self) -> None:
        self.doing = "starting"
        self.notes: list[str] = []  # for the summary
        self.under_way = False  # the camera runs from then on
        self.place: Whereabouts | None = None  # it holds through GPS loss
        self._tracker = Conversation(MavlinkConfig("udpin:127.0.0.1:1"), lambda: None, 0.0)  # it opens no socket

    @abstractmethod
    def fly(self, drone: Drone, port: int, stop: threading.Event) -> None:
        """Send MAVLink to the daemon's UDP `port` until the flight is over or `stop` is set."""

    def track(self, telemetry: bytes, time_s: float) -> None:
        if self._tracker.receive(telemetry, time_s):
            distance_m, position = self._tracker.flight(None, time_s).distance_m, self._tracker.position_at(time_s)
            if distance_m is not None and position:
                self.place = Whereabouts(distance_m, position)


class Replay(SimulatedVehicle):
    def __init__(self, packets: Sequence[Packet], speedup: float = 1.0, start_s: float = 0.0) -> None:
        super().__init__()
        self._packets, self._speedup, self._start_s = packets, speedup, start_s

    def fly(self, drone: Drone, port: int, stop: threading.Event) -> None:
        async def replay() -> None:
            sending = asyncio.create_task(EmulatedAutopilot(self._tracked(), port, self._speedup, self._start_s).run())
            while not stop.is_set():
                if (await asyncio.wait([sending], timeout=0.1))[0]:
                    return sending.result()
            return None

        self.doing, self.under_way = "flying", True
        with drone.network():
            asyncio.run(replay())

    def _tracked(self) -> Iterator[Packet]:
        for time_s, frame in self._packets:
            yield time_s, frame
            self.track(frame, time_s)
