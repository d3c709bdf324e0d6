"""How fast a full outbox empties, with real processes: python -m benchmarks.drain [RECORDS]

Each drone starts with that many records of an earlier run. With load, each also has its edge run up to 200 tasks a
second, one in eight with a find.
"""

import asyncio
import contextlib
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.made_up_flights import GPS_START_S, position, sample, task
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND, ROUTINE, TRACK, OutboxRow
from uav_runtime.protocol import notes
from uav_sitl.bench import Bench
from uav_sitl.processes import wait_for

WORKLOADS = {"finder": {"call": "benchmarks.drain:finder", "path": str(Path(__file__).parents[1])}}
FIND_OUTPUT = {"detections": [{"label": "person", "score": 0.9, "box": [1, 2, 3, 4]}]}


def finder(payload):
    return FIND_OUTPUT if payload == b"find" else {"detections": []}


async def stock(state, count):
    """Five pictures a second, one in fifty with a find, and a sample each second."""
    state.mkdir()
    outbox = Outbox(state, 10**9, Journal(state / "tasks.sock"))
    for number in range(1, count * 5 // 6 + 1):
        at_s, is_find = number / 5, number % 50 == 0
        where = position(at_s * 10 % 1000, at_s // 100 * 50, GPS_START_S + at_s)
        rows = [(FIND if is_find else ROUTINE, task(number, at_s, where, output=FIND_OUTPUT if is_find else None))]
        for rank, record in rows + [(TRACK, sample(at_s, where))] * (number % 5 == 0):
            outbox.add(OutboxRow(rank, notes.run_name(1), False, notes.encode(record)))
        if number % 5000 == 0:
            await outbox._save()
    await outbox.close()


def load(drone, stop):
    with drone.client() as client:
        while not stop.wait(0.04):
            for each in [client.submit("finder", picture, 5.0, "wifi") for picture in [b"find", *[b"bare"] * 7]]:
                each.result()


def cpu_s(service):
    return sum(psutil.Process(service.pid).cpu_times()[:2])


def measure(count, drones, link, loaded):
    with (
        tempfile.TemporaryDirectory() as folder,
        Bench(Path(folder), drones, common={"workloads": WORKLOADS}, edge={"workers": 1}) as bench,
        contextlib.ExitStack() as cleanup,
    ):
        for drone in bench.drones:
            asyncio.run(stock(drone.folder / "state", count))
            for each in drone.carriers:
                bench.set_link(drone, each, 0)
        bench.launch()
        for service in (bench.edge, *bench.drones):
            service.wait_until_ready()
        clients, stop = [cleanup.enter_context(each.client()) for each in bench.drones], threading.Event()

        def pending():
            time.sleep(0.05)
            return sum(client.status()["delivery"]["pending"] for client in clients)

        for drone in bench.drones:
            bench.set_link(drone, link, 40.0 if link == "wifi" else 15.0)
        wait_for(lambda: all(each.status()["links"][link]["up"] for each in clients), "the link", 120)
        for drone in bench.drones if loaded else ():
            (thread := threading.Thread(target=load, args=(drone, stop))).start()
            cleanup.callback(thread.join)
        cleanup.callback(stop.set)
        before, began, edge_s = pending(), time.monotonic(), cpu_s(bench.edge)
        wait_for(lambda: pending() < 300 * drones or time.monotonic() > began + 20, "the outboxes")
        sent, took_s = before - pending(), time.monotonic() - began
        about = f"{drones} drone(s), {link}, {'with' if loaded else 'no'} load"
        edge_us = (cpu_s(bench.edge) - edge_s) / sent * 1e6
        print(f"{about}: {sent / took_s / drones:,.0f} records a second each, net; edge CPU {edge_us:.0f} µs a record")


def main(count=30_000):
    for drones, link, loaded in ((1, "wifi", False), (1, "lte", False), (3, "wifi", True)):
        measure(count, drones, link, loaded)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
