"""What the bench needs of a vehicle, and the one that replays a recorded flight."""

import asyncio
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from uav_runtime.common.result import Position
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot.conversation import Conversation
from uav_runtime.drone.sensors.autopilot.wire import Message, Reader
from uav_sitl.autopilot import EmulatedAutopilot, Packet
from uav_sitl.bench import Drone
from uav_sitl.flights.telemetry import PassedOn, Restamper
from uav_sitl.flights.truth import TrueTrack


class Whereabouts(NamedTuple):
    distance_m: float  # from home, in three dimensions
    position: Position


class SimulatedVehicle(ABC):
    """Its `clock_s` runs in real time, however fast it flies. Its telemetry and its true track are on that clock."""

    def __init__(self) -> None:
        self.doing = "starting"
        self.notes: list[str] = []  # for the summary
        self.under_way_s = math.inf  # The camera runs from then on.
        self.place: Whereabouts | None = None  # it holds through GPS loss
        self.truth = TrueTrack()
        self._began_at_s = math.inf
        self._tracker = Conversation(MavlinkConfig("udpin:127.0.0.1:1"), lambda: None, 0.0)  # it opens no socket
        self._reader, self._restamper = Reader(PassedOn()), Restamper()

    @property
    def clock_s(self) -> float:
        return time.monotonic() - self._began_at_s

    @property
    def under_way(self) -> bool:
        return self.clock_s >= self.under_way_s

    @abstractmethod
    def fly(self, drone: Drone, port: int, stop: threading.Event) -> None:
        """Send MAVLink to the daemon's UDP `port` until the flight is over or `stop` is set."""

    def track(self, telemetry: bytes, time_s: float) -> None:
        if self._tracker.receive(telemetry, time_s):
            distance_m, position = self._tracker.flight(None, time_s).distance_m, self._tracker.position_at(time_s)
            if distance_m is not None and position:
                self.place = Whereabouts(distance_m, position)

    def _pass_on(self, message: Message, clock_s: float) -> bytes:
        """Notes the truth in a message, and returns the frame that the daemon is to have."""
        if (message.get_srcSystem(), message.get_srcComponent()) == self._tracker.picker.source:
            self.truth.hear(message, clock_s)
        return self._restamper.frame(message, clock_s)


class Replay(SimulatedVehicle):
    def __init__(self, packets: Iterable[Packet], speedup: float = 1.0, under_way_s: float = 0.0) -> None:
        super().__init__()
        self._packets, self._speedup, self.under_way_s = packets, speedup, under_way_s

    def fly(self, drone: Drone, port: int, stop: threading.Event) -> None:
        async def replay() -> None:
            sending = asyncio.create_task(EmulatedAutopilot(self._passed_on(), port).run(self._began_at_s))
            while not stop.is_set():
                if (await asyncio.wait([sending], timeout=0.1))[0]:
                    return sending.result()
            return None

        self.doing, self._began_at_s = "flying", time.monotonic()
        with drone.network():
            asyncio.run(replay())

    def _passed_on(self) -> Iterator[Packet]:
        for time_s, recorded in self._packets:
            for message in self._reader.feed(recorded, time_s):
                yield (clock_s := time_s / self._speedup), self._pass_on(message, clock_s)
            self.track(recorded, time_s)
