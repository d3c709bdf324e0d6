"""Real photos and a real model over replayed traces, for us and the peers at the same time.

python -m benchmarks.real_photos WORKLOAD_JSON TRACES PHOTO_FOLDER...

Needs root and the `bench` extra. WORKLOAD_JSON is a `[workloads]` table. One drone takes pictures as in `survey`; every
contender has its own namespaces and edge, and the same stretches of the traces. A miss counts as twice the deadline.
"""

import asyncio
import contextlib
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Manager, get_context
from pathlib import Path

import click
import msgspec
import numpy as np

from benchmarks.peers import clients
from benchmarks.replaying import link_traces, replay
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.routing.cost import missed_latency_s
from uav_runtime.workloads import model
from uav_runtime.workloads.base import Stop
from uav_sitl.namespaces import EDGE_ADDRESS, NamespaceBench
from uav_training.papers.claims import resamples
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.scenario import SCENARIOS

STRETCHES, STRETCH_S = 8, 40.0
SLOWDOWN = 4.3  # YOLO11n at 640 pixels: 191 ms on a Pi 5 by Ultralytics' guide, 44 ms on one core of our machine
DEADLINE_S = SCENARIOS["survey"].workload.deadline_s
CONTENDERS = {  # how it sends, and whether it shrinks
    "uav-runtime": ("actor", True),
    "uav-runtime, shrinking off": ("actor", False),
    "All on board": ("local", False),
    "Gabriel on Wi-Fi": ("gabriel", False),
    "Gabriel on Wi-Fi, given shrunk pictures": ("gabriel", True),
    "MPTCP": ("mptcp", False),
    "MPTCP, given shrunk pictures": ("mptcp", True),
}


def shrunk_photos(table, photos):
    """Each with the time that shrinking it takes on the emulated board."""
    workload, found = model.load(msgspec.convert(table, WorkloadConfig), threads=1, gpu=False), []
    for photo in photos:
        began = time.thread_time()
        found.append((workload.shrink(photo, Stop()) or photo, SLOWDOWN * (time.thread_time() - began)))
    return found


async def connect(cleanup, bench, kind, table):
    drone = bench.drones[0]
    if kind in ("actor", "local"):
        bench.start()
        client = cleanup.enter_context(drone.client())

        async def call(payload):
            result = await asyncio.wrap_future(client.submit("find", payload, DEADLINE_S))
            if result.status != "ok":
                raise TimeoutError
            return result.output

        return call
    clients.allow_mptcp(bench)
    with bench.namespaces["edge"].inside():
        port = clients.start_server(cleanup, kind, bench, json.dumps(table))
    cleanup.enter_context(drone.network())
    return await (clients.mptcp(port) if kind == "mptcp" else clients.gabriel(EDGE_ADDRESS, port))


async def fly(kind, shrinks, table, flights, photos, delay_s, barrier):
    common = {"threads": 1, "workloads": {"find": table | {"shrink": shrinks}}}
    settings = {"board": {"slowdown": SLOWDOWN}, "routing": {"policy": "local" if kind == "local" else "actor"}}
    settings["cost"] = {"time": 0.5, "energy": 0.5, "data": 0}  # the task yardstick's
    prepared = shrunk_photos(table, photos) if shrinks and kind != "actor" else [(photo, 0.0) for photo in photos]
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        bench = cleanup.enter_context(NamespaceBench(folder, common=common, drone=settings))
        call = await connect(cleanup, bench, kind, table)

        async def task(index):
            payload, shrink_s = prepared[index % len(prepared)]
            began = time.monotonic()
            try:
                async with asyncio.timeout(DEADLINE_S):
                    await asyncio.sleep(shrink_s)
                    await call(payload)
            except TimeoutError:
                return missed_latency_s(DEADLINE_S)
            return time.monotonic() - began

        for index in range(len(prepared)):  # on good links, as before take-off
            await task(index)
        await asyncio.to_thread(barrier.wait, 600)
        began_at, spacing_s = time.monotonic() + delay_s, STRETCH_S + DEADLINE_S + 2
        return [
            await replay(bench, bench.drones[0], flight, task, began_at + n * spacing_s)
            for n, flight in enumerate(flights)
        ]


def contend(*arguments):
    return asyncio.run(fly(*arguments))


@click.command(help=__doc__)
@click.argument("table")
@click.argument("traces", type=click.Path(exists=True))
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True))
def main(table, traces, folders):
    table = json.loads(table)
    photos = [
        path.read_bytes()
        for pair in zip(*(sorted(Path(each).iterdir()) for each in folders), strict=False)
        for path in pair
    ]
    world = World(msgspec.structs.replace(SCENARIOS["survey"], drones=STRETCHES), link_traces(traces))
    flights = draw_flights(world, STRETCH_S, [0])
    with Manager() as manager, ProcessPoolExecutor(len(CONTENDERS), get_context("spawn")) as pool:
        barrier = manager.Barrier(len(CONTENDERS))
        futures = {  # staggered, so that they seldom want a core at the same moment
            name: pool.submit(contend, *how, table, flights, photos, 0.57 * place, barrier)
            for place, (name, how) in enumerate(CONTENDERS.items())
        }
        latencies = {name: future.result() for name, future in futures.items()}
    picks = resamples(STRETCHES)
    ours = np.array([sum(stretch) for stretch in latencies["uav-runtime"]])
    print(f"{sum(len(flight.arrivals_s) for flight in flights)} pictures in {STRETCHES} stretches\n")
    print("| | Mean latency s | Missed % | Ours ÷ this (95 %) |\n|---|---|---|---|")
    for name, stretches in latencies.items():
        every, sums = np.concatenate(stretches), np.array([sum(stretch) for stretch in stretches])
        low, high = np.percentile(ours[picks].sum(axis=1) / sums[picks].sum(axis=1), [2.5, 97.5])
        ratio = f"{ours.sum() / sums.sum():.2f} ({low:.2f}-{high:.2f})"
        print(f"| {name} | {every.mean():.2f} | {100 * (every > DEADLINE_S).mean():.0f} | {ratio} |")


if __name__ == "__main__":
    main()
