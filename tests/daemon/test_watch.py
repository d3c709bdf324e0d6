"""A watched folder as the queue."""

import asyncio
import os
import shutil
import time

import pytest
from PIL import Image

from tests.capture.photos import SYDNEY, photo
from tests.capture.test_views import dji
from tests.daemon.fleets import command, fleet, stored, wait_until_delivered
from uav_runtime.drone.backlog.card import Card
from uav_runtime.drone.capture.placing import Placer
from uav_runtime.drone.sources.folder.scanner import Scanner
from uav_runtime.drone.sources.folder.watcher import Watcher
from uav_sitl.processes import amend_config, wait_for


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
        wait_for(lambda: len(stored(bench)) == 3, "the results")
        assert not drone.status()["delivery"]["all_delivered"]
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


def test_a_picture_outlasts_its_workloads_deadline_and_a_backlog_resumes(tmp_path):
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
    assert sorted((each.picture, each.result.status) for each in records) == [(f"{n}.jpg", "ok") for n in range(6)]


def test_a_view_outlasts_a_restart_and_a_client_gets_one_too(tmp_path):
    with watching(tmp_path, "slow", start=False) as bench:
        drone = bench.drones[0]
        amend_config(drone.config, {"camera": {"hfov_deg": 50}})
        for index in range(12):
            (tmp_path / "photos" / f"{index}.jpg").write_bytes(dji(10 + index, -60))
        bench.start()
        wait_for(lambda: drone.status()["watch"]["done"], "the first picture", 60)
        drone.kill()
        drone.start()
        wait_for_counts(drone, 12)
        with drone.client() as client:
            client.run("anomaly", dji(99, -60))
        wait_until_delivered(drone)
        assert "lanes up to" in command("doctor", "--config", drone.config).stdout
        views = [record.view for record in stored(bench)]
    assert {(round(each.pitch_deg), each.hfov_deg, each.above_ground_m) for each in views} == {(-60, 50, 100)}
    assert {round(each.yaw_deg) for each in views} == {*range(10, 22), 99}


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

    async def faults_before_and_after():
        watcher = Watcher(tmp_path, Card(tmp_path, None), Placer())
        await watcher._look()
        before = watcher.faults()[0], watcher.finished
        closed.remove("100CANON")
        watcher._complained_at = 0.0
        await watcher._look()
        watcher.close()
        return before, (watcher.faults()[0], watcher.finished)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        (fault, finished), after = asyncio.run(faults_before_and_after())
    assert ("100CANON: Permission denied" in fault.message, finished) == (True, False)
    assert after == (None, True)


def test_the_scanner_follows_a_link_but_enters_no_folder_twice(tmp_path):
    for folder in ("root/real", "card"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.jpg").write_bytes(b"1")
    for name, target in (("again", "root/real"), ("loop", "root"), ("linked", "card")):
        (tmp_path / "root" / name).symlink_to(tmp_path / target)
    assert list(Scanner(tmp_path / "root").look([])) == ["linked/a.jpg", "real/a.jpg"]


def test_the_scanner_passes_over_no_picture_but_a_raw_file_beside_its_jpeg(tmp_path):
    pictures = ["a.JPG", "b.DNG", "c.HEIC", "d.MPO", "e.jfif", "f.pgm"]
    for name in [*pictures, "a.DNG", "notes.txt"]:
        (tmp_path / name).write_bytes(b"1")
    scanner = Scanner(tmp_path)
    assert (list(scanner.look([])), scanner.passed_over) == (pictures, 1)


def test_a_picture_that_cannot_be_decoded_is_counted_and_named(tmp_path):
    with watching(tmp_path) as bench:
        drone = bench.drones[0]
        (tmp_path / "photos" / "a.pgm").write_bytes(b"P5 64 64 255 " + bytes(64 * 64))
        (tmp_path / "photos" / "b.jfif").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
        wait_for_counts(drone, 2)
        status = drone.status()
    assert status["watch"]["failed"] == 1
    assert [fault["message"][:23] for fault in status["faults"]] == ["b.jfif was not examined"]


def test_all_is_not_delivered_while_pictures_wait(tmp_path):
    with watching(tmp_path, "slow", start=False) as bench:
        for index in range(12):
            (tmp_path / "photos" / f"{index}.jpg").write_bytes(photo(shade=index))
        bench.start()
        wait_until_delivered(bench.drones[0])
        assert len(stored(bench)) == 12


def examined(bench):
    wait_until_delivered(bench.drones[0])
    return [record.result.output["crc"] for record in stored(bench) if record.result.status == "ok"]


@pytest.mark.parametrize("by_renaming", [False, True], ids=["overwritten", "renamed over"])
def test_each_picture_written_under_one_name_is_examined_or_counted_as_missed(tmp_path, by_renaming):
    latest, hidden = tmp_path / "photos" / "latest.jpg", tmp_path / "photos" / ".part"
    with watching(tmp_path, "checksum") as bench:
        drone = bench.drones[0]
        wait_until_delivered(drone)
        for index in range(30):
            (hidden if by_renaming else latest).write_bytes(photo(shade=index))
            if by_renaming:
                hidden.rename(latest)
            if index < 10:  # at a pace that the daemon keeps, and then faster than any could
                wait_for(lambda seen=index: sum(drone.status()["watch"].values()) > seen, "it to be noticed")
                time.sleep(0.1)
            time.sleep(0.002)
        sums = examined(bench)
        counts = drone.status()["watch"]
        misses = [record for record in stored(bench) if "overwritten" in (record.result.error or "")]
    assert len(sums) == len(set(sums)) == counts["done"] > 5
    assert counts["done"] + counts["missed"] == 30
    assert len(misses) == len({record.time_s for record in misses}) == counts["missed"]


def test_a_picture_that_is_geotagged_just_after_it_is_written_is_examined_once(tmp_path):
    with watching(tmp_path) as bench:
        wait_until_delivered(bench.drones[0])
        (tmp_path / "photos" / "a.jpg").write_bytes(photo())
        time.sleep(0.05)
        (tmp_path / "photos" / "a.jpg").write_bytes(photo(SYDNEY))
        wait_for_counts(bench.drones[0], 1)
        wait_until_delivered(bench.drones[0])
        assert [record.result.position.lon_deg for record in stored(bench)] == [pytest.approx(151.2)]


@pytest.mark.parametrize("while_stopped", [False, True], ids=["running", "stopped"])
def test_a_renamed_subfolder_is_not_examined_again(tmp_path, while_stopped):
    photos = tmp_path / "photos"
    with watching(tmp_path, "checksum") as bench:
        drone = bench.drones[0]
        (photos / "today").mkdir()
        for index in range(3):
            (photos / "today" / f"{index}.jpg").write_bytes(photo(shade=index))
        wait_for_counts(drone, 3)
        if while_stopped:
            drone.stop()
        (photos / "today").rename(photos / "north-ridge")
        (photos / "z.jpg").write_bytes(photo(shade=9))
        if while_stopped:
            drone.start()
        wait_for_counts(drone, 4)
        assert len(examined(bench)) == 4
        assert drone.status()["watch"]["missed"] == 0


def test_a_file_that_goes_before_its_turn_is_missed_until_it_comes_back(tmp_path):
    photos, away = tmp_path / "photos", tmp_path / "away.jpg"
    with watching(tmp_path, "slow", start=False) as bench:
        drone = bench.drones[0]
        amend_config(drone.config, {"links": None})
        for index in range(20):
            (photos / f"{index:02}.jpg").write_bytes(photo(shade=index))
        drone.start()
        wait_for(lambda: drone.status()["watch"]["done"], "the first picture")
        (photos / "19.jpg").rename(away)
        wait_for_counts(drone, 19)
        assert drone.status()["watch"]["missed"] == 1
        away.rename(photos / "19.jpg")
        wait_for_counts(drone, 20)
        assert drone.status()["watch"]["missed"] == 0


def test_doctor_fails_while_the_watched_folder_cannot_be_read(tmp_path):
    with watching(tmp_path) as bench:
        (tmp_path / "photos").rmdir()
        wait_for(lambda: bench.drones[0].status()["faults"], "the fault")
        doctor = command("doctor", "--config", bench.drones[0].config)
    assert (doctor.returncode, "watch.folder" in doctor.stdout) == (1, True)


def test_a_second_file_over_the_limit_under_one_name_is_recorded_too(tmp_path):
    with watching(tmp_path) as bench:
        for count in (1, 2):
            with (tmp_path / "photos" / "huge.tif").open("wb") as file:
                file.truncate(70_000_000 + count)
            wait_for_counts(bench.drones[0], count)
        assert bench.drones[0].status()["watch"]["failed"] == 2
