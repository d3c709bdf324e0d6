"""Drives one turn-keeper for each shared radio, with the real clock and connections."""

import asyncio
import time
from collections import Counter
from math import inf
from typing import cast

from msgspec.structs import astuple

from uav_runtime.edge.drones import DroneRun, DroneStream
from uav_runtime.edge.metrics import Metrics
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import MAX_SECONDS, Airtimes, Turn, Want
from uav_runtime.routing.edge_queue import EdgeQueue
from uav_runtime.scheduling.base import Scheduler
from uav_runtime.scheduling.sharing import Sharing
from uav_runtime.scheduling.turns import Claim, TurnKeeper, Verdict
from uav_runtime.system.service import call_at


class SharedRadios:
    def __init__(self, scheduler: Scheduler | None, queue: EdgeQueue, metrics: Metrics) -> None:
        self._scheduler = scheduler
        self._queue = queue
        self._metrics = metrics
        self._keepers: dict[str, TurnKeeper] = {}  # by radio, while it has claims
        self._sharing: dict[str, Sharing] = {}  # by radio, while it has drones
        self._drones: Counter[str] = Counter()  # connected, by radio
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def others_s(self, run: DroneRun) -> Airtimes:
        if not self._keepers:
            return 0.0, 0.0
        return self._others_s(run.connections.get("wifi")), self._others_s(run.connections.get("lte"))

    def _others_s(self, connection: DroneStream | None) -> float:
        keeper = self._keepers.get(connection.radio) if connection else None
        return min(keeper.others_s(connection, time.monotonic()), MAX_SECONDS) if keeper else 0.0

    def want(self, connection: DroneStream, want: Want) -> None:
        radio = want.radio
        if not radio or connection.radio not in ("", radio):
            raise FrameError("it must name one shared radio, and keep to it")
        if not connection.radio:
            connection.radio = radio
            self._sharing.setdefault(radio, Sharing())
            self._drones[radio] += 1
        if self._scheduler is not None:
            keeper = self._keepers.setdefault(radio, TurnKeeper(self._scheduler, self._sharing[radio]))
            claim, delivered = Claim(*astuple(want)[1:]), connection.run.tasks.delivered(connection.link == "lte")
            verdicts = keeper.claim(connection, claim, delivered, self._wait_s(connection), time.monotonic())
            self._tell(connection, verdicts)

    def leave(self, connection: DroneStream) -> None:
        if radio := connection.radio:
            self.want(connection, Want(radio))  # An empty claim gives up the air.
            self._drones[radio] -= 1
            if not self._drones[radio]:
                del self._drones[radio], self._sharing[radio]

    def _wait_s(self, connection: DroneStream) -> float:
        return self._queue.wait_s(connection.run.tasks.drone, time.monotonic())

    def _tick(self, asker: DroneStream) -> None:
        self._tell(asker, self._keepers[asker.radio].tick(self._wait_s(asker), time.monotonic()))

    def _tell(self, asker: DroneStream, verdicts: list[Verdict]) -> None:
        radio = asker.radio
        for drone, number, hold_s in verdicts:
            connection = cast(DroneStream, drone)
            connection.send(Turn(number, hold_s, self._wait_s(connection), self.others_s(connection.run)))
            self._metrics.turns["back" if hold_s is None else "hold" if hold_s else "go"].inc()
        if timer := self._timers.pop(radio, None):
            timer.cancel()
        keeper = self._keepers[radio]
        if not keeper.turns:
            del self._keepers[radio]
        elif keeper.wake_at < inf:
            self._timers[radio] = call_at(keeper.wake_at, self._tick, asker)
