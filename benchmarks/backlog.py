"""A daemon with many pictures waiting: python -m benchmarks.backlog [PICTURES]

They are small geotagged stills with poses, and the workload never ends. Most are watched, which takes the most memory.
"""

import io
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

from uav_runtime.system.service import TRIM_EVERY_S
from uav_sitl.bench import Bench
from uav_sitl.processes import free_port, wait_for

WORKLOADS = {"endless": {"call": "benchmarks.stand_ins:endless", "path": str(Path(__file__).parents[1])}}
ADDED = 50  # of each filling


def still(number):
    """From 60 m, every 20 m along lanes of 60 stills."""
    lane, step = divmod(number, 60)
    exif, file = Image.Exif(), io.BytesIO()
    exif.get_ifd(0x8825).update({1: "N", 2: (47.0, 0.0, step * 0.65), 3: "E", 4: (8.0, 0.0, lane * 2.6), 6: 500.0})
    exif.get_ifd(0x8769)[0xA405] = 28
    pose = 'a:GimbalYawDegree="1.5" a:GimbalPitchDegree="-89.5" a:GimbalRollDegree="0" a:RelativeAltitude="60.5"'
    xmp = f'<x xmlns:a="http://www.dji.com/drone-dji/1.0/" {pose}/>'.encode()
    Image.new("L", (160, 120)).save(file, "JPEG", exif=exif.tobytes(), xmp=xmp)
    return file.getvalue()


def took_s(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def fill(drone, photos, count):
    """Until so many wait. Returns how long each `add` took."""
    first = drone.status()["backlog"]["pictures"]
    for number in range(first, count - ADDED):
        (photos / f"DJI_{number:05d}.JPG").write_bytes(still(number))
    with drone.client() as client:
        settled = lambda: (now := client.status()["backlog"])["safe_to_switch_off"] and now["pictures"]  # noqa: E731
        wait_for(lambda: settled() == count - ADDED, "the folder", 600)
        adding_s = [took_s(client.add, "endless", still(number)) for number in range(count - ADDED, count)]
        wait_for(lambda: settled() == count, "the backlog", 600)
    return adding_s


def resident_mib(drone):
    time.sleep(TRIM_EVERY_S + 1)
    return psutil.Process(drone.pid).memory_info().rss / 2**20


def main(count=10_000):
    with tempfile.TemporaryDirectory() as name:
        (photos := Path(name, "photos")).mkdir()
        settings = {"workloads": WORKLOADS, "watch": {"folder": photos, "workload": "endless"}}
        edge = {"page": f"127.0.0.1:{free_port()}"}
        with Bench(Path(name, "fleet"), radios=False, drone=settings, edge=edge) as bench:
            bench.start()
            drone = bench.drones[0]
            print("| Waiting | Resident, MiB | After a restart | Ready, s | `add`, ms | `status`, ms |")
            print("|---|---|---|---|---|---|")
            for waiting in (count // 100, count):
                add_s, filled_mib = statistics.median(fill(drone, photos, waiting)), resident_mib(drone)
                drone.kill()
                ready_s, restarted_mib = took_s(drone.start), resident_mib(drone)
                with drone.client() as client:
                    status_s = statistics.median(took_s(client.status) for _ in range(20))
                    assert client.status()["backlog"]["pictures"] == waiting
                figures = filled_mib, restarted_mib, ready_s, 1e3 * add_s, 1e3 * status_s
                print(f"| {waiting:,} | " + " | ".join(f"{each:.1f}" for each in figures) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
