import contextlib
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.made_up_flights import GPS_START_S, position, sample, task
from tests.report.flights import caught_up, flying, found, leg
from uav_runtime.common.errors import UserError
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.records.runs import Run
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.store import Store


def test_each_record_is_stored_once_whatever_the_thread(store):
    records = leg(0, 50)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda n: store.add("a", "run", records[n:][::-1]), range(8))) == 100
    assert store.add("a", "other run", records) == store.add("b", "run", records) == 100


def test_what_was_added_survives_a_sudden_death(tmp_path):
    code = "import os, pathlib, sys; from tests.report.flights import leg;"
    code += "from uav_runtime.report.storage.store import Store;"
    code += "store = Store(pathlib.Path(sys.argv[1])); store.add('a', 'run', leg(0, 5)); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    with contextlib.closing(Store(tmp_path)) as store:
        assert store.add("a", "run", leg(0, 6)) == 2


def test_a_later_copy_supplies_the_output_and_crops(store):
    store.add("a", "run", [task(1, 0, flying(0), output_omitted=True)])
    assert "too large" in gather([store.path]).sections[0].with_detections[0].detections[0].label
    assert store.add("a", "run", [task(1, 0, flying(0), output=found("person"), crops=b"sheet")]) == 0
    report = gather([store.path])
    assert report.sections[0].with_detections[0].detections[0].label == "person"
    assert report.sheets.kept == {("a", "run", 1): b"sheet"}


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_file_is_set_aside(store, start):
    store.add("a", "run", leg(0, 50))
    store.close()
    damaged = store.path.read_bytes()[:start].ljust(store.path.stat().st_size, b"\xaa")
    store.path.write_bytes(damaged)
    with contextlib.closing(Store(store.path.parent)) as again:
        assert again.add("a", "run", leg(0, 50)) == 100
        assert caught_up(PageUpdates(again))["fault"]["code"] == "state.damaged"
    assert store.path.with_name("results.sqlite.damaged-1").read_bytes() == damaged


def test_a_newer_format_is_refused_and_left_alone(store):
    store.close()
    with contextlib.closing(sqlite3.connect(store.path)) as sql:
        sql.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="store format 99"):
        Store(store.path.parent)
    assert [path.name for path in store.path.parent.iterdir()] == ["results.sqlite"]


def test_a_full_disk_raises_and_keeps_none_of_the_batch(store):
    store.use(lambda database: database.sql.execute("PRAGMA max_page_count = 20").fetchall())
    with pytest.raises(OSError, match="full"):
        store.add("a", "run", leg(0, 300))
    assert store.fault.code == "disk.write"
    store.use(lambda database: database.sql.execute("PRAGMA max_page_count = 9999").fetchall())
    assert store.add("a", "run", leg(0, 300)) == 600
    assert store.fault is None


def test_a_folder_that_cannot_be_made_is_tried_again(tmp_path):
    (tmp_path / "state").touch()
    with contextlib.closing(Store(tmp_path / "state")) as store:
        with pytest.raises(OSError):
            store.add("a", "run", leg(0, 1))
        (tmp_path / "state").unlink()
        assert store.add("a", "run", leg(0, 1)) == 2


def test_a_damaged_record_hides_only_its_own_section_and_is_told(store):
    store.add("a", "run", [task(1, 5, flying(5), output=found("person"))])
    store.add("b", "run", leg(0, 5))
    store.write(lambda database: database.sql.execute("UPDATE records SET body = x'c1' WHERE key = '@2.000'"))
    update = caught_up(PageUpdates(store))
    assert len(update["finds"]) == 1 and "could not be read" in update["notices"][0]


def test_the_last_position_needs_no_drone_clock_and_is_not_a_backlogs(store, monkeypatch):
    def hear(now_s, run, record):
        monkeypatch.setattr("time.time", lambda: GPS_START_S + now_s)
        store.add("a", run, [record], heard=Run("a", run))
        (drone,) = caught_up(PageUpdates(store))["drones"]
        return drone["fix"]["at_s"]

    for now_s, at_s, last_s in [(1000, 0, 0), (1004, 4, 4), (1130, 10, 10), (1131, 7, 10)]:
        assert hear(now_s, "run", sample(at_s, position(10 * at_s))) == last_s
    assert hear(1132, "earlier run", sample(500, flying(500))) == 10


@pytest.mark.parametrize("shared", [{}, {"time_s": 7.5}, {"picture_id": "x"}], ids=["name", "time too", "content too"])
def test_finds_that_share_a_file_name_take_work_in_proportion(tmp_path, shared):
    def steps(count):
        """SQLite's own count of its instructions, to store them one by one and show them."""
        ticks = []
        with contextlib.closing(Store(tmp_path / str(count))) as store:
            store.use(lambda database: database.sql.execute("PRAGMA synchronous = OFF"))
            store.use(lambda database: database.sql.set_progress_handler(lambda: ticks.append(1), 100))
            for n in range(1, count + 1):
                store.add("a", "run", [task(n, n, flying(n), output=found("person"), picture="latest.jpg", **shared)])
            caught_up(PageUpdates(store))
        return len(ticks)

    assert steps(400) < 5 * steps(100)


def test_a_store_of_format_1_is_upgraded_with_its_attempts_and_times(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "released/0.1.0/edge/state/results.sqlite", tmp_path)
    before = gather([tmp_path])
    with contextlib.closing(Store(tmp_path)) as store:
        assert store.fault is None and gather([tmp_path]).sections == before.sections
        assert gather([tmp_path]).sheets.kept == before.sheets.kept
        key, run = next(each for each in store.use(ResultsDatabase.runs).items() if each[1].gps_s)
        assert run.gps_s[1] - run.gps_s[0] == pytest.approx(run.sampled_s[1] - run.sampled_s[0], abs=2)
        stills = store.use(lambda database: [each for each in database.records(key) if getattr(each, "picture", None)])
        store.add(run.drone, "examined again", stills)
        shown = {find[0]: find[6] for find in caught_up(PageUpdates(store))["finds"]}
    assert stills and sum(map(len, shown.values())) == sum(len(find.sightings) for find in before.finds)
