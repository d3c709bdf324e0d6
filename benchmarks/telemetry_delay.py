"""How late heartbeats are while uploads saturate a deep-buffered LTE link: python -m benchmarks.telemetry_delay

Needs root. Heartbeats are UDP datagrams through the drone's wwan0; the figure is their delay beyond the empty link's.
With a folder of traces as the argument, each of them is replayed too.
"""

import contextlib
import socket
import statistics
import struct
import tempfile
import threading
import time
from pathlib import Path

import click

from benchmarks.peers.servers import TRIVIAL
from uav_sitl.namespaces import EDGE_ADDRESS, NamespaceBench
from uav_training.recordings.trace_files import read_trace

SECONDS, BEAT_S, RTT_MS = 40, 0.02, 60
PAYLOAD = bytes(3_500_000)


def measure(rates_mbps):
    """Delays in ms, and the share of the link that uploads got. The rate changes once a second."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        bench = cleanup.enter_context(NamespaceBench(folder, common=TRIVIAL))
        bench.start()
        drone = bench.drones[0]
        with bench.namespaces["edge"].inside():
            station = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        with drone.network():
            autopilot = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        station.bind((EDGE_ADDRESS, 14550))
        station.settimeout(10)
        autopilot.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"wwan0")
        delays, finished = [], threading.Event()

        def upload():
            with drone.client() as client:
                while not finished.is_set():
                    client.run("trivial", PAYLOAD, 20, "lte")

        def listen():
            with contextlib.suppress(TimeoutError):
                while data := station.recv(64):
                    delays.append(1000 * (time.monotonic() - struct.unpack_from("d", data)[0]) - RTT_MS / 2)

        bench.set_link(drone, "lte", rates_mbps[0], RTT_MS)
        threads = [threading.Thread(target=job) for job in (listen, upload, upload)]
        for thread in threads:
            thread.start()
        began = time.monotonic()
        for beat in range(round(len(rates_mbps) / BEAT_S)):
            time.sleep(max(began + beat * BEAT_S - time.monotonic(), 0))
            bench.set_link(drone, "lte", rates_mbps[int(beat * BEAT_S)])
            autopilot.sendto(struct.pack("d13x", time.monotonic()), (EDGE_ADDRESS, 14550))
        used = drone.carriers["lte"].radio.bytes_up / (sum(rates_mbps) * 125e3)
        finished.set()
        bench.set_link(drone, "lte", 100)
        autopilot.sendto(b"", (EDGE_ADDRESS, 14550))
        for thread in threads:
            thread.join()
    return delays, used


@click.command(help=__doc__)
@click.argument("traces", required=False, type=click.Path(exists=True))
def main(traces):
    cases = {
        "2 Mbit/s": [2.0] * SECONDS,
        "10 Mbit/s": [10.0] * SECONDS,
        "Stepping 20, 10, 5, 10 Mbit/s every 5 s": [rate for rate in (20.0, 10.0, 5.0, 10.0) * 2 for _ in range(5)],
    }
    for path in sorted(Path(traces).iterdir()) if traces else []:
        rates = read_trace(path).rate_mbps
        cases[f"The middle {SECONDS} s of {path.stem}"] = rates[len(rates) // 2 :][:SECONDS].tolist()
    print("| Link | Median ms | 99th percentile ms | Seconds of outage | Share of the link used |\n" + "|---" * 5 + "|")
    for name, rates in cases.items():
        delays, used = measure(rates)
        median, worst = statistics.median(delays), statistics.quantiles(delays, n=100)[98]
        outage_s = sum(rate < 0.1 for rate in rates)
        print(f"| {name} | {median:.0f} | {worst:.0f} | {outage_s} | {used:.0%} |", flush=True)


if __name__ == "__main__":
    main()
