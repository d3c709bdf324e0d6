"""The edge server: accepts the fleet's drones and runs their tasks."""

import asyncio
import contextlib
import logging
import os
import secrets
import time
from pathlib import Path
from typing import get_args

import psutil

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.release import RELEASE
from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.edge.again import AgainOrders
from uav_runtime.edge.archive import Archive
from uav_runtime.edge.connection import DroneConnection
from uav_runtime.edge.crops import HeldCrops
from uav_runtime.edge.drones import Drones
from uav_runtime.edge.fleet.view import Fleet
from uav_runtime.edge.fleet.watch import FleetWatch
from uav_runtime.edge.flight_logs import FlightLogs
from uav_runtime.edge.members import Members
from uav_runtime.edge.metrics import Metrics
from uav_runtime.edge.offers.part import Offers
from uav_runtime.edge.offers.stock import Stock
from uav_runtime.edge.page_process import PageProcess, show_secret_links
from uav_runtime.edge.part import Command, EdgePart, Reader
from uav_runtime.edge.pictures import Pictures
from uav_runtime.edge.runner import TaskRunner
from uav_runtime.edge.schedulers import load_scheduler
from uav_runtime.edge.searches import Searches
from uav_runtime.edge.shared_radios import SharedRadios
from uav_runtime.edge.transfers import Transfers
from uav_runtime.edge.twins import Twins
from uav_runtime.protocol.radio_frames import PROTOCOL, Topic, Welcome
from uav_runtime.protocol.receiver import Receiver
from uav_runtime.system import service, tls
from uav_runtime.system.address import split_address
from uav_runtime.system.identity import fleet_id
from uav_runtime.transport.listen import accept, listen
from uav_runtime.workloads.pool import Workers

log = logging.getLogger(__name__)

SILENT_S = 60.0  # four missed probes of an idle LTE link
SWEEP_S = 0.5
WORKER_MEMORY = 1 << 30  # each worker holds every model


class EdgeSetup:
    """All that can be checked and loaded while another edge is still serving."""

    def __init__(self, path: Path) -> None:
        self.config = config = load_config(path, EdgeConfig)
        self.tls = tls.context(config.credentials, server=True)
        self.members = Members(config.credentials)
        self.scheduler = load_scheduler(config.scheduler)
        self.workers = edge_workers(config)
        self.stock = Stock(config)

    async def load(self) -> None:
        await self.stock.start(self.workers)


def edge_workers(config: EdgeConfig, most: int | None = None) -> Workers:
    cores = os.cpu_count() or 1
    count = config.workers or max(1, min(cores, psutil.virtual_memory().total // WORKER_MEMORY))
    return Workers(config.workloads, min(count, most or count), threads=config.threads or min(cores, 4), gpu=True)


class Edge:
    def __init__(self, setup: EdgeSetup, archive: Archive) -> None:
        self.drones = Drones()
        self.receiver = Receiver(setup.workers.count, setup.workers.infos)
        self._config = setup.config
        self._members = setup.members
        self._workloads = setup.workers.infos
        self._metrics = Metrics()
        self._radios = SharedRadios(setup.scheduler, self.receiver.queue, self._metrics)
        state_dir, self.transfers = Path(setup.config.state_dir), Transfers(self.drones)
        self._logs = FlightLogs(state_dir, self.transfers, archive.room.claim)
        pictures = Pictures(state_dir, self.transfers, archive.room.claim)
        again = AgainOrders(state_dir, {name: self._workloads[name].fingerprint for name in setup.config.workloads})
        self.runner = TaskRunner(self.receiver, setup.workers, self._radios, self._metrics, archive.crops, pictures.ran)
        self._twins = Twins()
        self._fleet = FleetWatch(setup.config, self.drones, self._twins)
        archive.on_records = self._fleet.heard_records
        self._offers = Offers(setup.config.state_dir)
        self._offers.publish(setup.stock, setup.workers.infos)
        self.transfers.serve_files(self._offers.path_of)
        searches = Searches(archive, state_dir)
        self._parts: list[EdgePart] = [searches, self._fleet, self.transfers, pictures, again, self._offers]
        self._readers: dict[Topic, Reader] = {
            "results": archive.results,
            "state": archive.results,  # a result that has a topic of its own only so as to overtake the others
            "critics": self._members.trade_critics,
        }
        self._readers |= {topic: read for part in self._parts for topic, read in part.readers().items()}
        self._archive = archive
        self._tls = setup.tls
        self._run = secrets.randbits(62)
        gauge, queue = self._metrics.gauge, self.receiver.queue
        gauge("drones", "Drones connected", lambda: len({name for name, _ in self.drones.connected()}))
        gauge("workers", "Worker processes", lambda: queue.workers)
        gauge("running_tasks", "Tasks in a worker", lambda: len(queue.running))
        gauge("waiting_tasks", "Tasks waiting for a worker", lambda: queue.waiting)
        gauge("held_bytes", "Payloads in memory", lambda: self.receiver.held_bytes)
        gauge("unsaved_crop_bytes", "Crops waiting for the disk", lambda: archive.held.bytes)
        gauge("lost_crops", "Finds whose crops the disk never took", lambda: archive.held.dropped)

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
                await service.run_until(
                    stop,
                    [
                        accept(sock, self._tls, self.new_connection),
                        self._sweep(),
                        self._fleet.run(),
                        self._offers.run(),
                    ],
                )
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
        if lost := self._archive.held.dropped:
            notices.append(f"The crops of {lost:,} find(s) were lost while the edge's disk was full")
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
