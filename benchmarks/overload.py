"""Memory and the age of results at three times capacity: python -m benchmarks.overload."""

import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import psutil

from benchmarks.stand_ins import SLOW_S, SLOW_WORKLOADS
from uav_sitl.bench import Bench

FRAMES_PER_S = 3 * 2 / SLOW_S  # three times what the board and the edge's one worker can do together
PERIODS = 6


@click.command()
@click.option("--seconds", default=60.0)
def main(seconds: float) -> None:
    picture = random.Random(0).randbytes(100_000)
    with (
        tempfile.TemporaryDirectory() as folder,
        Bench(Path(folder), common={"workloads": SLOW_WORKLOADS}, edge={"workers": 1}) as bench,
    ):
        bench.start()
        processes = [psutil.Process(each.pid) for each in (bench.drones[0], bench.edge)]
        click.echo("until s     ok  dropped  expired  median age s  oldest s  daemon MiB  edge MiB")
        with bench.drones[0].client() as client:
            next_at, periods = time.monotonic(), []
            for _ in range(PERIODS):
                futures = []
                for _ in range(round(seconds / PERIODS * FRAMES_PER_S)):
                    futures.append(client.submit("slow", picture, 1.0))
                    next_at += 1 / FRAMES_PER_S
                    time.sleep(max(next_at - time.monotonic(), 0))
                periods.append((futures, [each.memory_info().rss / 2**20 for each in processes]))
    for number, (futures, (daemon_mib, edge_mib)) in enumerate(periods, 1):
        results = [future.result() for future in futures]
        counts, ages = Counter(each.status for each in results), [r.latency_s for r in results if r.status == "ok"]
        click.echo(
            f"{number * seconds / PERIODS:7.0f} {counts['ok']:6} {counts['dropped']:8} {counts['expired']:8}"
            f" {statistics.median(ages):13.2f} {max(ages):9.2f} {daemon_mib:11.1f} {edge_mib:9.1f}"
        )


if __name__ == "__main__":
    main()
