"""Real couriers, outboxes and archives, joined by links that are only function calls."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from types import SimpleNamespace

from benchmarks.made_up_flights import task
from tests.report.flights import flying, found
from uav_runtime.common.picture_check import Crops
from uav_runtime.drone.capture.run_start import RunStart
from uav_runtime.drone.delivery.courier import Courier
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND, ROUTINE, OutboxRow
from uav_runtime.edge.archive import Archive
from uav_runtime.edge.drones import DroneRun, RunId
from uav_runtime.edge.searches import Searches
from uav_runtime.protocol import notes
from uav_runtime.protocol.receiver import DroneTasks
from uav_runtime.report.searches.catalogue import Catalogue
from uav_runtime.routing.routes import LTE, WIFI

RUNS = itertools.count(1)


def stand_in_drone(answered, name="drone", run=1, link="wifi"):
    """A drone's connection, as the archive sees it."""
    fields = {"peer": name, "link": link, "run": DroneRun(DroneTasks(RunId(name, run))), "run_number": run}
    return SimpleNamespace(**fields, heard_at=0.0, topics=["search"], post=lambda topic, body: answered(body))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


class Edge:
    def __init__(self, folder, **options):
        self.folder, self.catalogue, self.connections = folder, Catalogue(folder), {}
        self.archive = Archive(folder, **options)
        self.part = Searches(self.archive, folder)
        self._sweeping = asyncio.create_task(self._sweep())

    async def _sweep(self):
        for now in itertools.count(time.monotonic(), 10.0):  # which spares the pauses between its requests
            self.part.keep_up(list(self.connections.values()), now)
            await asyncio.sleep(0.02)

    async def close(self):
        self._sweeping.cancel()
        self.archive.close()


class Drone:
    """One run of its daemon, which began `age_s` ago."""

    def __init__(self, folder, name="drone", outbox_bytes=10**7, age_s=0.0):
        folder.mkdir(exist_ok=True)
        self.name, self.run, self.uplink, self.edge = name, next(RUNS), None, None
        self.start = RunStart(notes.run_name(self.run), time.monotonic() - age_s)
        self.bytes = Counter()  # both ways, by link
        self.posted = []  # each note's topic and body
        self.outbox = Outbox(folder, outbox_bytes, Journal(folder / "tasks.sock"))
        self._readers, self._ids = {}, itertools.count(1)
        uplinks = SimpleNamespace(
            best=lambda: self.uplink, subscribe=self._readers.__setitem__, by_route=[WIFI, LTE], busy=lambda: False
        )
        self.courier = Courier(uplinks, self.outbox, self.start)
        self._loops = [asyncio.create_task(each.run()) for each in (self.outbox, self.courier)]

    def connect(self, edge, link="wifi", topics=("state", "search")):
        self.disconnect()

        def to_edge(topic, body):
            self.bytes[link] += len(body)
            self.posted.append((topic, body))
            edge.archive.results(connection, body)
            return True

        def to_drone(topic, body):
            if self.uplink is uplink and topic in ("results", *topics):
                self.bytes[link] += len(body)
                self._readers[topic](body)

        connection = edge.connections[self] = stand_in_drone(None, self.name, self.run, link)
        connection.post, self.edge = to_drone, edge
        self.uplink = uplink = SimpleNamespace(
            name=link,
            route=WIFI if link == "wifi" else LTE,
            link=SimpleNamespace(up=True),
            connection=SimpleNamespace(post=to_edge),
            welcome=SimpleNamespace(topics=topics),
            budget=SimpleNamespace(allowance=1, left_pct=100),
        )
        self.outbox.stocked.set()

    def disconnect(self):
        if self.uplink:
            self.uplink.link.up, self.uplink = False, None
            del self.edge.connections[self]

    def picture(self, label=None, crops=None, size=3_500_000, **fields):
        """It is taken now. With `crops`, it ran at the edge."""
        number = next(self._ids)
        record = task(number, self.start.at_s, flying(100.0 * number), output=found(label) if label else None)
        record.time_s, record.size, record.result.position = time.time(), size, None
        record.result.route = "wifi" if crops else "local"
        for name, value in fields.items():
            setattr(record, name, value)
        if crops:
            self.edge.archive.crops(RunId(self.name, self.run), number, crops)
        self.outbox.add(OutboxRow(FIND if label else ROUTINE, self.start.run, False, notes.encode(record)))
        return record

    async def settled(self):
        """Until it has nothing more to send or to fetch."""
        courier, deliveries = self.courier, self.edge.archive.deliveries

        def is_settled():
            current = courier._news and courier._news.epoch == deliveries.epoch and not courier._wants_crops
            return current and courier._news.current == self.edge.catalogue.current() and self.outbox.all_delivered

        await until(is_settled)

    async def close(self):
        self.disconnect()
        for loop in self._loops:
            loop.cancel()
        for loop in self._loops:
            with contextlib.suppress(asyncio.CancelledError):
                await loop
        if self._loops:
            self._loops = []
            await self.outbox.close()


class Field:
    """Makes edges and drones in one folder, and closes them."""

    def __init__(self, folder):
        self.folder, self._made = folder, []

    def edge(self, name="edge", **options):
        self._made.append(Edge(self.folder / name, **options))
        return self._made[-1]

    def drone(self, name="drone", **options):
        self._made.insert(0, Drone(self.folder / name, name, **options))
        return self._made[0]

    def run(self, scenario):
        async def main():
            try:
                await scenario()
            finally:
                for each in self._made:
                    await each.close()

        asyncio.run(main())


def crops_of(number):
    return Crops(b"sheet %d" % number * 100, b"overview %d" % number * 1000)
