"""How soon the live page's server gives a large search's finds, and takes a verdict to a second device.

    python -m benchmarks.judging [--drones 10] [--hours 1] [--finds 0.15] [--keep DIR] [--overviews]

The flights are those of `benchmarks.report`, and the defaults give 20,000 finds. The server has a process of its own.
Verdicts are timed while it is still digesting and numbering the store, and again while the fleet flies on.
"""

import contextlib
import json
import multiprocessing
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from itertools import count, islice
from multiprocessing.connection import Connection
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.made_up_flights import numbered, position, sample, task
from benchmarks.report import flight
from benchmarks.served import ServedPage, request
from uav_runtime.report.records.runs import Run
from uav_runtime.report.storage.database import STORE_FILE
from uav_runtime.report.storage.store import Store

VERDICT_EVERY_S = 0.2
FLOWN_ON_S = 15


def fill(folder: Path, drones: int, seconds: int, finds: float, overviews: bool) -> None:
    with contextlib.closing(Store(folder)) as store:
        for drone in range(drones):
            records = iter(numbered(flight(drone, seconds, finds, overviews)))
            while batch := list(islice(records, 5000)):
                store.add(f"drone-{drone + 1}", "run", batch)


def serve(folder: Path, parent: Connection) -> None:
    with ServedPage(folder) as served:
        parent.send(served.url)
        parent.recv()


def follow(url: str) -> Iterator[tuple[dict, bytes]]:
    """Each update, and its JSON, as a browser gets them."""
    epoch = version = ""
    while True:
        body = request(url, f"/updates?epoch={epoch}&since={version}&wait=1").body
        update = json.loads(body)
        epoch, version = update["epoch"], update["version"]
        yield update, body


class SecondDevice(threading.Thread):
    def __init__(self, url: str) -> None:
        super().__init__(daemon=True)
        self.url, self.caught_up = url, threading.Event()
        self.unjudged: set[int] = set()
        self.kept_at: dict[int, float] = {}

    def run(self) -> None:
        with contextlib.suppress(OSError):  # The server has stopped.
            for update, _ in follow(self.url):
                for number, _, _, _, _, _, sightings, _, verdict, *_ in update["finds"]:
                    if verdict:
                        self.kept_at.setdefault(number, time.perf_counter())
                    elif sightings:
                        self.unjudged.add(number)
                if not update["more"]:
                    self.caught_up.set()


def time_verdicts(device: SecondDevice, name: str, done: Callable[[], bool]) -> dict[str, float]:
    sent_at, answered_s = {}, []
    while not done():
        time.sleep(VERDICT_EVERY_S)
        if device.unjudged:
            sent_at[number := device.unjudged.pop()] = time.perf_counter()
            request(device.url, f"/finds/{number}/verdict", {"verdict": "kept"}).json()
            answered_s.append(time.perf_counter() - sent_at[number])
    time.sleep(1)
    shown_s = [device.kept_at[number] - at for number, at in sent_at.items() if number in device.kept_at]
    return {
        f"{name}_{what}_{label}_ms": 1e3 * np.percentile(times_s or [np.nan], share)
        for what, times_s in (("answered", answered_s), ("second_device", shown_s))
        for label, share in (("median", 50), ("p95", 95), ("worst", 100))
    }


def time_opening(url: str) -> dict[str, float]:
    began, bodies, numbers, figures = time.perf_counter(), [], set(), {}
    for update, body in follow(url):
        bodies.append(body)
        numbers |= {find[0] for find in update["finds"] if find[6]}
        if update["finds"]:
            figures["open_finds_s"] = time.perf_counter() - began
        if not update["more"]:
            break
    figures |= {"open_all_s": time.perf_counter() - began, "finds": len(numbers)}
    whole = b"".join(bodies)
    return figures | {"open_mb": len(whole) / 1e6, "open_compressed_mb": len(zlib.compress(whole)) / 1e6}


def fly_on(folder: Path, drones: int, from_s: int) -> None:
    with contextlib.closing(Store(folder)) as store:
        for at_s in islice(count(from_s), FLOWN_ON_S):
            for drone in range(drones):
                where, name = position(at_s, drone), f"drone-{drone + 1}"
                records = [sample(at_s, where), task(2 * at_s, at_s, where), task(2 * at_s + 1, at_s + 0.5, where)]
                store.add(name, "run", records, heard=Run(name, "run"))
                time.sleep(1 / drones)


def measure(url: str, server: psutil.Process, flying: threading.Thread) -> dict[str, float]:
    def cpu_s() -> float:
        return sum(server.cpu_times()[:2])

    (device := SecondDevice(url)).start()
    figures = time_verdicts(device, "busy", device.caught_up.is_set)
    figures |= {"catching_up_cpu_s": cpu_s(), **time_opening(url)}
    began, cpu_began = time.perf_counter(), cpu_s()
    flying.start()
    figures |= time_verdicts(device, "flying", lambda: not flying.is_alive())
    figures["flying_core_pct"] = 100 * (cpu_s() - cpu_began) / (time.perf_counter() - began)
    return figures | {"server_mib": server.memory_info().rss / 2**20}


@click.command(help=__doc__)
@click.option("--drones", default=10)
@click.option("--hours", default=1.0)
@click.option("--finds", default=0.15, help="The share of pictures that have one to three detections.")
@click.option("--keep", type=click.Path(path_type=Path), help="Work in this folder, using the store that it has.")
@click.option(
    "--overviews", is_flag=True, help="Compare the pictures too, which takes minutes, and makes a third as many finds."
)
def main(drones: int, hours: float, finds: float, keep: Path | None, overviews: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = keep or Path(scratch), int(hours * 3600)
        if not (folder / STORE_FILE).exists():
            fill(folder, drones, seconds, finds, overviews)
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        (server := context.Process(target=serve, args=[folder, theirs], daemon=True)).start()
        flying = threading.Thread(target=fly_on, args=[folder, drones, seconds - FLOWN_ON_S // 2])
        figures = measure(ours.recv(), psutil.Process(server.pid), flying)
        ours.send(None)
        server.join()
        click.echo(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
