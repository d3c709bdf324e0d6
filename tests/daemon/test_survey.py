"""The whole Seneca survey through watched folders, at the pace at which it was flown: 20 minutes.

Set UAV_SENECA to the `images` folder of github.com/OpenDroneMap/odm_data_seneca. Its camera's clock is four hours and
34 s behind UTC. The autopilot is emulated, and flies straight from each still's place to the next at the times in
their XMP. One drone gets the stills as they are. The other gets them with no geotag, and so has only that clock.
"""

import asyncio
import csv
import datetime
import io
import math
import os
import re
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from tests.daemon.fleets import command, fleet, records_at, wait_until_delivered
from uav_runtime.ground.geodesy import METRES_PER_DEG, Base, ground_distance_m
from uav_sitl import autopilot
from uav_sitl.processes import amend_config, free_port, wait_for

FOLDER = os.environ.get("UAV_SENECA")
pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="set UAV_SENECA to the survey's images; it takes 20 minutes"),
    pytest.mark.timeout(1800),
]
LEAD_S = 10  # at the first still's place, before it is taken
DELAY_S = 0.3  # from the shutter to the file


class Still(NamedTuple):
    path: Path
    utc_s: float
    lat_deg: float
    lon_deg: float
    height_m: float


def still_at(path):
    """Read apart from the product."""
    xmp = dict(re.findall(r"<sensefly:(\w+)>([^<]+)", Image.open(path).info["xmp"].decode()))
    utc_s = datetime.datetime.fromisoformat(xmp["UTCTime"] + "Z").timestamp()
    return Still(path, utc_s, *(float(xmp[name]) for name in ("Latitude", "Longitude", "Height")))


def with_only_its_clock(path):
    image, exif = Image.open(path), Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = image.getexif().get_ifd(0x8769)[0x9003]
    image.draft("RGB", (400, 300))
    image.save(file := io.BytesIO(), "JPEG", exif=exif, xmp=b"")
    return file.getvalue()


def apart_m(a, b):
    return ground_distance_m(a.lat_deg, a.lon_deg, b.lat_deg, b.lon_deg)


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    folder, stills = tmp_path_factory.mktemp("survey"), [still_at(path) for path in sorted(Path(FOLDER).glob("*.jpg"))]
    first, start_s = stills[0], stills[0].utc_s - LEAD_S
    times_s = [still.utc_s - start_s for still in stills]
    axes = [
        [(still.lat_deg - first.lat_deg) * METRES_PER_DEG for still in stills],
        [(still.lon_deg - first.lon_deg) * METRES_PER_DEG * math.cos(math.radians(first.lat_deg)) for still in stills],
        [still.height_m for still in stills],
    ]
    untagged = [with_only_its_clock(still.path) for still in stills]
    with pytest.MonkeyPatch.context() as patch, fleet(folder, 2, radios=False, start=False) as bench:
        patch.setattr(autopilot, "SCRIPT_EPOCH_S", round(start_s))
        ports = [free_port() for _ in bench.drones]
        for drone, port in zip(bench.drones, ports, strict=True):
            (drone.folder / "photos").mkdir()
            amend_config(drone.config, {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}, "watch": {"folder": "photos"}})
        bench.start()
        began_at = time.monotonic()
        pilots = []
        for port in ports:
            packets = autopilot.scripted_flight(
                lambda time_s: tuple(float(np.interp(time_s, times_s, axis)) for axis in axes),
                home=Base(first.lat_deg, first.lon_deg, 248.0),
            )
            pilots.append(
                asyncio.run_coroutine_threadsafe(autopilot.EmulatedAutopilot(packets, port).run(), bench.loop)
            )
        for still, time_s, plain in zip(stills, times_s, untagged, strict=True):
            time.sleep(max(0, began_at + time_s + DELAY_S - time.monotonic()))
            for drone, data in zip(bench.drones, (still.path.read_bytes(), plain), strict=True):
                (drone.folder / "photos" / still.path.name).write_bytes(data)
        for drone in bench.drones:
            wait_for(lambda drone=drone: drone.status()["watch"]["done"] == len(stills), "the stills", 120)
            wait_until_delivered(drone)
        for pilot in pilots:
            pilot.cancel()
    done = command("report", bench.edge.folder, "--out", folder / "report.html", "--csv", folder / "report.csv")
    assert done.returncode == 0, done.stderr
    with (folder / "report.csv").open(encoding="utf-8-sig") as file:
        return folder, stills, list(csv.DictReader(file))


@pytest.mark.parametrize(("drone", "within_m"), [("drone-1", 0.1), ("drone-2", 25)], ids=["geotagged", "clock only"])
def test_every_still_is_placed_at_its_height(flown, drone, within_m):
    folder, stills, _ = flown
    positions = {
        each.picture: each.result.position for each in records_at(folder / drone) if each.result.status == "ok"
    }
    errors_m = [apart_m(positions[still.path.name], still) for still in stills]
    print(f"{len(errors_m)} stills, a median {median(errors_m):.1f} m and at most {max(errors_m):.1f} m off")
    assert (len(errors_m), max(errors_m) < within_m) == (167, True)
    assert all(abs(positions[still.path.name].height_m - still.height_m) < 5 for still in stills)


@pytest.mark.parametrize("drone", ["drone-1", "drone-2"], ids=["geotagged", "clock only"])
def test_a_gap_is_reported_only_where_the_camera_left_one(flown, drone):
    """A still from 70 m shows about 70 m of the track, and the camera rests in the turns."""
    _, stills, rows = flown
    gaps = [row for row in rows if row["drone"] == drone and row["kind"] != "detection"]
    print(f"{len(gaps)} gaps, {sum(float(gap['length_m'] or 0) for gap in gaps):.0f} m")
    rests = [(a.utc_s, b.utc_s) for a, b in pairwise(stills) if apart_m(a, b) > 70]
    spans = [[datetime.datetime.fromisoformat(gap[key]).timestamp() for key in ("time", "end_time")] for gap in gaps]
    assert {gap["kind"] for gap in gaps} == {"no_pictures"}
    assert all(any(a_s - 1 <= began_s and ended_s <= b_s + 1 for a_s, b_s in rests) for began_s, ended_s in spans)
    for a, b in pairwise(stills):  # A still from the next leg may show the ground of a rest.
        middle = a._replace(lat_deg=(a.lat_deg + b.lat_deg) / 2, lon_deg=(a.lon_deg + b.lon_deg) / 2)
        if all(apart_m(middle, still) > 45 for still in stills if abs(still.utc_s - a.utc_s) < 60):
            assert any(a.utc_s - 1 <= began_s <= b.utc_s for began_s, _ in spans)
