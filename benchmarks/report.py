"""Time and memory of the report for a large search, and how long Chromium takes to open it.

    python -m benchmarks.report [--drones 10] [--hours 10] [--finds 0.02] [--keep DIR] [--no-overviews]

The flights are synthetic: lawnmower patterns with two tasks and a sample a second, full observations, outages, wobbling
poses, and crops of JPEG noise as large as real ones. Each object is in three pictures in a row, with their overviews.
"""

import contextlib
import functools
import io
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
import numpy as np
import psutil
from PIL import Image

from benchmarks.browser import Browser, missing_browser
from benchmarks.made_up_flights import GPS_START_S, header, numbered, position, sample, task
from uav_runtime.common.detections import Detection
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.flightlog.files import file_name
from uav_runtime.flightlog.records import LinkSample, Sample, TaskRecord
from uav_runtime.flightlog.writer import MAX_FILE_BYTES
from uav_runtime.ground.view import View
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.senses import Senses
from uav_runtime.workloads.crops import OVERVIEW_QUALITY
from uav_sitl.scenery.camera import Camera, Pose
from uav_sitl.scenery.chart import Chart, Place
from uav_sitl.scenery.ground import Ground

SPEED_MPS, LANE_M, SPACING_M = 10.0, 1500.0, 40.0
HEIGHT_M, HFOV_DEG, STEP_M, LOOKS = 50.0, 67.4, SPEED_MPS / 2, 3
REASONS = ["the deadline passed: it was still running on board", "the deadline passed: wifi did not reach the edge"]


def sheet(cells: int, seed: int) -> bytes:
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(40, 200, (20, 20 * cells, 3), np.uint8))
    data = io.BytesIO()
    coarse.resize((64 * cells, 64), Image.Resampling.BICUBIC).save(data, "JPEG", quality=75)
    return data.getvalue()


@functools.cache
def overview(stretch: int, look: int) -> bytes:
    """Of one of a few stretches of ground, from STEP_M further on at each look."""
    origin = Place(0.0, 0.0)
    pose = Pose(Chart(origin).place(200.0 * stretch, look * STEP_M), HEIGHT_M, 0.0, 0.0, 0.0)
    picture = Camera((480, 270), HFOV_DEG).picture(Ground(1, origin, []), pose, look)
    Image.fromarray(picture.rgb).convert("L").save(data := io.BytesIO(), "JPEG", quality=OVERVIEW_QUALITY)
    return data.getvalue()


def flight(drone: int, seconds: int, finds: float, overviews: bool = True) -> Iterator[TaskRecord | Sample]:
    rng = random.Random(drone)
    sheets = {cells: sheet(cells, drone) for cells in (1, 2, 3)}
    observations = [[rng.random() for _ in FEATURES] for _ in range(50)]
    objects: list[tuple[str, float, float]] = []  # each one's label and pixel, at its first look
    for tick in range(2 * seconds):
        at_s = tick / 2
        lane, along_m = divmod(at_s * SPEED_MPS, LANE_M + SPACING_M)
        east_m = min(along_m, LANE_M) if lane % 2 == 0 else max(LANE_M - along_m, 0)
        north_m = lane * SPACING_M + max(along_m - LANE_M, 0)
        where = position(drone * (LANE_M + 100) + east_m + rng.gauss(0, 0.3), north_m, GPS_START_S + at_s)
        rssi_dbm = -55 - east_m / 45
        if tick % 2 == 0 and not 1000 < at_s % 3000 < 1040:
            links = {
                "wifi": LinkSample(rssi_dbm > -84, tick * 150_000, 21.5, 9.4, 0.2),
                "lte": LinkSample(True, tick * 9_000, 8.25, 61.0, 0.0, 2000 - tick * 0.009),
            }
            senses = Senses(east_m, 50.0, SPEED_MPS, rssi_dbm, -11.0, -100 + 14 * math.sin(at_s / 90), 9.0)
            yield sample(at_s, where, links=links, senses=senses, battery_pct=100 - at_s % 1800 / 25)
        if 1000 < at_s % 3000 < 1040 or 400 < (at_s + 97 * drone) % 1500 < 430:
            continue
        view = View(HEIGHT_M, 90 + 180 * (lane % 2) + rng.gauss(0, 2), -90 + rng.gauss(0, 2), rng.gauss(0, 1), HFOV_DEG)
        stretch, look = divmod(tick, LOOKS)
        if look == 0:
            count = rng.randint(1, 3) if rng.random() < finds else 0
            objects = [
                (rng.choice(["person", "car"]), rng.uniform(50, 1800), rng.uniform(50, 700)) for _ in range(count)
            ]
        common = {"observation": observations[tick % 50], "reason": "actor", "actor": "0123456789abcdef", "view": view}
        if rng.random() < 0.003 or 200 < (at_s + 61 * drone) % 1200 < 215:
            yield task(tick, at_s, where, "expired", error=rng.choice(REASONS), **common)
            continue
        on_px = look * STEP_M * 1920 / (2 * HEIGHT_M * math.tan(math.radians(HFOV_DEG / 2)))
        boxes = [(label, [x, y + on_px, x + 30.4, y + on_px + 60.2]) for label, x, y in objects]
        found = [Detection(label, round(rng.random(), 4), [round(each, 1) for each in box]) for label, box in boxes]
        common |= {"check": PictureCheck(1920, 1080), "crops": sheets.get(len(found))}
        common["overview"] = overview(stretch % 20, look) if found and overviews else None
        route = "wifi" if rssi_dbm + rng.gauss(0, 1) > -74 else "lte" if east_m + rng.gauss(0, 50) < 1250 else "local"
        latency_s = {"wifi": 0.12, "lte": 0.35, "local": 0.5}[route] * rng.lognormvariate(0, 0.25)
        output = {"width": 1920, "height": 1080, "detections": [each.as_output() for each in found]}
        yield task(tick, at_s, where, route=route, latency_s=latency_s, output=output, **common)


def write_fleet(folder: Path, drones: int, seconds: int, finds: float, overviews: bool = True) -> None:
    for drone in range(drones):
        name = f"drone-{drone + 1}"
        (folder / name).mkdir(parents=True)
        files = [bytearray()]
        for record in numbered(flight(drone, seconds, finds, overviews)):
            if len(files[-1]) > MAX_FILE_BYTES:
                files.append(bytearray())
            files[-1] += msgspec.json.encode(record) + b"\n"
        for number, lines in enumerate(files, 1):
            first = msgspec.json.encode(header(name, emulated=True))
            (folder / name / file_name(number)).write_bytes(first + b"\n" + lines)


def time_report(folder: Path) -> dict[str, float]:
    command = [sys.executable, "-c", "from uav_runtime.cli.report import report; report()", "logs"]
    began, peak, cpu_s = time.perf_counter(), 0, 0.0
    with psutil.Popen([*command, "--geojson", "report.geojson", "--csv", "report.csv"], cwd=folder) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak, cpu_s = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"report_s": time.perf_counter() - began, "report_cpu_s": cpu_s, "report_peak_mib": peak / 2**20}


def time_opening(page: Path) -> dict[str, float]:
    def cpu_s() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children(recursive=True))

    with Browser() as browser:
        time.sleep(3)  # Chromium's own start is not the page's
        began, cpu_began = time.perf_counter(), cpu_s()
        browser.open(page.as_uri())
        browser.wait("document.querySelector('.crop img')")
        # This returns once the page is on the screen.
        browser.run("return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return {"open_s": time.perf_counter() - began, "open_cpu_s": cpu_s() - cpu_began}


@click.command(help=__doc__)
@click.option("--drones", default=10)
@click.option("--hours", default=10.0)
@click.option("--finds", default=0.02, help="The share of pictures that have one to three detections.")
@click.option("--keep", type=click.Path(path_type=Path), help="Work in this folder, using the logs that it has.")
@click.option("--overviews/--no-overviews", default=True, help="Without them, only places are compared.")
def main(drones: int, hours: float, finds: float, keep: Path | None, overviews: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = (keep or Path(scratch)).absolute(), int(hours * 3600)
        if not (folder / "logs").exists():
            write_fleet(folder / "logs", drones, seconds, finds, overviews)
        figures = {"logs_mb": sum(path.stat().st_size for path in folder.glob("logs/*/*")) / 1e6, **time_report(folder)}
        figures["page_mb"] = (folder / "report.html").stat().st_size / 1e6
        if why := missing_browser():
            click.echo(f"not opened: {why}", err=True)
        else:
            figures |= time_opening(folder / "report.html")
        click.echo(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
