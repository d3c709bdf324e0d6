"""Uploads over a long LTE path, and just after it has grown long: python -m benchmarks.long_path

This needs root, for network namespaces. Tasks of 100 kB follow each other at 15 Mbit/s.
"""

import random
import tempfile
from pathlib import Path

from benchmarks.stand_ins import WORKLOADS
from uav_sitl.namespaces import NamespaceBench

CASES = ((2000, 2000), (60, 2000), (4000, 4000))  # the round trip in ms when the drone connects, and from then on
TASKS = 6


def latencies_s(first_ms, then_ms):
    settings = {"common": {"workloads": WORKLOADS}, "edge": {"workers": 1}}
    with tempfile.TemporaryDirectory() as folder, NamespaceBench(Path(folder), **settings) as bench:
        (drone,) = bench.drones
        bench.set_link(drone, "lte", 15, first_ms)
        bench.start()
        with drone.client() as client:
            client.run("witness", b"warm", 60, "lte")
            bench.set_link(drone, "lte", 15, then_ms)
            results = [client.run("witness", random.randbytes(100_000), 120, "lte") for _ in range(TASKS)]
    return [f"{result.latency_s:.1f}" if result.status == "ok" else result.status for result in results]


if __name__ == "__main__":
    print("| Round trip ms | Each task's seconds |\n|---|---|")
    for first_ms, then_ms in CASES:
        print(f"| {first_ms}, then {then_ms} | {', '.join(latencies_s(first_ms, then_ms))} |", flush=True)
