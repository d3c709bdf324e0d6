"""Fetches a find's picture from a drone while tasks flow: python -m benchmarks.transfer

The daemon and the edge are real, and the radios emulated. `benchmarks.fleet` times a model going the other way.
"""

import io
import random
import statistics
import tempfile
import threading
import time
from pathlib import Path

from PIL import Image

from benchmarks.served import request
from benchmarks.stand_ins import WORKLOADS
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.report.sources import find_sources
from uav_runtime.system.page_link import read_link
from uav_sitl.bench import Bench
from uav_sitl.processes import wait_for

TASK = b"bare:task".ljust(30_000)
EVERY_S = 0.25


def find(number):
    """A JPEG of 3.5 MB."""
    file = io.BytesIO()
    Image.frombytes("L", (2200, 1700), random.Random(number).randbytes(2200 * 1700)).save(file, "JPEG", quality=95)
    return file.getvalue()


def finder(payload):
    return {"detections": [{"label": "thing", "box": [0, 0, 9, 9]}]}


def latencies_ms(client, link, going):
    found = []
    while going() or len(found) < 3:
        found.append(1e3 * client.run("witness", TASK, 10.0, link).latency_s)
        time.sleep(EVERY_S)
    return found


def fetch(bench, client, number, link):
    """The picture's size, the seconds that it took, the bytes that the link carried, and the tasks' latencies."""
    state_dir, picture = bench.edge.folder / "state", find(number)

    def path():
        for source in find_sources([state_dir / "results.sqlite"], []):
            for record in source.records():
                if isinstance(record, TaskRecord) and record.size == len(picture):
                    return f"/pictures/drone-1/{source.run.name}/{record.id}"
        return None

    def carried():
        counts = client.status()["links"][link]
        return counts["bytes_sent"] + counts["bytes_received"]

    def ask():
        page, began = read_link(state_dir), time.monotonic()
        request(page.url, at, {}, Authorization=f"Bearer {page.secret}").json()
        wait_for(lambda: len(list(state_dir.glob("pictures/found/*/*.exact"))) > number, "the picture", 300)
        took.append(time.monotonic() - began)

    client.run("finder", picture, 60.0, "local")
    at, took = wait_for(path, "the find", 120), []
    wait_for(lambda: client.status()["delivery"]["all_delivered"], "its overview", 120)
    before, asking = carried(), threading.Thread(target=ask)
    asking.start()
    during = latencies_ms(client, link, asking.is_alive)
    time.sleep(1)  # for the counts to catch up
    return len(picture), took[0], carried() - before - len(during) * len(TASK), during


def main():
    workloads = WORKLOADS | {"finder": WORKLOADS["witness"] | {"call": "benchmarks.transfer:finder"}}
    with tempfile.TemporaryDirectory() as name, Bench(Path(name), common={"workloads": workloads}) as bench:
        bench.start()
        [drone] = bench.drones
        print("| Link | Picture, s | Link bytes for each of its own | Task alone, ms | Meanwhile | At worst |")
        print("|---|---|---|---|---|---|")
        with drone.client() as client:
            for number, (link, mbps) in enumerate([("wifi", 40), ("lte", 15), ("lte", 3)]):
                bench.set_link(drone, "wifi", 0)
                bench.set_link(drone, link, mbps)
                until = time.monotonic() + 6  # By then the edge knows that Wi-Fi is silent.
                alone = latencies_ms(client, link, lambda until=until: time.monotonic() < until)
                size, took_s, carried, during = fetch(bench, client, number, link)
                timings = " | ".join(f"{each:.0f}" for each in (*map(statistics.median, (alone, during)), max(during)))
                print(f"| {link}, {mbps} Mbit/s | {took_s:.1f} | {carried / size:.2f} | {timings} |", flush=True)


if __name__ == "__main__":
    main()
