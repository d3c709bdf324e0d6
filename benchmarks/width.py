"""Each interface at its usual size and at ten times that: python -m benchmarks.width

A growth well above 10 means that something grows faster than its job.
"""

import collections
import contextlib
import io
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks import backlog
from benchmarks.browser import free_address
from benchmarks.peers.servers import TRIVIAL
from benchmarks.report import write_fleet
from uav_sitl.bench import Bench
from uav_sitl.flights.scenes import scene
from uav_sitl.processes import wait_for
from uav_training.recordings.trace_files import load_traces, read_trace

EXPORTS = ("csv", "geojson", "gpx", "kml", "refly")
SCENARIO = """drones = {}
[workload]
payload_mb = 0.3
gap_s = [0.25, 0.75]
deadline_s = 1.0
local_s = 0.45
edge_s = 0.025
"""


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def row(what, sizes, action):
    small, large = (action(size) for size in sizes)
    print(f"| {what} | {sizes[0]:,} and {sizes[1]:,} | {small:.3g} | {large:.3g} | {large / small:.1f}× |", flush=True)


def command(name, *arguments, status=0):
    line = [Path(sys.executable).with_name(name), *map(str, arguments)]
    done = []
    took_s = timed(lambda: done.append(subprocess.run(line, capture_output=True, text=True)))
    assert done[0].returncode == status, done[0].stderr or done[0].stdout
    return took_s


def noisy_photo(path, size_mb):
    side = round((size_mb * 1e6 / 1.17) ** 0.5)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)).save(path, quality=95)
    assert 0.9 < path.stat().st_size / 1e6 / size_mb < 1.1
    return path


def on_the_drone(folder):
    (photos := folder / "photos").mkdir()
    with Bench(folder / "fleet", radios=False, common=TRIVIAL, drone={"watch": {"folder": photos}}) as bench:
        bench.start()
        drone, picture = bench.drones[0], folder / "frame.jpg"
        picture.write_bytes(scene(1).jpeg)
        submit = ("uav-runtime", "submit", "--config", drone.config)
        with drone.client() as client:

            def pipelined(count):
                for _ in range(count // 100):
                    futures = [client.submit("trivial", bytes(10_000)) for _ in range(100)]
                    assert all(future.result().status == "ok" for future in futures)

            row("Client: pipelined tasks", (1000, 10_000), lambda count: timed(lambda: pipelined(count)))
        row("`submit`: frames", (50, 500), lambda count: command(*submit, *[picture] * count))
        row("`submit`: one photo, MB", (4, 40), lambda mb: command(*submit, noisy_photo(folder / "photo.jpg", mb)))

        def refused(size_mb):
            with (folder / "huge.jpg").open("wb") as file:
                file.truncate(size_mb * 10**6)
            return command(*submit, folder / "huge.jpg", status=1)

        row("`submit`: a photo refused, MB", (70, 700), refused)
        Image.new("RGB", (320, 240)).save(small := io.BytesIO(), "JPEG")
        status_s = {}

        def watched(count):
            done = drone.status()["watch"]["done"]
            for number in range(count):
                (photos / f"{count}-{number}.jpg").write_bytes(small.getvalue())
            took_s = timed(lambda: wait_until_examined(drone, done + count))
            status_s[count] = command("uav-runtime", "status", "--config", drone.config)
            return took_s

        row("Watched folder: small pictures", (1000, 10_000), watched)
        row("`status`: pictures added before it", (1000, 10_000), status_s.get)


def with_a_backlog(folder):
    (photos := folder / "waiting").mkdir()
    settings = {"workloads": backlog.WORKLOADS, "watch": {"folder": photos, "workload": "endless"}}
    with Bench(folder / "behind", radios=False, drone=settings) as bench:
        bench.start()
        drone, sizes, took_s = bench.drones[0], (1000, 10_000), {"`add`": {}, "`status`": {}, "A start": {}}
        for count in sizes:
            took_s["`add`"][count] = statistics.median(backlog.fill(drone, photos, count))
            took_s["`status`"][count] = statistics.median(timed(drone.status) for _ in range(20))
            drone.kill()
            took_s["A start"][count] = timed(drone.start)
        for what, by_count in took_s.items():
            row(f"{what}: pictures waiting", sizes, by_count.get)


def at_the_edge(folder):
    """The edge runs, on a store of imported logs, and its drone holds examined pictures."""
    took_s = collections.defaultdict(dict)
    for hours, pictures in ((1, 500), (10, 5000)):
        write_fleet(logs := folder / f"flown-{hours}", 1, 3600 * hours, 0.02)
        (photos := folder / f"held-{hours}").mkdir()
        for number in range(pictures):
            (photos / f"{number}.jpg").write_bytes(backlog.still(number))
        watch, page = {"watch": {"folder": photos}}, {"page": free_address()}
        with Bench(folder / f"van-{hours}", radios=False, drone=watch, edge=page) as bench:
            bench.start()
            wait_until_examined(bench.drones[0], pictures)
            exports = [each for kind in EXPORTS for each in (f"--{kind}", folder / f"finds.{kind}")]
            for what, *words in (
                ("`import`", "import", logs),
                ("`report` from its store, with every export", "report", "--out", folder / "edge.html", *exports),
                ("`status`", "status"),
                ("`examine-again`", "examine-again"),
                ("`search list`", "search", "list"),
                ("`search start`", "search", "start", "Next"),
            ):
                took_s[what][hours] = command("uav-runtime", *words, "--config", bench.edge.config)
    for what, by_hours in took_s.items():
        row(f"The edge's {what}: hours flown, with 500 pictures held for each", (1, 10), by_hours.get)


def wait_until_examined(drone, count):
    wait_for(lambda: drone.status()["watch"]["done"] == count, "the folder", 600)


def on_the_ground(folder):
    def trace(rows):
        (folder / "trace.csv").write_text(
            "time_s,rate_mbps,rtt_ms\n" + "".join(f"{n},{n % 40},60\n" for n in range(rows))
        )
        return timed(lambda: read_trace(folder / "trace.csv"))

    def scenario(drones):
        (folder / "scenario.toml").write_text(SCENARIO.format(drones))
        return folder / "scenario.toml"

    def logs(hours):
        if not (place := folder / f"logs-{hours}").exists():
            write_fleet(place, 1, 3600 * hours, 0.02)
        return place

    def logged_trace(hours):
        place = logs(hours)
        return timed(lambda: load_traces(place, "wifi"))

    report = ("uav-runtime", "report", "--out", folder / "report.html")
    row("`report`: hours of flight log", (1, 10), lambda hours: command(*report, logs(hours)))
    row("Trace CSV: rows", (36_000, 360_000), trace)
    row("Flight log as a trace: hours", (1, 10), logged_trace)
    evaluate = ("uav-train", "eval", "--policies", "actor", "--runs", 1, "--scenario")
    row("`eval`, one run: drones", (5, 50), lambda drones: command(*evaluate, scenario(drones)))
    train = ("uav-train", "train", "--updates", 2, "--batch", 1500, "--scenario")
    row("`train`, two updates: drones", (5, 50), lambda n: command(*train, scenario(n), "--out", folder / f"run-{n}"))


@click.command(help=__doc__)
def main():
    print("| | Sizes | Seconds | Seconds at ten times | Growth |\n|---|---|---|---|---|")
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        on_the_drone(folder)
        with_a_backlog(folder)
        at_the_edge(folder)
        on_the_ground(folder)


if __name__ == "__main__":
    main()
