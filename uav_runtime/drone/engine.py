"""Drives the routing core with the real clock, the local worker and the uplinks."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from uav_runtime.common.result import EnergySource
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_runtime.drone.shrinking import Shrinking
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.router import ACTIVE_S, Mechanisms, Router
from uav_runtime.routing.routes import LOCAL, WIFI
from uav_runtime.routing.task import (
    Announce,
    Answer,
    Command,
    Probe,
    Redial,
    RunLocally,
    StopLocally,
    Task,
    Upload,
    Withdraw,
)
from uav_runtime.system.service import call_at
from uav_runtime.workloads.pool import Outcome, WorkerCall, Workers

STUCK_S = 5.0


@dataclass(slots=True)
class Work:
    """What the daemon keeps beside the core's `Task`."""

    payload: memoryview
    answered: Callable[[Task], None]
    output: bytes | memoryview | None = None  # msgpack
    crops: bytes | None = None
    energy_source: EnergySource = "modelled"
    shrink_j: float = 0.0
    crashed: bool = False  # a worker died on it, which may not happen again


class Engine:
    def __init__(self, config: DroneConfig, policy: Policy, meter: EnergyMeter, workers: Workers) -> None:
        board = config.board
        watts = {route: board.wifi_w if route == WIFI else board.lte_w for route in config.links.by_route()}
        revises = config.routing.policy in ("actor", "greedy")  # the other rules are meant to be predictable
        mechanisms = Mechanisms(rescue=revises, pool=revises)
        self.shared_radios = config.links.shared_radios()
        max_bytes = int(config.routing.queue_mb * 1e6)
        self.router = Router(policy, watts, meter.busy_w, config.cost, mechanisms, max_bytes, self.shared_radios)
        self.workers = workers
        workers.on_idle = self._worker_idle
        self.uplinks: dict[int, Uplink] = {}
        self.readers: dict[Topic, Callable[[memoryview], None]] = {}  # of the edge's notes
        self.peer_port: int | None = None
        self.run_id = secrets.randbits(62)
        self.flushed_at = 0.0
        self._meter = meter
        self._shrinking = Shrinking(config, self, meter)
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._flushing = False
        self._submitted_at = -inf
        self._job: WorkerCall | None = None
        self._held: Task | None = None  # told to run, but the worker had just died

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: info.fingerprint for name, info in self.workers.infos.items()}

    def best_uplink(self) -> Uplink | None:
        """For notes: Wi-Fi if it is up, else LTE."""
        return next((uplink for uplink in self.uplinks.values() if uplink.link.up and uplink.connection), None)

    def busy(self) -> bool:
        return time.monotonic() - self._submitted_at < ACTIVE_S

    def submit(self, workload: str, work: Work, deadline_s: float, pinned: int | None, now: float) -> None:
        if now - self._submitted_at > ACTIVE_S:
            for uplink in self.uplinks.values():
                uplink.hurry()
        self._submitted_at = now
        if pinned != LOCAL and self._shrinking.begin(workload, work, deadline_s, pinned, now):
            return
        self.router.submit(workload, len(work.payload), deadline_s, now, pinned, work)
        self.flush()

    def abandon_all(self, why: str) -> None:
        self._shrinking.give_up()
        for task in list(self.router.tasks.values()):
            self.router.abandon(task, why, time.monotonic())
        self.flush()

    def keeping_time(self, now: float) -> bool:
        """False if a task is long past its deadline, which only a fault in the daemon can cause."""
        return all(task.due_at > now - STUCK_S for task in self.router.tasks.values())

    def flush(self) -> None:
        """Carry out what the router has asked for. Call after each report to it."""
        if self._flushing:
            return
        router = self.router
        self._flushing = True
        try:
            while router.commands:
                self._obey(router.commands.pop(0))
        finally:
            self._flushing = False
        self.flushed_at = now = time.monotonic()
        for uplink in self.uplinks.values():
            if uplink.connection:
                uplink.connection.pump(now)
        if router.wake_at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = router.wake_at
            self._timer = call_at(router.wake_at, self._tick)

    def _tick(self) -> None:
        self._timer, self._timer_at = None, inf
        self.router.tick(time.monotonic())
        self.flush()

    def _obey(self, command: Command) -> None:
        if isinstance(command, Answer):
            for uplink in self.uplinks.values():
                if uplink.connection:
                    uplink.connection.answered(command.task)
            command.task.context.answered(command.task)
        elif isinstance(command, RunLocally):
            self._run(command.task)
        elif isinstance(command, StopLocally):
            self._stop()
        elif isinstance(command, Redial):
            self.uplinks[command.route].hang_up()
        elif connection := self.uplinks[command.route].connection:
            if isinstance(command, Upload):
                connection.upload(command.task, time.monotonic())
            elif isinstance(command, Withdraw):
                connection.withdraw(command.task, command.forget)
            elif isinstance(command, Announce):
                connection.announce(command.claim)
            elif isinstance(command, Probe):
                connection.probe(command.padding, time.monotonic())

    def _run(self, task: Task) -> None:
        if not self.workers.idle:
            self._held = task
            return
        mark = self._meter.begin()

        def done(outcome: Outcome) -> None:
            self._job = None
            energy_j, source = self._meter.end(mark, outcome.run_s, outcome.cpu_s)
            if task.status is None and not self.router.local.stopping:
                task.context.output, task.context.energy_source = outcome.output, source
                task.context.crops, task.context.crashed = outcome.crops, outcome.kind == "crashed"
            error = None if outcome.kind == "ok" else outcome.error or outcome.kind
            self.router.local_done(outcome.run_s, energy_j, time.monotonic(), error, outcome.kind == "crashed")
            self.flush()

        self._job = self.workers.run(task.workload, task.context.payload, done)

    def _stop(self) -> None:
        if self._job:
            self._job.cancel()
        elif self._held:
            self._held = None
            self.router.local_done(0.0, 0.0, time.monotonic(), "stopped")

    def _worker_idle(self) -> None:
        if task := self._held:
            self._held = None
            self.router.local.since = time.monotonic()
            self._run(task)
        else:
            self.router.worker_ready(time.monotonic())
        self.flush()
