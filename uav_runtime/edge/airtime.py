"""Drives one turn-keeper for each shared radio, with the real clock and connections."""

import asyncio
import time
from collections import Counter
from math import inf
from typing import TYPE_CHECKING, cast

from msgspec.structs import astuple

from uav_runtime.edge.metrics import Metrics
from uav_runtime.protocol.radio_frames import Airtimes, Turn, Want
from uav_runtime.scheduling.base import Scheduler
from uav_runtime.scheduling.sharing import Sharing
from uav_runtime.scheduling.turns import Claim, TurnKeeper, Verdict
from uav_runtime.system.service import call_at

if TYPE_CHECKING:
    from uav_runtime.edge.connection import DroneConnection
    from uav_runtime.edge.jobs import Session

LONGEST_S = 1e6  # that a frame may state


class Airtime:
    def __init__(self, scheduler: Scheduler | None, metrics: Metrics) -> None:
        self._scheduler = scheduler
        self._metrics = metrics
        self._keepers: dict[str, TurnKeeper] = {}  # by radio, while it has claims
        self._sharing: dict[str, Sharing] = {}  # by radio, while it has drones
        self._drones: Counter[str] = Counter()  # connected, by radio
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def others_s(self, session: "Session") -> Airtimes:
        if not self._keepers:
            return 0.0, 0.0
        return self._others_s(session, "wifi"), self._others_s(session, "lte")

    def _others_s(self, session: "Session", link: str) -> float:
        connection = session.sharing.get(link)
        keeper = self._keepers.get(connection.radio) if connection else None
        return min(keeper.others_s(connection, time.monotonic()), LONGEST_S) if keeper else 0.0

    def join(self, radio: str) -> None:
        self._sharing.setdefault(radio, Sharing())
        self._drones[radio] += 1

    def leave(self, connection: "DroneConnection") -> None:
        radio = connection.radio
        self.want(connection, Want(radio))
        self._drones[radio] -= 1
        if not self._drones[radio]:
            del self._drones[radio], self._sharing[radio]

    def want(self, connection: "DroneConnection", want: Want) -> None:
        if self._scheduler is None:
            return
        keeper = self._keepers.setdefault(
            connection.radio, TurnKeeper(self._scheduler, self._sharing[connection.radio])
        )
        claim = Claim(*astuple(want)[1:])
        verdicts = keeper.claim(connection, claim, connection.delivered(), connection.wait_s(), time.monotonic())
        self._tell(connection, verdicts)

    def _tick(self, asker: "DroneConnection") -> None:
        self._tell(asker, self._keepers[asker.radio].tick(asker.wait_s(), time.monotonic()))

    def _tell(self, asker: "DroneConnection", verdicts: list[Verdict]) -> None:
        radio = asker.radio
        for drone, number, hold_s in verdicts:
            connection = cast("DroneConnection", drone)
            assert connection.session
            connection.send(Turn(number, hold_s, connection.wait_s(), self.others_s(connection.session)))
            self._metrics.turns["back" if hold_s is None else "hold" if hold_s else "go"].inc()
        if timer := self._timers.pop(radio, None):
            timer.cancel()
        keeper = self._keepers[radio]
        if not keeper.places:
            del self._keepers[radio]
        elif keeper.wake_at < inf:
            self._timers[radio] = call_at(keeper.wake_at, self._tick, asker)
