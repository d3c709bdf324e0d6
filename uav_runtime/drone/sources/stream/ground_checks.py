"""While the drone is parked, its frames show no ground to search. A few are run on board, to tell a blind camera."""

import math
import time
from collections.abc import Callable

from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.capture.capture import Capture, Origin
from uav_runtime.drone.sources.reload_gate import ReloadGate
from uav_runtime.routing.routes import LOCAL

REST_S = 3.0  # between checks, which keeps the board cool
DEADLINE_S = 60.0  # Nobody waits for a check, and a board's slowest run is shorter.
UNHEARD_S = 5.0  # After a start, an autopilot is heard within this. Until then no frame could be placed.


class GroundChecks:
    def __init__(self, gate: ReloadGate, card: Card, parked: Callable[[float], bool | None]) -> None:
        self._gate, self._card, self._parked = gate, card, parked
        self._began_at = self._next_at = time.monotonic()

    def parked(self, has_autopilot: bool) -> bool:
        parked = self._parked(now := time.monotonic())
        return has_autopilot and now - self._began_at < UNHEARD_S if parked is None else parked

    def offer(self, workload: str, jpeg: bytes, origin: Origin) -> None:
        """The backlog has the board first."""
        if (now := time.monotonic()) >= self._next_at and not self._card.waiting:
            self._next_at = math.inf
            capture = Capture(workload, memoryview(jpeg), lambda: origin, now, DEADLINE_S, self._answered, LOCAL)
            capture.only_check = True
            self._gate.accept(capture)

    def _answered(self, *answer: object) -> None:
        self._next_at = time.monotonic() + REST_S
