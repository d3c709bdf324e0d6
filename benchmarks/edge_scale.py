"""One edge under 200 connected drones, on loopback: python -m benchmarks.edge_scale

The edge is the real server. The drones are bare TLS connections, each with its own certificate, that speak to it.
"""

import asyncio
import itertools
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from uav_runtime.drone.links.edge_connection import GreetedStream
from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import pack
from uav_runtime.system import tls
from uav_sitl.bench import Bench

DRONES = 200
PAYLOAD = bytes(10_000)
SLOW_S, WORKERS = 0.02, 2
WORKLOADS = {
    name: {"call": f"benchmarks.edge_scale:{name}", "path": Path(__file__).parents[1]} for name in ("quick", "slow")
}


def quick(payload):
    return len(payload)


def slow(payload):
    time.sleep(SLOW_S)


class BareDrone(GreetedStream):
    def __init__(self):
        super().__init__()
        self.sent_at, self.answers = {}, []
        self._ids = itertools.count(1)

    def submit(self, workload):
        task = next(self._ids)
        self.sent_at[task] = time.monotonic()
        self.send(frames.Chunk(task, 0), PAYLOAD, pack(frames.Offer(task, workload, len(PAYLOAD), 1.0)))

    def frame_received(self, head, body):
        super().frame_received(head, body)
        if isinstance(head, frames.Done | frames.Refused) and (sent_at := self.sent_at.pop(head.task, None)):
            self.answers.append((isinstance(head, frames.Done), time.monotonic() - sent_at))


async def connect(folder, port):
    context = tls.context(str(folder / "credentials"), server=False)
    _, drone = await asyncio.get_running_loop().create_connection(
        BareDrone, "127.0.0.1", port, ssl=context, server_hostname=tls.EDGE_ROLE
    )
    await drone.greet(frames.Hello(frames.PROTOCOL, 1, "wifi", {}))
    return drone


def misbehave(folders, port, ready, seconds):
    """One floods with pings, one with huge offers, one never reads its answers, and one trickles a byte at a time."""

    async def run():
        pinger, offerer, deaf, trickler = [await connect(folder, port) for folder in folders]
        deaf.transport.pause_reading()
        trickler.send(frames.Offer(1, "quick", 1_000_000, 1000))
        offers = pack(frames.Offer(1, "quick", 60_000_000, 1000)) + pack(frames.Cancel(1, True))
        pinger.frame_received = lambda head, body: None
        ready.set()
        for step in range(int(seconds * 100)):
            for drone, flood in ((pinger, pack(frames.Ping()) * 5000), (offerer, offers * 500)):
                if drone.transport and not drone.transport.get_write_buffer_size():
                    drone.transport.write(flood)
            deaf.submit("quick")
            trickler.send(frames.Chunk(1, step), b"x")
            await asyncio.sleep(0.01)

    asyncio.run(run())


async def load(name, drones, edge, workload, per_s, seconds):
    cpu_s, began_at, memory = sum(edge.cpu_times()[:2]), time.monotonic(), []
    for index in range(per_s * seconds):
        if (early_s := began_at + index / per_s - time.monotonic()) > 0 or index % 10 == 0:
            await asyncio.sleep(early_s)
        drones[index % len(drones)].submit(workload)
        if index % per_s == 0:
            memory.append(edge.memory_info().rss / 2**20)
    took_s = time.monotonic() - began_at
    cpu_pct = 100 * (sum(edge.cpu_times()[:2]) - cpu_s) / took_s
    await asyncio.sleep(1.5)
    done, times_s = np.array([answer for drone in drones for answer in drone.answers]).T
    cells = [f"{per_s * seconds / took_s:.0f}"]
    for kind in (times_s[done == 1], times_s[done == 0]):
        spread = ": {:.1f}, {:.1f}".format(*np.percentile(kind, [50, 99]) * 1e3) if len(kind) else ""
        cells.append(f"{len(kind)}{spread}")
    cells += [str(per_s * seconds - len(done)), f"{memory[2]:.0f}, {memory[-1]:.0f}", f"{cpu_pct:.0f}"]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for drone in drones:
        drone.answers.clear()


async def measure(bench):
    folders, edge = [drone.folder for drone in bench.drones], psutil.Process(bench.edge.pid)
    drones = [await connect(folder, bench.edge_port) for folder in folders[:DRONES]]
    print(
        "| Load | Tasks a second | Done: median, p99 ms | Handed back: median, p99 ms | Unanswered | "
        "MiB after 2 s, at the end | Edge CPU % |\n|---|---|---|---|---|---|---|"
    )
    await load("Steady", drones, edge, "quick", 1000, 20)
    await load("Five times capacity", drones, edge, "slow", round(5 * WORKERS / SLOW_S), 8)
    context = get_context("spawn")
    ready = context.Event()
    rogues = context.Process(target=misbehave, args=(folders[DRONES:], bench.edge_port, ready, 12))
    rogues.start()
    await asyncio.to_thread(ready.wait, 60)
    await load("Beside four misbehaving drones", drones, edge, "quick", 1000, 10)
    await asyncio.to_thread(rogues.join)


def main():
    settings = {"workloads": WORKLOADS, "workers": WORKERS}
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder), DRONES + 4, radios=False, edge=settings) as bench:
        bench.edge.start()
        asyncio.run(measure(bench))


if __name__ == "__main__":
    main()
