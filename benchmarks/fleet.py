"""Changes a flying fleet's workloads at the edge: python -m benchmarks.fleet [MEGABYTES]

Three real daemons fly on emulated radios, each with two tasks a second. Their boards are too slow for the deadline, so
a task is on time only if the edge runs it. First a threshold changes. Then a model does, while Wi-Fi keeps dropping.
"""

import contextlib
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.campaign.fleet import Telemetry
from benchmarks.made_models import write_classifier
from benchmarks.made_pictures import photographed, plain_ground
from uav_sitl.bench import Bench
from uav_sitl.processes import amend_config, wait_for

DEADLINE_S, EVERY_S, SLOWDOWN = 2.0, 0.5, 500
WIFI_MBPS = 100.0  # which the drones share, in both directions
UP_S, DOWN_S = (2.0, 6.0), (1.0, 3.0)
THRESHOLDS = (0.6, 0.7, 0.55, 0.65, 0.5)


class Camera(threading.Thread):
    def __init__(self, drone, workload):
        super().__init__(daemon=True)
        self.results, self.stop = [], threading.Event()
        self._drone, self._workload = drone, workload

    def run(self):
        rng = np.random.default_rng(0)
        picture = photographed(plain_ground(rng), rng)
        with self._drone.client() as client:
            while not self.stop.wait(EVERY_S):
                future = client.submit(self._workload, picture, DEADLINE_S)
                future.add_done_callback(lambda done: self.results.append(done.result()))

    def made_by(self):
        return next((each.made_by for each in reversed(self.results) if each.status == "ok"), None)


@contextlib.contextmanager
def filming(bench, workload):
    """Prints how the tasks went, but for the first few, by which the drones learn that their boards are slow."""
    cameras = [Camera(drone, workload) for drone in bench.drones]
    for camera in cameras:
        camera.start()
    wait_for(lambda: all(len(camera.results) > 10 and camera.made_by() for camera in cameras), "the first results", 90)
    for camera in cameras:
        del camera.results[:-1]
    yield cameras
    time.sleep(2 * DEADLINE_S)
    for camera in cameras:
        camera.stop.set()
        camera.join()
    results = [each for camera in cameras for each in camera.results]
    outcomes = Counter(each.route if each.status == "ok" else f"{each.status} ({each.error})" for each in results)
    on_time, slowest_s = sum(each.status == "ok" for each in results), max(each.latency_s for each in results)
    print(f"  {on_time} of {len(results)} tasks on time, the slowest in {slowest_s:.2f} s: {dict(outcomes)}")


def change(bench, cameras, table):
    """Seconds from the edge's reload to each drone's first result from the new workload."""
    before, took_s = [camera.made_by() for camera in cameras], {}
    amend_config(bench.edge.config, {"workloads": table})
    began_at = time.monotonic()
    bench.edge.signal(signal.SIGHUP)

    def all_changed():
        for camera, old in zip(cameras, before, strict=True):
            if camera.made_by() != old:
                took_s.setdefault(camera, time.monotonic() - began_at)
        return len(took_s) == len(cameras)

    wait_for(all_changed, "the drones to follow", 600)
    return list(took_s.values())


def limit_downlink(radio, counts, name):
    """The bench's downlink is only delayed. Here it takes airtime, and waits in one queue with the uplink."""

    def send_down(deliver):
        size = len(deliver.args[0]) if hasattr(deliver, "args") else 0
        counts[name] += size
        radio.send_up(size, deliver)

    radio.send_down = send_down


def keep_dropping(bench, drone, stop, drops):
    """Every other outage also ends the connection."""
    rng = random.Random(drone.name)
    while not stop.wait(rng.uniform(*UP_S)):
        bench.set_link(drone, "wifi", 0)
        drops[drone.name] += 1
        stop.wait(rng.uniform(*DOWN_S))
        if drops[drone.name] % 2:
            bench.call(drone.relays["wifi"].cut)
        bench.set_link(drone, "wifi", WIFI_MBPS)


def main(megabytes):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        old, new, received = Path(folder, "old.onnx"), Path(folder, "new.onnx"), Counter()
        write_classifier(old, 1, seed=1)
        write_classifier(new, megabytes, seed=2)
        table = {"model": str(old), "threshold": 0.99, "shrink": False, "scaled_decode": False}
        edge, own = {"workers": 1, "workloads": {"detect": table}}, {"board": {"slowdown": SLOWDOWN}}
        bench = stack.enter_context(Bench(Path(folder, "fleet"), 3, common={"threads": 1}, drone=own, edge=edge))
        for number, drone in enumerate(bench.drones):
            port = stack.enter_context(Telemetry(bench, drone, number)).port
            amend_config(drone.config, {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}})
            bench.set_link(drone, "wifi", WIFI_MBPS)
            for link, relay in drone.relays.items():
                limit_downlink(relay.radio, received, link)
        bench.start()
        wait_for(lambda: all("detect" in drone.status()["workloads"] for drone in bench.drones), "the first model", 90)

        print(f"A threshold, {len(THRESHOLDS)} times")
        with filming(bench, "anomaly") as cameras:
            took_s = [max(change(bench, cameras, {"anomaly": {"threshold": each}})) for each in THRESHOLDS]
            print(f"  from the reload to the last drone's first new result: {', '.join(f'{s:.1f}' for s in took_s)} s")

        print(f"A model of {new.stat().st_size / 1e6:.0f} MB")
        with filming(bench, "detect") as cameras:
            stop, drops = threading.Event(), Counter()
            stack.callback(stop.set)
            for drone in bench.drones:
                threading.Thread(target=keep_dropping, args=(bench, drone, stop, drops), daemon=True).start()
            received.clear()
            took_s = change(bench, cameras, {"detect": {"model": str(new)}})
            print(f"  flying on each drone after {', '.join(f'{s:.0f}' for s in took_s)} s, and {drops.total()} drops")
            print(f"  sent to the three: {received['wifi'] / 1e6:.1f} MB by Wi-Fi, {received['lte'] / 1e6:.2f} by LTE")
        most = max(psutil.Process(drone.pid).memory_info().rss for drone in bench.drones)
        print(f"The largest daemon holds {most / 2**20:.0f} MiB. Load average {psutil.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 100.0)
