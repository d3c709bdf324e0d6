"""What a worker notes of a picture, and its way to the client and the record, with real processes."""

import contextlib
import io

import numpy as np
from PIL import Image

from tests.daemon.fleets import fleet, records_at, stored, wait_until_delivered
from tests.workloads.graphs import picture
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.report.database import ResultsDatabase
from uav_runtime.report.sources import import_into
from uav_runtime.report.store import Store

ROUTES = ("local", "wifi")
PHOTO = picture((1600, 1200), {"red": [300, 200, 340, 240]}, format="JPEG")


def overviews_in(state):
    with contextlib.closing(ResultsDatabase(state / "results.sqlite", write=False)) as database:
        [run] = database.runs()
        return {record.id: database.overview(run, record.id) for record in records_at(state / "results.sqlite")}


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
    with contextlib.closing(Store(tmp_path / "other")) as other:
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
