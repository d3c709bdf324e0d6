"""The edge server: accepts the fleet's drones and runs their tasks."""

import asyncio
import contextlib
import logging
import secrets
import time
from pathlib import Path
from typing import get_args

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.release import RELEASE
from uav_runtime.edge.again import AgainOrders
from uav_runtime.edge.archive import Archive
from uav_runtime.edge.connection import DroneConnection
from uav_runtime.edge.crops import HeldCrops
from uav_runtime.edge.drones import Drones
from uav_runtime.edge.fleet.view import Fleet
from uav_runtime.edge.fleet.watch import FleetWatch
from uav_runtime.edge.metrics import Metrics
from uav_runtime.edge.offers.part import Offers
from uav_runtime.edge.page_process import PageProcess, show_secret_links
from uav_runtime.edge.part import Command, EdgePart, Reader
from uav_runtime.edge.pictures import Pictures
from uav_runtime.edge.runner import TaskRunner
from uav_runtime.edge.searches import Searches
from uav_runtime.edge.setup import EdgeSetup
from uav_runtime.edge.shared_radios import SharedRadios
from uav_runtime.edge.transfers import Transfers
from uav_runtime.edge.twins import Twins
from uav_runtime.protocol.radio_frames import PROTOCOL, Topic, Welcome
from uav_runtime.protocol.receiver import Receiver
from uav_runtime.system import service
from uav_runtime.system.address import split_address
from uav_runtime.system.identity import fleet_id
from uav_runtime.transport.listen import accept, listen

log = logging.getLogger(__name__)

SILENT_S = 60.0  # four missed probes of an idle LTE link
SWEEP_S = 0.5


class Edge:
    def __init__(self, setup: EdgeSetup, archive: Archive) -> None:
        self._config, self._tls, self._members = setup.config, setup.tls, setup.members
        self._workloads, self._archive = setup.workers.infos, archive
        self._run = secrets.randbits(62)
        self._metrics, self._twins, self.drones = Metrics(), Twins(), Drones()
        self._fleet = FleetWatch(setup.config, self.drones, self._twins)
        archive.on_records = self._fleet.heard_records

        state_dir, claim = Path(setup.config.state_dir), archive.room.claim
        offers = Offers(setup.config.state_dir)
        offers.publish(setup.stock, self._workloads)
        transfers = Transfers(self.drones, state_dir, claim, offers.path_of)
        pictures = Pictures(state_dir, transfers, claim)
        again = AgainOrders(state_dir, {name: self._workloads[name].fingerprint for name in setup.config.workloads})
        self._parts: list[EdgePart] = [Searches(archive, state_dir), self._fleet, transfers, pictures, again, offers]
        self._readers: dict[Topic, Reader] = {"critics": self._members.trade_critics}
        self._readers |= {topic: read for part in self._parts for topic, read in part.readers().items()}

        self.receiver = Receiver(setup.workers.count, self._workloads)
        self._radios = SharedRadios(setup.scheduler, self.receiver.queue, self._metrics)
        self.runner = TaskRunner(self.receiver, setup.workers, self._radios, self._metrics, archive.crops, pictures.ran)
        self._add_gauges()

    def _add_gauges(self) -> None:
        gauge, queue, held = self._metrics.gauge, self.receiver.queue, self._archive.held
        gauge("drones", "Drones connected", lambda: len({name for name, _ in self.drones.connected()}))
        gauge("workers", "Worker processes", lambda: queue.workers)
        gauge("running_tasks", "Tasks in a worker", lambda: len(queue.running))
        gauge("waiting_tasks", "Tasks waiting for a worker", lambda: queue.waiting)
        gauge("held_bytes", "Payloads in memory", lambda: self.receiver.held_bytes)
        gauge("unsaved_crop_bytes", "Crops waiting for the disk", lambda: held.bytes)
        gauge("lost_crops", "Finds whose crops the disk never took", lambda: held.dropped)

    def new_connection(self) -> DroneConnection:
        fingerprints = {name: info.fingerprint for name, info in self._workloads.items()}
        welcome = Welcome(PROTOCOL, self._run, fingerprints, self._config.base, get_args(Topic))
        return DroneConnection(welcome, self.drones, self._members, self.runner, self._radios, self._readers)

    async def serve(self, stop: asyncio.Event, page: PageProcess) -> None:
        with listen(*split_address(self._config.listen)) as sock:
            link = await page.open(self._config, self._commands())
            address, workers = self._config.listen, self.receiver.queue.workers
            log.info("edge listening on %s with %d workers; the live page is at %s", address, workers, link.url)
            show_secret_links(link)
            service.notify("READY=1")
            try:
                accepting = accept(sock, self._tls, self.new_connection)
                await service.run_until(stop, [accepting, self._sweep(), *(part.run() for part in self._parts)])
            finally:
                page.pause()
                for connection in list(self.drones.connections):
                    connection.drop()

    def _commands(self) -> dict[str, Command]:
        commands: dict[str, Command] = {
            "metrics": lambda _: self._metrics.page(self._workloads),
            "fleet": lambda _: self._view(),
        }
        return commands | {name: command for part in self._parts for name, command in part.commands().items()}

    def _view(self) -> Fleet:
        faults = [self._archive.store.fault, *(Diagnosis("edge.notice", "warn", each) for each in self._notices())]
        return Fleet(
            release=RELEASE,
            workloads={name: info.made_by(name) for name, info in self._workloads.items()},
            faults=[fault for fault in faults if fault],
            drones=self._fleet.drones(),
        )

    def _notices(self) -> list[str]:
        """The edge's own faults, for the page."""
        notices = [
            f"The edge runs {name} on {info.provider}, because {info.failed_provider} did not start"
            for name, info in self._workloads.items()
            if info.failed_provider
        ]
        return notices + [notice for part in self._parts for notice in part.notices()]

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            service.notify("WATCHDOG=1")
            now = time.monotonic()
            for connection in list(self.drones.connections):
                if now - connection.heard_at > SILENT_S:
                    connection.drop()
            connected = self.drones.connected()
            self._twins.look({run_id: max(each.heard_at for each in found) for run_id, found in connected.items()})
            self._members.keep_up(list(self.drones.connections), self._twins.names, now)
            for part in self._parts:
                part.keep_up([each for each in self.drones.connections if each.link], now)
            for run_id, run in list(self.drones.runs.items()):
                self.receiver.expire(run.tasks, now)
                if not run.connections and not run.tasks.unanswered and now - run.left_at > SILENT_S:
                    del self.drones.runs[run_id]
            self.runner.flush()


async def run_edge(path: Path) -> None:
    held, page = HeldCrops(), PageProcess()

    async def prepare() -> EdgeSetup:
        setup = EdgeSetup(path)
        await setup.load()
        return setup

    async def serve(setup: EdgeSetup, stop: asyncio.Event) -> None:
        config = setup.config
        archive = Archive(Path(config.state_dir), fleet_id(config.credentials), held, config.store_mb)
        with contextlib.closing(archive):
            await Edge(setup, archive).serve(stop, page)

    try:
        await service.Reloading(prepare, lambda setup: setup.workers.close()).run(serve)
    finally:
        await page.close()
    if len(held):
        log.error("the crops of %d find(s) are lost: the disk could not take them before the edge stopped", len(held))
