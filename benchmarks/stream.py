"""A search through a real RTSP server, on a board that examines two frames a second: python -m benchmarks.stream

Needs `mediamtx`, which conda-forge has. The flight is filmed first, and then sent in step with the emulated autopilot,
at 30 frames a second. Twice the link holds the frames back for 2 s, and then passes them on all at once.
"""

import asyncio
import contextlib
import csv
import functools
import itertools
import json
import os
import random
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import av
import click
import numpy as np
import psutil
from PIL import Image

from benchmarks.footprint import cpu_s
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads import anomaly
from uav_runtime.workloads.base import Stop
from uav_sitl.autopilot import HOME, EmulatedAutopilot
from uav_sitl.bench import Bench
from uav_sitl.flights.lanes import KinematicFlight, lanes
from uav_sitl.processes import free_port, spawn, stop, wait_for
from uav_sitl.scenery.camera import Camera
from uav_sitl.scenery.chart import Chart, Place, apart_m
from uav_sitl.scenery.ground import Ground, Target

FPS, EXAMINE_S = 30, 0.5
LEAD_S = 4  # The camera runs for this long before the flight, so that the daemon has connected.
HICCUPS_S = ((8.0, 10.0), (31.0, 33.0))  # into the flight
LANE_M, TARGETS_APART_M = 200, 12
PASSWORD = "p@ss-w0rd"
_detector = functools.cache(lambda: anomaly.load(WorkloadConfig()))


def slow_anomaly(payload):
    done_at = time.monotonic() + EXAMINE_S
    output = _detector().run(payload, Stop())
    time.sleep(max(0.0, done_at - time.monotonic()))
    return output


def scattered(chart, spacing_m, seed):
    """Targets all over the ground that two lanes are meant to cover."""
    draw, places = random.Random(seed), []
    for _ in range(60):
        place = chart.place(draw.uniform(-spacing_m / 2, 1.5 * spacing_m), draw.uniform(20, LANE_M - 20))
        if all(apart_m(place, other) > TARGETS_APART_M for other in places):
            places.append(place)
    return [Target(place, head_deg=draw.uniform(0, 360)) for place in places]


def film(path, camera, ground, flight):
    """As a network camera encodes: 8 Mbit/s of H.264, with a keyframe every second."""
    with av.open(str(path), "w") as output:
        options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(FPS), "b": "8M", "coder": "cabac"}
        stream = output.add_stream("libx264", FPS, options=options | {"x264-params": "deblock=1"})
        stream.codec_context.width, stream.codec_context.height = camera.size
        for number in range(round((LEAD_S + flight.duration_s + 3) * FPS)):
            rgb = camera.picture(ground, flight.pose_at(number / FPS - LEAD_S), number).rgb
            frame = av.VideoFrame.from_ndarray(rgb)
            frame.pts = number
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


@contextlib.contextmanager
def rtsp_server(program, folder):
    """On loopback only. Gives the stream's URL."""
    port, rights = free_port(), [{"action": "publish"}, {"action": "read"}]
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
        "writeQueueSize": 8192,
        "authInternalUsers": [{"user": "pilot", "pass": PASSWORD, "permissions": rights}],
        "paths": {"camera": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    server = spawn([program, folder / "mediamtx.yml"], folder / "mediamtx.log", env=os.environ | {"MTX_MOQ": "no"})

    def listens():
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listens, "mediamtx")
        yield f"rtsp://pilot:{PASSWORD}@127.0.0.1:{port}/camera"
    finally:
        stop(server)


def publish(path, url):
    """Yields each frame's time into the flight, just before it is sent."""
    with av.open(str(path)) as video, av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as output:
        stream = output.add_stream_from_template(video.streams.video[0])
        output.start_encoding()
        began_at = time.monotonic() + LEAD_S
        for number, packet in enumerate(each for each in video.demux() if each.size):
            at_s = number / FPS - LEAD_S
            sent_s = next((end_s for start_s, end_s in HICCUPS_S if start_s <= at_s < end_s), at_s)
            time.sleep(max(0.0, began_at + sent_s - time.monotonic()))
            yield at_s
            packet.stream = stream
            output.mux(packet)


def fly(bench, flight, mavlink_port, frames):
    """Returns the camera's status at the end, and each process's memory and share of a core."""
    drone = bench.drones[0]
    next(at_s for at_s in frames if at_s >= 0)
    flying = asyncio.run_coroutine_threadsafe(EmulatedAutopilot(flight.packets(), mavlink_port).run(), bench.loop)
    daemon = psutil.Process(drone.pid)
    [reader] = [each for each in daemon.children() if "stream.reader" in " ".join(each.cmdline())]
    processes = {"Daemon": daemon, "Reader": reader}
    before_s = {name: cpu_s(each) for name, each in processes.items()}
    most_mib = dict.fromkeys(processes, 0.0)
    for at_s in itertools.takewhile(lambda at_s: at_s < flight.duration_s + 2, frames):
        if at_s == round(at_s):
            most_mib = {name: max(most_mib[name], each.memory_info().rss / 2**20) for name, each in processes.items()}
    loads = {name: (most_mib[name], (cpu_s(each) - before_s[name]) / at_s) for name, each in processes.items()}
    camera = drone.status()["camera"]
    frames.close()
    wait_for(lambda: drone.status()["delivery"]["all_delivered"], "the results")
    flying.cancel()
    return camera, loads


def shows_jacket(row, state, jacket):
    """Tells a target from a false alarm by the kept frame's pixels, and not by where the report puts it."""
    with Image.open(state / row["picture"]) as frame:
        pixels = np.asarray(frame.crop([float(each) for each in re.findall(r"[\d.]+", row["box"])]), int)
    return bool((abs(pixels - jacket).max(axis=-1) < 40).any())


def judge(bench, targets):
    table, state = bench.folder / "search.csv", bench.drones[0].folder / "state"
    report = ["report", "--config", bench.edge.config, "--out", bench.folder / "search.html", "--csv", table]
    subprocess.run([sys.executable, "-m", "uav_runtime", *report], check=True)
    with table.open(encoding="utf-8-sig") as file:
        detections = [row for row in csv.DictReader(file) if row["kind"] == "detection"]
    rows = [row for row in detections if shows_jacket(row, state, targets[0].jacket)]
    errors_m, finds, held = [], defaultdict(set), 0
    for row in rows:
        error_m, target = min((apart_m(Place(float(row["lat"]), float(row["lon"])), t.place), t) for t in targets)
        errors_m.append(error_m)
        if error_m <= float(row["error_m"]):
            finds[target].add(row["find"])
            held += 1
    print(f"{len(finds)} of {len(targets)} targets found, as {len(set().union(*finds.values()))} finds")
    radius_m = statistics.median(float(row["error_m"]) for row in rows)
    print(f"{held} of their {len(rows)} sightings lie within their radius, which is a median {radius_m:.1f} m")
    print(f"Their errors: a median {statistics.median(errors_m):.2f} m, and at most {max(errors_m):.2f} m")
    print(f"{len(detections) - len(rows)} other detections show no jacket")


@click.command(help=__doc__)
@click.option("--mediamtx", default="mediamtx", help="The program.")
@click.option("--height", "height_m", default=40.0, help="Metres.")
@click.option("--speed", "speed_mps", default=10.0, help="Metres a second.")
@click.option("--delay", "delay_s", type=float, help="For camera.delay_s. The true delay is a few milliseconds.")
@click.option("--seed", default=1)
@click.option("--video", type=click.Path(path_type=Path), help="Keep the film here, for a run with the same flight.")
def main(mediamtx, height_m, speed_mps, delay_s, seed, video):
    if not shutil.which(mediamtx):
        raise click.ClickException(f"there is no program {mediamtx}")
    origin, camera, spacing_m = Place(HOME.lat_deg, HOME.lon_deg), Camera((1920, 1080)), 0.9 * height_m
    targets = scattered(Chart(origin), spacing_m, seed)
    flight = KinematicFlight(lanes(2, LANE_M, spacing_m), height_m, speed_mps)
    with tempfile.TemporaryDirectory() as name, rtsp_server(mediamtx, folder := Path(name)) as url:
        video = video or folder / "flight.mp4"
        if not video.exists():
            film(video, camera, Ground(seed, origin, targets), flight)
        port = free_port()
        workloads = {"slow": {"call": "benchmarks.stream:slow_anomaly", "path": Path(__file__).parents[1]}}
        tables = {
            "camera": camera.table | {"source": url, "workload": "slow", "delay_s": delay_s},
            "mavlink": {"url": f"udpin:127.0.0.1:{port}"},
            "routing": {"policy": "local"},
        }
        with Bench(folder / "fleet", radios=False, common={"workloads": workloads}, drone=tables) as bench:
            bench.start()
            status, loads = fly(bench, flight, port, publish(video, url))
        print("{picked} of {frames} frames picked at {fps} a second; {missed} missed, {gaps} gaps".format(**status))
        judge(bench, targets)
        for process, (mib, share) in loads.items():
            print(f"{process}: at most {mib:.1f} MiB resident, {100 * share:.1f} % of a core")
        assert PASSWORD not in bench.drones[0].log.read_text()


if __name__ == "__main__":
    main()
