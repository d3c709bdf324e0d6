"""What a real daemon's LTE carries, for the simulator's sizes: python -m benchmarks.traffic TLOG STILL...

One daemon flies the log behind emulated radios. Bytes are the kernel's counts, both ways and with headers.
"""

import asyncio
import io
import tempfile
import time
from pathlib import Path
from statistics import fmean

import click
from PIL import Image

from uav_runtime.routing.link import LTE_PROBE_S
from uav_sitl.autopilot import EmulatedAutopilot, read_tlog
from uav_sitl.bench import Bench
from uav_sitl.processes import amend_config, free_port

LTE_MBPS = 8.0
IN_FLIGHT_S = 150.0  # into the log
WATCH_S, SETTLE_S = 12.0, 2.0
RECORDS = 10


def nothing(payload):
    return {"detections": []}


def something(payload):
    width, height = Image.open(io.BytesIO(payload)).size
    return {
        "detections": [
            {"label": "person", "score": 0.9, "box": [width / 2, height / 2, width / 2 + 60, height / 2 + 60]}
        ]
    }


def measure(bench, drone, client, stills):
    def used():
        lte = client.status()["links"]["lte"]
        return lte["bytes_sent"] + lte["bytes_received"]

    def during(work, settle_s, quiet_bps=0.0):
        """Bytes beyond those of the time alone."""
        before, began_at = used(), time.monotonic()
        work()
        time.sleep(settle_s)
        return used() - before - quiet_bps * (time.monotonic() - began_at)

    def run(workload, route, payloads, gap_s=0.0):
        for payload in payloads:
            assert client.run(workload, payload, 60, route).status == "ok"
            time.sleep(gap_s)

    time.sleep(1)
    yield "A connection", used()
    bench.set_link(drone, "lte", LTE_MBPS)
    run("nothing", "local", stills[:1], SETTLE_S)  # Probes come more often after a task.
    probes_bps = during(lambda: None, WATCH_S) / WATCH_S
    yield "A probe", probes_bps * LTE_PROBE_S
    bench.set_link(drone, "wifi", 0)
    run("nothing", "local", stills[:1], 2 * SETTLE_S)
    quiet_bps = during(lambda: None, WATCH_S) / WATCH_S
    yield "A second's sample", quiet_bps - probes_bps
    record = during(lambda: run("nothing", "local", stills[:1] * RECORDS, 0.7), SETTLE_S, quiet_bps) / RECORDS
    yield "A record", record
    finds = during(lambda: run("something", "local", stills, 0.7), SETTLE_S, quiet_bps) / len(stills)
    yield "A find's crops and overview", finds - record
    uploads = during(lambda: run("nothing", "lte", stills), SETTLE_S, quiet_bps) / len(stills)
    yield "A thousand bytes of a still", 1000 * (uploads - record) / fmean(map(len, stills))


@click.command(help=__doc__)
@click.argument("tlog", type=click.Path(exists=True, path_type=Path))
@click.argument("stills", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(tlog, stills):
    root, port = Path(__file__).parents[1], free_port()
    workloads = {name: {"call": f"benchmarks.traffic:{name}", "path": root} for name in ("nothing", "something")}
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder), common={"workloads": workloads}) as bench:
        (drone,) = bench.drones
        amend_config(drone.config, {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}, "camera": {"pitch_deg": -90}})
        amend_config(drone.config, {"learning": {"enabled": False}})  # The simulator counts its own messages.
        bench.start()
        autopilot = EmulatedAutopilot(read_tlog(tlog), port, start_s=IN_FLIGHT_S)
        flying = asyncio.run_coroutine_threadsafe(autopilot.run(), bench.loop)
        with drone.client() as client:
            for what, size in measure(bench, drone, client, [still.read_bytes() for still in stills]):
                print(f"{what}: {size:,.0f} bytes", flush=True)
        flying.cancel()


if __name__ == "__main__":
    main()
