"""Shrinking before an upload."""

import io
from types import SimpleNamespace

import pytest
from PIL import Image

from tests.daemon.fleets import fleet, records_at
from tests.workloads.graphs import classifier, detector, load, picture
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.workloads.base import Stop
from uav_sitl.flights.scenes import scene
from uav_sitl.processes import amend_config

BOXES = {"red": (300, 200, 700, 500), "blue": (900, 600, 1400, 1000)}
PHOTO = picture((1600, 1200), BOXES, format="JPEG", quality=95)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: load(classifier(path)),
        lambda path: load(classifier(path), resize="letterbox", scaled_decode=False),
        lambda path: load(detector(path, "yolo"), tiles=False),
        lambda path: load(detector(path, "detr"), tiles=False),
    ],
)
def test_a_shrunk_payload_gives_exactly_the_same_output(tmp_path, make):
    workload = make(tmp_path / "model.onnx")
    turned = Image.Exif()
    turned[0x0112] = 6
    for photo in (PHOTO, picture((1600, 1200), BOXES, format="JPEG", exif=turned), scene(1).jpeg):
        shrunk = workload.shrink(photo, Stop())
        assert 0 < len(shrunk) < len(photo) / 3
        assert workload.run(shrunk, Stop()) == workload.run(photo, Stop())


def test_a_tiled_picture_is_sent_as_it_is_unless_the_user_allows_loss(tmp_path):
    path = detector(tmp_path / "model.onnx", "yolo", side=640)
    assert load(path).shrink(PHOTO, Stop()) == b""
    lossy = load(path, shrink_quality=50)
    shrunk = lossy.shrink(PHOTO, Stop())
    assert Image.open(io.BytesIO(shrunk)).size == (1600, 1200)
    assert len(shrunk) < len(PHOTO)
    assert lossy.info == load(path).info


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """One daemon sends a photo twice on a slow link, once on a fast one, and then a bad picture."""
    folder, seen = tmp_path_factory.mktemp("shrinking"), SimpleNamespace(photo=scene(1).jpeg)
    table, photo = {"workloads": {"sort": {"model": classifier(folder / "model.onnx")}}}, seen.photo
    with fleet(folder / "fleet", drone={"board": {"slowdown": 40.0}}, start=False) as bench:
        drone = bench.drones[0]
        for service in (drone, bench.edge):
            amend_config(service.config, table)
        bench.start()
        with drone.client() as client:
            expected = client.run("sort", photo, 60, "local").output

            def bytes_up(link, rate_mbps):
                bench.set_link(drone, link, rate_mbps)
                for size in (len(photo),) * 3:
                    client.run("checksum", bytes(size), 60, link)
                before = drone.relays[link].radio.bytes_up
                assert client.run("sort", photo, 60, link).output == expected
                return drone.relays[link].radio.bytes_up - before

            seen.slow_bytes = [bytes_up("lte", 3), bytes_up("lte", 3)]
            seen.fast_bytes = bytes_up("wifi", 400)
            seen.bad = client.run("sort", bytes(len(photo)), 60, "lte")
        drone.stop()
        seen.records = [each for each in records_at(drone.folder / "state/log") if each.result.workload == "sort"]
    return seen


def test_the_daemon_shrinks_for_a_slow_link(flown):
    assert max(flown.slow_bytes) < len(flown.photo) / 10


def test_the_daemon_does_not_shrink_for_a_fast_link(flown):
    assert flown.fast_bytes > len(flown.photo)


def test_a_picture_that_cannot_be_shrunk_gets_the_workloads_own_error(flown):
    assert "not a picture" in flown.bad.error


def test_a_shrunk_picture_is_checked_as_it_was_before(flown):
    assert {each.check for each in flown.records if each.result.status == "ok"} == {PictureCheck(1920, 1080)}


def test_the_record_of_a_shrunk_picture_has_the_size_that_was_sent_and_the_whole_deadline(flown):
    record = next(each for each in flown.records if each.result.route == "lte")
    assert record.size < len(flown.photo) / 10 and record.deadline_s == 60
