"""Puts the daemon together and runs it."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.drone.backlog.again import OrderTaker
from uav_runtime.drone.backlog.arrivals import Arrivals
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.backlog.find_pictures import FindPictures
from uav_runtime.drone.backlog.progress import BacklogProgress
from uav_runtime.drone.backlog.tries import CardTries
from uav_runtime.drone.capture.placing import Placer
from uav_runtime.drone.checking import Checker
from uav_runtime.drone.delivery.courier import Courier
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.log_shipping import LogShipping
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.transfers import Transfers
from uav_runtime.drone.engine import Engine, make_router
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.links.condition_sender import ConditionSender
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.drone.local_worker import LocalWorker
from uav_runtime.drone.offers.follower import Change, Follower
from uav_runtime.drone.peers.mesh import Mesh
from uav_runtime.drone.policy.learner import FlightLearner
from uav_runtime.drone.policy.mapper import Mapper
from uav_runtime.drone.recorder import Recorder
from uav_runtime.drone.reporting import Reporter
from uav_runtime.drone.run_times import SavedRunTimes
from uav_runtime.drone.sensors.autopilot.readings import GroundStatus
from uav_runtime.drone.sensors.sensing import Sensing
from uav_runtime.drone.setup import Setup, load_setup
from uav_runtime.drone.sources.client_captures import ClientCaptures
from uav_runtime.drone.sources.folder.watcher import Watcher
from uav_runtime.drone.sources.reload_gate import Commands, ReloadGate
from uav_runtime.drone.sources.stream.camera import StreamCamera
from uav_runtime.drone.sources.stream.ground_checks import GroundChecks
from uav_runtime.drone.sources.task_socket import task_socket
from uav_runtime.system import service
from uav_runtime.system.storage import sole_use

log = logging.getLogger(__name__)

ROUND_S = 0.5
MOVING_MPS = 0.5
SAMPLE_EVERY_S = {True: 0.9, False: 30.0}  # by whether tasks flow or the aircraft moves
NEEDS_RESTART = ("socket", "socket_group", "state_dir")


class Lasting:
    """What a reload must not replace, since it holds results and pictures that may be only in memory."""

    def __init__(self, config: DroneConfig) -> None:
        self.outbox = Outbox(Path(config.state_dir), int(config.outbox_mb * 1e6), Journal(Path(config.socket)))
        self.placer = Placer()
        self.checker = Checker()
        self.card = Card(Path(config.state_dir), self.outbox)
        self.find_pictures = FindPictures(self.card)
        self.arrivals = Arrivals(self.card, self.outbox, self.placer)
        self.client_captures = ClientCaptures(self.placer, self.arrivals)
        self.watcher: Watcher | None = None
        self.camera: StreamCamera | None = None
        self.ground_status: Callable[[], GroundStatus] = GroundStatus  # The autopilot's link outlasts a reload too.
        self.parked: Callable[[float], bool | None] = lambda now: None

    def faults(self) -> list[Diagnosis | None]:
        sources = [fault for source in (self.watcher, self.camera) if source for fault in source.faults()]
        return [*sources, self.card.fault, self.arrivals.fault, self.placer.fault, *self.outbox.faults()]

    async def follow(self, config: DroneConfig) -> None:
        self.outbox.resize(int(config.outbox_mb * 1e6))
        await self.card.follow(config)
        folder = Path(config.watch.folder) if config.watch else None
        if self.watcher and self.watcher.folder != folder:
            self.watcher.close()
            self.watcher = None
        if folder and not self.watcher:
            self.watcher = Watcher(folder, self.card, self.placer)
        if self.camera and not self.camera.reads(config.camera):
            await self.camera.close()
            self.camera = None

    def start_camera(self, config: DroneConfig, gate: ReloadGate) -> None:
        """After `follow`, once there is an intake behind the gate."""
        if config.camera and self.camera:
            self.camera.follow(config.camera)
        elif config.camera and config.stream_source:
            checks = GroundChecks(gate, self.card, lambda now: self.parked(now))
            self.camera = StreamCamera(config.camera, self.placer, self.card, self.arrivals, checks)

    async def close(self) -> None:
        if self.camera:
            await self.camera.close()
        if self.watcher:
            self.watcher.close()
        saving = asyncio.create_task(self.outbox.run())  # A picture that is being added waits for it.
        await self.card.close()
        saving.cancel()
        await self.outbox.close()


class Daemon:
    """The parts that one config makes, each handed the others that it needs. A reload builds them anew."""

    def __init__(
        self, setup: Setup, lasting: Lasting, reload_error: Callable[[], str | None], before: "Daemon | None"
    ) -> None:
        config, policy, workers, outbox = setup.config, setup.active_policy, setup.workers, lasting.outbox
        self._config, self._policy, self._lasting, self._reload_error = config, policy, lasting, reload_error
        fingerprints = {name: info.fingerprint for name, info in workers.infos.items()}
        self.sensing: Sensing = Sensing(config, lambda: lasting.ground_status(), before.sensing if before else None)
        lasting.placer.follow(config.camera, self.sensing.autopilot)

        router = make_router(config, policy, self.sensing.meter.busy_w)
        router.adviser = policy.adviser
        self.engine = Engine(router)
        self.local_worker = LocalWorker(self.engine, workers, self.sensing.meter)
        self.uplinks: Uplinks = Uplinks(config, self.engine, fingerprints, before.uplinks if before else None)
        self.transfers = Transfers(self.uplinks)
        self.run_times = SavedRunTimes(config, fingerprints, router.run_times)

        self.mesh = Mesh(config, setup.name, self.uplinks)
        self.mapper = Mapper(config.state_dir, self.uplinks, self.sensing)
        self.learner = FlightLearner(config, policy, self.mesh, self.mapper, router.tasks)
        self.follower: Follower = Follower(
            setup, self.uplinks, self.transfers, self.learner, router, before.follower if before else None
        )
        self.recorder = Recorder(config, setup.name, self.uplinks, policy, self.sensing, outbox)
        lasting.card.clock = self.recorder.clock
        knows_poses = bool(config.camera or config.mavlink)
        self.intake = Intake(
            self.engine,
            config.deadlines_s(),
            workers.infos,
            self.recorder,
            self.learner.finished,
            lasting.checker,
            knows_poses,
            lasting.find_pictures.keep,
        )
        self.transfers.holder.finders["picture"] = lasting.find_pictures.find
        self.order_taker = OrderTaker(lasting.card, self.uplinks, self.intake)
        self.tries: CardTries = CardTries(lasting.card, self.intake, before.tries if before else None)
        self.progress = BacklogProgress(lasting.card, self.tries, self.engine, self.sensing.parked)
        self.courier = Courier(self.uplinks, outbox, self.recorder.clock)
        self.shipping = LogShipping(self.uplinks, self.transfers, self.recorder.writer, router.tasks)
        self.reporter = Reporter(
            setup.name,
            self.recorder.started_at,
            self.uplinks,
            self.sensing,
            lasting.placer,
            self.intake,
            router.run_times,
            policy,
            self.learner,
            self.progress,
            lasting.arrivals,
            lasting.watcher,
            lambda: lasting.camera,
            outbox,
            self.shipping,
            self.follower,
            self.faults,
        )
        lasting.ground_status, lasting.parked = self.reporter.ground_status, self.sensing.parked

    def commands(self) -> Commands:
        return {"status": lambda _: self.reporter.status(), **self.learner.commands()}

    def faults(self) -> list[Diagnosis]:
        error = self._reload_error()
        found = [
            Diagnosis("config.reload", "warn", error, "correct it, and reload again") if error else None,
            self._policy.fault,
            *self.uplinks.faults(),
            *self.sensing.faults(),
            *self._lasting.faults(),
            *self.tries.faults(),
            self.progress.fault,
            *self.recorder.writer.faults(),
            self.run_times.file.fault,
            self.courier.fault,
            self.shipping.exchange.fault,
            self._lasting.checker.fault,
            self.mesh.fault,
            self.mesh.twin_fault,
            *self.learner.faults(),
            *self.follower.faults(),
        ]
        return [fault for fault in found if fault]

    async def serve(self, stop: asyncio.Event, change: Change) -> None:
        uplinks, watcher = self.uplinks, self._lasting.watcher
        loops = [self.mesh.run(), *self.sensing.drivers(uplinks.interface_changed), *(each.run() for each in uplinks)]
        loops += [self._rounds(), self.run_times.keep(), self._lasting.outbox.run(), self.learner.run()]
        loops += [self.progress.run(), self.follower.run(change)]
        if uplinks:
            loops += [uplinks.keep_counts(), self.courier.run(), self.shipping.run(), self.mapper.run()]
            loops.append(ConditionSender(uplinks, self.reporter.condition).run())
        if watcher and self._config.watch:
            loops.append(watcher.run(self._config.watch))
        if camera := self._lasting.camera:
            loops.append(camera.watch())
        if self._lasting.card.waiting:  # The report goes by the last sample, which must be this run's.
            self._sample(time.monotonic())
        self.tries.take_over()
        try:
            await service.run_until(stop, loops)
        finally:
            self.tries.hand_back()

    async def close(self) -> None:
        self.engine.stop()
        if self._lasting.card.waiting or self.recorder.waiting:
            self._sample(time.monotonic())
        await asyncio.gather(self.uplinks.close(), self.run_times.save(), self.learner.save())
        await asyncio.to_thread(self.recorder.writer.close)

    async def _rounds(self) -> None:
        """Passes the sensors to the core, and keeps the counts."""
        engine, sensing = self.engine, self.sensing
        while True:
            now = time.monotonic()
            for uplink in self.uplinks:
                uplink.count()
                if uplink.connection and uplink.welcome:
                    sensing.edge_is_at(uplink.welcome.base)
            senses = sensing.senses(now)
            engine.router.sense(senses)
            engine.router.board_slowed(sensing.meter.slowing())
            active = engine.busy() or (senses.speed_mps or 0.0) > MOVING_MPS
            emptied = self.recorder.waiting and not self._lasting.card.pending.total()
            if emptied or now - self.recorder.sampled_at > SAMPLE_EVERY_S[active]:
                self._sample(now)
            if engine.keeping_time(now):
                service.notify("WATCHDOG=1")
            await asyncio.sleep(ROUND_S)

    def _sample(self, now: float) -> None:
        trying = [task.id for task in self.engine.router.tasks.values() if task.picture]
        waiting = self._lasting.card.pending.total()
        self.courier.sampled(self.recorder.sample(self.faults(), self.mapper.take_readings(), waiting, trying, now))


async def run_daemon(path: Path, first: DroneConfig) -> None:
    """`first` is the config at `path`, which a reload reads again."""
    daemon: Daemon | None = None
    gate: ReloadGate | None = None

    async def prepare() -> Setup:
        config = load_config(path, DroneConfig) if daemon else first
        if changed := [key for key in NEEDS_RESTART if getattr(config, key) != getattr(first, key)]:
            raise UserError(f"a new `{changed[0]}` needs a restart")
        return await load_setup(config)

    async def serve(setup: Setup, stop: asyncio.Event) -> None:
        nonlocal daemon, gate
        await lasting.follow(setup.config)
        daemon = Daemon(setup, lasting, lambda: reloading.error, daemon)
        try:
            if gate:
                gate.resume(daemon.intake, daemon.commands())
            else:
                gate = ReloadGate(daemon.intake, daemon.commands())
                socket = task_socket(Path(first.socket), first.socket_group, gate, lasting.client_captures)
                await cleanup.enter_async_context(socket)
            lasting.start_camera(setup.config, gate)
            log.info("%s takes tasks at %s, routed by %s", setup.name, first.socket, setup.active_policy.policy)
            service.notify("READY=1")
            await daemon.serve(stop, reloading.change)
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
