"""Whether viewers of the page slow a drone: python -m benchmarks.viewers

A real daemon's round trips to a real edge are timed with and without viewers, in turns. The viewers load a stored
search from its start, and the fleet and the metrics, as fast as they are answered: far harder than any browser does.
"""

import contextlib
import multiprocessing
import os
import tempfile
import threading
import time
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.peers.servers import TRIVIAL
from benchmarks.report import write_fleet
from benchmarks.served import request
from uav_runtime.report.importing import import_into
from uav_runtime.report.searches.filing import Filing
from uav_runtime.system.page_link import read_link
from uav_sitl.bench import Bench

DRONES, FLOWN_S, FINDS = 4, 900, 0.1
PAYLOAD_BYTES, CALLS, CALL_GAP_S = 100_000, 100, 0.01
PATHS = ("/updates", "/fleet", "/metrics", "/")


def view(url, count, viewing, answered):
    """In a process of its own, and at the lowest priority, since real viewers use other computers' processors."""

    def viewer():
        while True:
            for path in PATHS:
                viewing.wait()
                assert request(url, path).status == 200
                with answered.get_lock():
                    answered.value += 1

    os.nice(19)
    for _ in range(count):
        threading.Thread(target=viewer).start()


def one_round(client, edge, url):
    """The round trips' times, the edge's CPU time for each, and the time of an answer to /fleet."""
    payload, times, cpu_s = os.urandom(PAYLOAD_BYTES), [], sum(edge.cpu_times()[:2])
    for _ in range(CALLS):
        began = time.perf_counter()
        assert client.run("trivial", payload, 60, "wifi").output == len(payload)
        times.append(time.perf_counter() - began)
        time.sleep(CALL_GAP_S)
    cpu_s, began = sum(edge.cpu_times()[:2]) - cpu_s, time.perf_counter()
    request(url, "/fleet").json()
    return times, cpu_s / CALLS, time.perf_counter() - began


@click.command(help=__doc__)
@click.option("--viewers", default=16)
@click.option("--rounds", default=12)
def main(viewers, rounds):
    context = multiprocessing.get_context("spawn")
    viewing, answered = context.Event(), context.Value("i")
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        bench = cleanup.enter_context(Bench(folder / "fleet", radios=False, common=TRIVIAL, edge={"workers": 1}))
        write_fleet(folder / "logs", DRONES, FLOWN_S, FINDS, overviews=False)
        with contextlib.closing(Filing(bench.edge.folder / "state")) as filing:
            import_into(filing, [folder / "logs"], [])
        bench.start()
        url, edge = read_link(bench.edge.folder / "state").url, psutil.Process(bench.edge.pid)
        crowd = context.Process(target=view, args=[url, viewers, viewing, answered])
        crowd.start()
        cleanup.callback(crowd.kill)
        client, measured = cleanup.enter_context(bench.drones[0].client()), {0: [], viewers: []}
        for _ in range(rounds):
            for count in measured:
                viewing.set() if count else viewing.clear()
                time.sleep(0.3)
                measured[count].append(one_round(client, edge, url))
    print("| Viewers | Round trip, median ms | 99th percentile | Edge's CPU for each, ms | /fleet, median ms | Worst |")
    print("|---" * 6 + "|")
    for count, results in measured.items():
        times, cpu, fleet = (1000 * np.array(each) for each in zip(*results, strict=True))
        figures = np.median(times), np.percentile(times, 99), cpu.mean(), np.median(fleet), fleet.max()
        print(f"| {count} | {' | '.join(f'{each:.3g}' for each in figures)} |")
    print(f"\nThe viewers were answered {answered.value:,} times.")


if __name__ == "__main__":
    main()
