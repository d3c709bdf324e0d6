"""Drives the routing core with the real clock, and passes each of its commands to the part that carries it out."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from uav_runtime.common.picture_check import Crops, Inspection
from uav_runtime.common.result import EnergySource
from uav_runtime.config.files import DroneConfig
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.router import ACTIVE_S, Router
from uav_runtime.routing.routes import WIFI
from uav_runtime.routing.task import Answer, Command, Task
from uav_runtime.system.service import call_at

STUCK_S = 5.0  # far longer than any pause of a healthy event loop


@dataclass(slots=True)
class Work:
    """What the daemon keeps beside the core's `Task`."""

    payload: memoryview
    answered: Callable[[Task], None]
    inspect: bool = False  # even if the picture must be decoded for that alone
    output: bytes | memoryview | None = None  # msgpack
    crops: Crops | None = None
    inspection: Inspection | None = None  # The first one stands, since it is of the picture before any shrinking.
    energy_source: EnergySource = "modelled"


def make_router(config: DroneConfig, policy: Policy, busy_w: float) -> Router:
    board = config.board
    watts = {route: board.wifi_w if route == WIFI else board.lte_w for route in config.links.by_route()}
    revises = config.routing.policy in ("actor", "greedy")  # The other rules are meant to be predictable.
    on_board = config.routing.policy == "local"
    mechanisms, max_bytes = Mechanisms(rescue=revises, pool=revises), int(config.routing.queue_mb * 1e6)
    shrinkable = {name for name, each in config.workloads.items() if each.allows_shrinking}
    light = {name for name, each in config.workloads.items() if each.allows_light}
    shared, rules = config.links.shared_radios(), BacklogRules(config.routing.within_s, radios=not on_board)
    return Router(policy, watts, busy_w, config.cost, mechanisms, max_bytes, shared, shrinkable, rules, light)


class Engine:
    """The local worker and the uplinks report to `router`, and then call `flush`. It knows nothing else of them."""

    def __init__(self, router: Router) -> None:
        self.router = router
        self.flushed_at = 0.0
        self.after_flush: list[Callable[[float], None]] = []  # Each is given the time.
        self.when_busy: list[Callable[[], None]] = []  # called at the first task after a quiet spell
        self._handlers: dict[type, list[Callable[[Any], None]]] = defaultdict(list)
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._flushing = False
        self._submitted_at = -inf

    def on(self, kind: type[Command], handler: Callable[[Any], None]) -> None:
        self._handlers[kind].append(handler)

    def busy(self) -> bool:
        return time.monotonic() - self._submitted_at < ACTIVE_S

    def submit(self, workload: str, work: Work, deadline_s: float, pinned: int | None, now: float) -> None:
        self._get_busy(now)
        self.router.submit(workload, len(work.payload), deadline_s, now, pinned, work)
        self.flush()

    def loaded(self, picture: Picture, work: Work) -> None:
        self._get_busy(now := time.monotonic())
        self.router.loaded(picture, work, now)
        self.flush()

    def stop(self) -> None:
        """A router with a backlog would go on asking to be woken after a reload had replaced it."""
        if self._timer:
            self._timer.cancel()
        self._timer_at = -inf

    def _get_busy(self, now: float) -> None:
        if now - self._submitted_at > ACTIVE_S:
            for wake in self.when_busy:
                wake()
        self._submitted_at = now

    def abandon_all(self, why: str) -> None:
        self.router.abandon_all(why, time.monotonic())
        self.flush()

    def keeping_time(self, now: float) -> bool:
        """False if a task is long past its deadline, which only a fault in the daemon can cause."""
        return all(task.due_at > now - STUCK_S for task in self.router.tasks.values())

    def flush(self) -> None:
        """Carry out what the router has asked for."""
        if self._flushing:
            return
        router = self.router
        self._flushing = True
        try:
            while router.commands:
                command = router.commands.pop(0)
                for handler in self._handlers[type(command)]:
                    handler(command)
                if type(command) is Answer:
                    command.task.context.answered(command.task)
        finally:
            self._flushing = False
        self.flushed_at = now = time.monotonic()
        for follow in self.after_flush:
            follow(now)
        if router.wake_at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = router.wake_at
            self._timer = call_at(router.wake_at, self._tick)

    def _tick(self) -> None:
        self._timer, self._timer_at = None, inf
        self.router.tick(time.monotonic())
        self.flush()
