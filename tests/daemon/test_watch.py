"""A watched folder as the queue."""

import asyncio
import io
import os
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.daemon.fleets import fleet, stored, wait_until_delivered
from uav_runtime.config import WatchConfig
from uav_runtime.watch.picture import looks_unfinished, taken
from uav_runtime.watch.scanner import Scanner
from uav_runtime.watch.watcher import Watcher
from uav_sitl.processes import amend_config, wait_for

SYDNEY = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 6: 120.5, 7: (1.0, 2.0, 3.0), 29: "2027:01:02"}


def photo(gps=None, camera=None, shade=0, form="JPEG"):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update(gps or {})
    exif.get_ifd(0x8769).update(camera or {})
    file = io.BytesIO()
    Image.new("RGB", (64, 64), (shade, 90, 30)).save(file, form, exif=exif)
    return file.getvalue()


def watching(tmp_path, workload="anomaly", **options):
    (tmp_path / "photos").mkdir()
    return fleet(
        tmp_path / "fleet",
        drone={"watch": {"folder": tmp_path / "photos", "workload": workload}},
        radios=False,
        **options,
    )


def wait_for_counts(drone, done, pending=0):
    wait_for(
        lambda: list(drone.status()["watch"].values())[:2] == [done, pending], f"{done} done, {pending} pending", 60
    )


def test_each_picture_is_processed_once_and_a_half_written_one_waits(tmp_path):
    photos, whole = tmp_path / "photos", photo(SYDNEY)
    with watching(tmp_path) as bench:
        drone = bench.drones[0]
        (photos / "100CANON").mkdir()
        files = {"100CANON/IMG_1.JPG": whole, "plain.jpg": photo(shade=1), "broken.jpg": b"not a picture"}
        for name, data in {**files, "half.jpg": whole[:-40], "notes.txt": b"x", "._plain.jpg": b"x"}.items():
            (photos / name).write_bytes(data)
        wait_for_counts(drone, 3, 1)
        wait_until_delivered(drone)
        drone.kill()
        (photos / "half.jpg").write_bytes(whole)
        os.utime(photos / "plain.jpg", (1e9, 1e9))
        drone.start()
        wait_for_counts(drone, 4)
        wait_until_delivered(drone)
        assert drone.status()["watch"]["failed"] == 1
        results = sorted((record.picture, record.result) for record in stored(bench))
    assert [(name, result.status) for name, result in results] == [
        ("100CANON/IMG_1.JPG", "ok"),
        ("broken.jpg", "failed"),
        ("half.jpg", "ok"),
        ("plain.jpg", "ok"),
    ]
    position = results[0][1].position
    assert (position.lat_deg, position.lon_deg, position.alt_msl_m) == pytest.approx((-33.86, 151.2, 120.5))
    assert results[3][1].position is None
    assert all((photos / name).read_bytes() == data for name, data in files.items())


def test_an_expired_picture_is_tried_again_and_a_backlog_resumes(tmp_path):
    with watching(tmp_path, "slow", start=False) as bench:
        drone = bench.drones[0]
        amend_config(drone.config, {"workloads": {"slow": {"deadline_s": 0.08}}})
        for index in range(6):
            (tmp_path / "photos" / f"{index}.jpg").write_bytes(photo(shade=index))
        bench.start()
        wait_for(lambda: drone.status()["watch"]["done"], "the first picture", 60)
        drone.kill()
        drone.start()
        wait_for_counts(drone, 6)
        wait_until_delivered(drone)
        records = stored(bench)
    assert sorted(record.picture for record in records if record.result.status == "ok") == [
        f"{n}.jpg" for n in range(6)
    ]
    assert len(records) > 6


def test_survey_stills_appear_at_their_exif_positions(tmp_path, shared_data):
    stills = [path for name in ("caliterra", "seneca") for path in (shared_data / "images" / name).iterdir()]
    with watching(tmp_path) as bench:
        for path in stills:
            shutil.copy(path, tmp_path / "photos")
        wait_for_counts(bench.drones[0], len(stills))
        wait_until_delivered(bench.drones[0])
        positions = {record.picture: record.result.position for record in stored(bench) if record.result.status == "ok"}
    for path in stills:
        with Image.open(path) as image:
            gps = image.getexif().get_ifd(0x8825)
        north, west = (float(d + m / 60 + s / 3600) for d, m, s in (gps[2], gps[4]))
        assert (positions[path.name].lat_deg, positions[path.name].lon_deg) == pytest.approx((north, -west), abs=1e-7)


def test_exif_gives_the_time_and_never_a_void_position():
    position, camera_s = taken(photo(SYDNEY, {0x9003: "2027:01:02 12:02:03", 0x9011: "+11:00", 0x9291: "25"}))
    assert (position.gps_time_s, camera_s, position.height_m) == (1798851723, 1798851723.25, None)
    for void in ({9: "V"}, {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}, {2: (95.0, 0.0, 0.0)}, {1: "?"}):
        assert taken(photo(SYDNEY | void))[0] is None


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "WEBP"])
def test_a_picture_cut_short_looks_unfinished(form):
    data = photo(SYDNEY, form=form)
    assert not looks_unfinished(data)
    assert not looks_unfinished(data + b"a maker's trailer")
    assert all(looks_unfinished(data[:length]) for length in [0, *range(8, len(data) - 1, 13)])


@given(st.integers(0, 250), st.binary(min_size=1, max_size=8))
def test_damaged_exif_gives_a_real_place_or_none(at, noise):
    data = bytearray(photo(SYDNEY, {0x9003: "2027:01:02 12:02:03"}))
    data[at : at + len(noise)] = noise
    position, _ = taken(bytes(data))
    assert position is None or (abs(position.lat_deg) <= 90 and abs(position.lon_deg) <= 180)


def test_the_scanner_reports_only_changes_between_full_scans(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"1")
    scanner = Scanner(tmp_path)
    assert list(scanner.look([])) == ["a.jpg"]
    scanner._full_at = time.monotonic() + 1000
    assert scanner.look([]) == {}
    (tmp_path / "a.jpg").rename(tmp_path / "b.png")
    assert {name: stamp and stamp[0] for name, stamp in scanner.look([]).items()} == {"a.jpg": None, "b.png": 1}


def test_a_subfolder_that_cannot_be_read_is_a_fault_until_it_can(tmp_path, monkeypatch):
    closed, scandir = {"lost+found", "100CANON"}, os.scandir
    for name in closed:
        (tmp_path / name).mkdir()

    def guarded(path):
        if path.name in closed:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    def look():
        asyncio.run(watcher._look())
        return watcher.fault

    watcher = Watcher(WatchConfig(str(tmp_path)), None, None, None)
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        assert "100CANON: Permission denied" in look().message
        closed.remove("100CANON")
        assert look() is None
