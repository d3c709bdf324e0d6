"""Puts the daemon together and runs it."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.drone import reporting
from uav_runtime.drone.capture.client_pictures import ClientPictures
from uav_runtime.drone.capture.placing import Placer
from uav_runtime.drone.delivery.courier import Courier
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.log_shipping import LogShipping
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.engine import Engine
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.links.budget import Budget
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.peers.mesh import Mesh
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.drone.policy.learner import Learner
from uav_runtime.drone.recorder import Recorder
from uav_runtime.drone.saved_state import SavedState
from uav_runtime.drone.sensors.autopilot.readings import GroundStatus
from uav_runtime.drone.sensors.sensing import Sensing
from uav_runtime.drone.sources.folder.watcher import Watcher
from uav_runtime.drone.sources.task_socket import Commands, ReloadGate, task_socket
from uav_runtime.system import service, tls
from uav_runtime.system.storage import sole_use
from uav_runtime.workloads.pool import Workers

log = logging.getLogger(__name__)

ROUND_S = 0.5
MOVING_MPS = 0.5
SAMPLE_EVERY_S = {True: 0.9, False: 30.0}  # by whether tasks flow or the aircraft moves
NEEDS_RESTART = ("socket", "socket_group", "state_dir")


class Setup:
    """All that can be checked and loaded while another daemon is still serving."""

    def __init__(self, config: DroneConfig) -> None:
        self.config = config
        has_credentials = config.links.by_route() or Path(config.credentials).exists()
        self.name = tls.own_name(config.credentials) if has_credentials else "drone"
        self.active_policy = ActivePolicy(config)
        threads = config.threads or len(os.sched_getaffinity(0))
        self.workers = Workers(config.workloads, 1, threads=threads, slowdown=config.board.slowdown)

    async def load(self) -> None:
        await asyncio.gather(self.workers.start(), asyncio.to_thread(self.active_policy.load))


class Lasting:
    """What a reload must not replace, since it holds results and pictures that may be only in memory."""

    def __init__(self, config: DroneConfig) -> None:
        self.outbox = Outbox(Path(config.state_dir), int(config.outbox_mb * 1e6), Journal(Path(config.socket)))
        self.placer = Placer()
        self.client_pictures = ClientPictures(self.placer)
        self.watcher: Watcher | None = None

    async def follow(self, config: DroneConfig) -> None:
        self.outbox.resize(int(config.outbox_mb * 1e6))
        folder = Path(config.watch.folder) if config.watch else None
        if self.watcher and self.watcher.folder != folder:
            self.watcher.close()
            self.watcher = None
        if folder and not self.watcher:
            self.watcher = Watcher(folder, self.outbox, self.placer)
            await self.watcher.recall()

    async def close(self) -> None:
        if self.watcher:
            self.watcher.close()
        await self.outbox.close()


class Daemon:
    def __init__(
        self,
        setup: Setup,
        lasting: Lasting,
        reloading: service.Reloading[Setup],
        ground_status: Callable[[], GroundStatus],
        before: "Daemon | None",
    ) -> None:
        self.config = config = setup.config
        self.name, self.active_policy, self.reloading = setup.name, setup.active_policy, reloading
        self.outbox, self.placer, self.watcher = lasting.outbox, lasting.placer, lasting.watcher
        self.memory = SavedState(config)
        self.sensing: Sensing = Sensing(config, ground_status, before.sensing if before else None)
        self.placer.track_at = self.sensing.position_at if self.sensing.autopilot else None
        self.engine = engine = Engine(config, self.active_policy, self.sensing.meter, setup.workers)
        engine.router.adviser = self.active_policy.adviser
        for route, link in config.links.by_route().items():
            context = tls.context(config.credentials, server=False)
            old = before.engine.uplinks.get(route) if before else None  # A full card may not have taken its count.
            budget = Budget(link, old.budget.usage) if old else self.memory.budget(route, link)
            engine.uplinks[route] = Uplink(engine, route, link, context, budget)
        self.memory.recall_times(engine)
        self.recorder = Recorder(config, self.name, engine, self.active_policy, self.sensing, self.outbox)
        self.intake = Intake(engine, config.deadlines_s(), lasting.client_pictures, self.recorder)
        self.courier = Courier(engine, self.outbox)
        self.shipping = LogShipping(engine, self.recorder.writer)
        self.mesh = Mesh(config, self.name, engine)
        self.learner = Learner(config, self.active_policy, self.mesh)
        self.intake.finished = self.learner.finished

    def commands(self) -> Commands:
        return {"status": lambda _: reporting.describe(self), **self.learner.commands()}

    async def serve(self, stop: asyncio.Event) -> None:
        engine = self.engine
        jobs = [self.mesh.run(), *self.sensing.jobs(self._interface_changed)]
        jobs += [uplink.run() for uplink in engine.uplinks.values()]
        jobs += [self._rounds(), self.memory.keep(engine), self.outbox.run(), self.learner.run()]
        if engine.uplinks:
            jobs += [self.courier.run(), self.shipping.run()]
        if self.watcher and self.config.watch:
            jobs.append(self.watcher.run(self.config.watch, self.intake))
        await service.run_until(stop, jobs)

    async def close(self) -> None:
        await asyncio.gather(self.memory.save_all(self.engine), self.learner.close())
        await asyncio.to_thread(self.recorder.writer.close)

    def _interface_changed(self, name: str, usable: bool) -> None:
        for uplink in self.engine.uplinks.values():
            if uplink.config.interface == name:
                uplink.interface_changed(usable)

    async def _rounds(self) -> None:
        """Passes the sensors to the core, and keeps the counts."""
        engine, sensing = self.engine, self.sensing
        while True:
            now = time.monotonic()
            for uplink in engine.uplinks.values():
                uplink.count()
                if uplink.connection and uplink.welcome:
                    sensing.edge_is_at(uplink.welcome.base)
            senses = sensing.senses(now)
            engine.router.sense(senses)
            active = engine.busy() or (senses.speed_mps or 0.0) > MOVING_MPS
            if now - self.recorder.sampled_at > SAMPLE_EVERY_S[active]:
                self.courier.sampled(self.recorder.sample(reporting.faults(self), now))
            if engine.keeping_time(now):
                service.notify("WATCHDOG=1")
            await asyncio.sleep(ROUND_S)


async def run_daemon(path: Path, first: DroneConfig) -> None:
    """`first` is the config at `path`, which a reload reads again."""
    daemon: Daemon | None = None
    gate: ReloadGate | None = None

    async def prepare() -> Setup:
        config = load_config(path, DroneConfig) if daemon else first
        if changed := [key for key in NEEDS_RESTART if getattr(config, key) != getattr(first, key)]:
            raise UserError(f"a new `{changed[0]}` needs a restart")
        setup = Setup(config)
        await setup.load()
        return setup

    def ground_status() -> GroundStatus:
        assert daemon
        return reporting.ground_status(daemon)

    async def serve(setup: Setup, stop: asyncio.Event) -> None:
        nonlocal daemon, gate
        await lasting.follow(setup.config)
        daemon = Daemon(setup, lasting, reloading, ground_status, daemon)
        try:
            if gate:
                gate.resume(daemon.intake, daemon.commands())
            else:
                gate = ReloadGate(daemon.intake, daemon.commands())
                await cleanup.enter_async_context(task_socket(Path(first.socket), first.socket_group, gate))
            log.info("%s takes tasks at %s, routed by %s", daemon.name, first.socket, daemon.active_policy.policy)
            service.notify("READY=1")
            await daemon.serve(stop)
        finally:
            if gate:
                gate.hold(dismissal="the daemon is stopping" if reloading.stopping else None)
            await daemon.close()

    reloading = service.Reloading(prepare, lambda setup: setup.workers.close())
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.enter_context(sole_use(Path(first.state_dir)))
        lasting = Lasting(first)
        cleanup.push_async_callback(lasting.close)
        await reloading.run(serve)
