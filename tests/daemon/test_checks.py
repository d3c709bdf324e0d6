"""What a worker notes of a picture, and its way to the client and the record, with real processes."""

import asyncio
import contextlib
import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.daemon.fleets import command, fleet, records_at, stored, wait_until_delivered
from tests.workloads.graphs import picture
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.flightlog.records import Sample
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.report.importing import import_into
from uav_runtime.report.searches.filing import Filing
from uav_runtime.report.storage.database import ResultsDatabase
from uav_sitl.autopilot import EmulatedAutopilot, scripted_flight
from uav_sitl.flights.scenes import scene
from uav_sitl.processes import free_port, wait_for

ROUTES = ("local", "wifi")
PHOTO = picture((1600, 1200), {"red": [300, 200, 340, 240]}, "olive", "JPEG")


def overviews_in(state):
    with contextlib.closing(ResultsDatabase(state / "results.sqlite", write=False)) as database:
        [run] = database.runs()
        overviews = dict(database.overviews(run))
        return {record.id: overviews.get(record.id) for record in records_at(state / "results.sqlite")}


def test_checks_and_overviews_reach_the_edge_from_every_route(tmp_path):
    frame = np.asarray(Image.open(io.BytesIO(PHOTO)))
    tasks = [("anomaly", PHOTO), ("boxer", frame), ("checksum", PHOTO), ("boxer", b"not a picture")]
    with fleet(tmp_path, drone={"camera": {"hfov_deg": 66}}, radios=False) as bench:
        with bench.drones[0].client() as client:
            results = [client.run(workload, payload, route=route) for route in ROUTES for workload, payload in tasks]
        wait_until_delivered(bench.drones[0])
        records = sorted(stored(bench), key=lambda record: record.id)
    assert {result.status for result in results} == {"ok"}
    assert [record.check for record in records] == [*[PictureCheck(1600, 1200)] * 3, None] * 2
    assert not any(record.overview for record in records)
    state = bench.edge.folder / "state"
    overviews = overviews_in(state)
    assert [number for number in sorted(overviews) if overviews[number]] == [1, 2, 5, 6]
    assert (overviews[1], overviews[2]) == (overviews[5], overviews[6])
    overview = Image.open(io.BytesIO(overviews[1]))
    assert (overview.format, overview.mode, overview.size) == ("JPEG", "L", (480, 360))

    logs = bench.drones[0].folder / "state" / "log"
    assert [record.id for record in records_at(logs) if record.overview] == [1, 2]
    assert not any(b"sightings" in file.read_bytes() for file in logs.iterdir())
    with contextlib.closing(Filing(tmp_path / "other")) as other:
        import_into(other, [state / "results.sqlite"], [])
    assert overviews_in(tmp_path / "other") == overviews


def test_only_a_picture_that_may_have_a_footprint_is_decoded_to_check_it(tmp_path):
    (file := tmp_path / "photo.jpg").write_bytes(PHOTO)
    xmp = b'http://ns.adobe.com/xap/1.0/\0<rdf:Description drone-dji:GimbalPitchDegree="-90"/>'
    posed = PHOTO[:2] + b"\xff\xe1" + (len(xmp) + 2).to_bytes(2) + xmp + PHOTO[2:]
    with fleet(tmp_path / "fleet", radios=False) as bench:
        with bench.drones[0].client() as client:
            for route in ROUTES:
                for payload in (PHOTO, file, posed):
                    client.run("checksum", payload, route=route)
        wait_until_delivered(bench.drones[0])
        records = sorted(stored(bench), key=lambda record: record.id)
    assert [record.check is not None for record in records] == [False, True, True] * 2


def test_in_flight_a_client_gets_sightings_and_the_pilot_hears_of_a_blind_camera(tmp_path):
    port, ground, black = free_port(), scene(1, (640, 480)), picture((640, 480), ground="black")
    tables = {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}, "camera": {"hfov_deg": 60}}
    with fleet(tmp_path / "fleet", drone=tables, radios=False) as bench, bench.drones[0].client() as client:
        drone = bench.drones[0]
        autopilot = EmulatedAutopilot(scripted_flight(lambda time_s: (20 * time_s, 0.0, 50.0)), port)
        running = asyncio.run_coroutine_threadsafe(autopilot.run(), bench.loop)
        wait_for(lambda: (drone.status()["position"] or {}).get("height_m"), "a position")

        def faults():
            return [fault["message"] for fault in client.status()["faults"] if fault["code"] == "camera.blind"]

        results = [client.run("anomaly", black, route=route) for route in (*ROUTES, "local")]
        assert [(each.status, each.blind) for each in results] == [("ok", "black")] * 3
        told = "Camera blind: pictures are black"
        assert faults() == [told]
        wait_for(lambda: any(getattr(sent, "text", "") == told for sent in list(autopilot.received)), "the warning")
        wait_for(lambda: any(fault.message == told for each in stored(bench, Sample) for fault in each.faults), "it")
        assert told in command("doctor", "--config", drone.config).stdout

        first = client.run("anomaly", ground.jpeg, route="local")
        assert (first.blind, faults()) == (None, [])
        wait_for(lambda: client.run("anomaly", ground.jpeg, route="wifi").blind and faults(), "the fault")
        assert faults() == ["Camera blind: pictures are frozen"]

        (tmp_path / "new.jpg").write_bytes(scene(2, (640, 480)).jpeg)
        line = json.loads(command("submit", "--config", drone.config, tmp_path / "new.jpg").stdout)
        running.cancel()
    assert line["blind"] is None and len(line["sightings"]) == len(line["output"]["detections"]) > 0
    assert line["sightings"][0].keys() == {"lat_deg", "lon_deg", "error_m"}
    for detection, sighting in zip(first.output["detections"], first.sightings, strict=True):
        x0, y0, x1, y1 = detection["box"]
        out_m = np.hypot((x0 + x1) / 2 - 320, (y0 + y1) / 2 - 240) * 50 * np.tan(np.radians(30)) / 320
        places = first.position.lat_deg, first.position.lon_deg, sighting.lat_deg, sighting.lon_deg
        assert ground_distance_m(*places) == pytest.approx(out_m, abs=1)
