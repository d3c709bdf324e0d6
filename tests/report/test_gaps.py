"""What counts as examined, and what as a gap."""

import contextlib
import json
import math
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.made_up_flights import GPS_START_S, numbered, position, sample, task
from tests.report.flights import caught_up, east_of, flying, found, gaps, labels, leg, write_log
from uav_runtime.common.result import Position
from uav_runtime.report.gather import gather
from uav_runtime.report.handover.exports import features
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.storage.store import Store


def report_of(folder, **runs):
    for run, records in runs.items():
        write_log(folder, numbered(records), run=run)
    return gather([folder])


def drawn_as_examined(report):
    """Stretches, in metres east, as the page draws them."""
    for trail in (section.trail for section in report.sections):
        east = [east_of([sum(trail.steps[: i + 1 : 2]) / 1e6]) for i in range(0, len(trail.steps), 2)]
        for i, route in enumerate(trail.route):
            before, after = i - (i > 0 and trail.joined[i] == "1"), i + (trail.joined[i + 1 : i + 2] == "1")
            if route != "-":
                yield (east[before] + east[i]) / 2, (east[i] + east[after]) / 2


def test_an_unbroken_flight_has_no_gap_even_between_sections(tmp_path):
    report = report_of(tmp_path, a=leg(0, 500))
    assert len(report.sections) == 3 and gaps(report) == []
    assert sum(end - start for start, end in drawn_as_examined(report)) == 4990


def test_each_kind_of_gap_is_found_and_is_not_drawn_as_examined(tmp_path):
    first = leg(0, 100, missed=[10, 11], idle=range(40, 60)) + leg(130, 200) + leg(800, 810)
    restarted = [msgspec.structs.replace(each, at_s=each.at_s - 815) for each in leg(815, 830)]
    report = report_of(tmp_path, z=first, a=restarted)
    expected = [("missed", 95, 115), ("no_pictures", 410, 580)]
    expected += [("no_record", 990, 1300), ("no_record", 1990, 8000), ("no_record", 8090, 8150)]
    assert gaps(report) == expected
    for start, end in drawn_as_examined(report):
        assert all(end <= gap_start or start >= gap_end for _, gap_start, gap_end in expected)


@pytest.mark.parametrize("status", ["expired", "dropped", "failed"])
def test_a_lone_miss_is_a_gap(tmp_path, status):
    assert gaps(report_of(tmp_path, a=[task(1, 0, flying(3), status)])) == [("missed", 30, 30)]


def test_stills_further_apart_than_the_height_are_not_joined(tmp_path):
    report = report_of(tmp_path, a=[task(n, 6 * n, flying(6 * n)) for n in range(3)])
    assert list(drawn_as_examined(report)) == [(0, 0), (60, 60), (120, 120)]


def test_a_parked_drone_and_a_flight_next_day_make_no_gap(tmp_path):
    parked = [sample(at_s, position(at_s % 3, gps_time_s=GPS_START_S + at_s)) for at_s in [*range(20), 50, 80]]
    next_day = [sample(0, position(9000, gps_time_s=GPS_START_S + 86400))]
    assert gaps(report_of(tmp_path, a=parked, b=next_day)) == []


def test_what_has_no_position_is_listed(tmp_path):
    nowhere = [None, Position(0, 0, 0, 0), Position(91, 8, 0, 0)]
    records = [task(n, n, where, picture=f"{n}.jpg") for n, where in enumerate(nowhere)] + [task(9, 9, None, "dropped")]
    rows = [
        (row["kind"], row["pictures"], row["picture"], line) for row, line in features(report_of(tmp_path, a=records))
    ]
    assert rows == [("no_position", 3, "0.jpg, 1.jpg, 2.jpg", []), ("missed", 1, None, [])]


def attempt(number, status, east_m=0, **fields):
    """As on a drone, every try at a picture has the same wall-clock time."""
    where = None if east_m is None else position(east_m)
    return task(number, 300 * number, where, status, **{"picture": "a.jpg", "time_s": 7.5, **fields})


@pytest.mark.parametrize(
    ("runs", "missed"),
    [
        ({"a": [attempt(1, "expired"), attempt(2, "ok")]}, []),
        ({"z": [attempt(5, "expired")], "a": [attempt(1, "ok")]}, []),
        ({"a": [attempt(1, "expired", None)], "b": [attempt(1, "ok")]}, []),
        ({"a": [attempt(1, "expired"), attempt(2, "expired"), attempt(3, "failed", None)]}, [("missed", 0, 0)]),
        ({"a": [attempt(1, "ok"), attempt(2, "expired", time_s=9)]}, [("missed", 0, 0)]),
        ({"a": [attempt(1, "expired")], "b": [attempt(1, "ok", 500)]}, [("missed", 0, 0)]),  # the name was used again
        ({"a": [attempt(1, "expired", None)], "b": [attempt(1, "ok", time_s=9)]}, [("missed",)]),
        ({"a": [attempt(1, "expired", None), attempt(2, "ok", None, size=7)]}, [("no_position",)]),  # It was shrunk.
        ({"a": [attempt(1, "expired"), attempt(2, "ok", 10, time_s=8.5)]}, [("missed", 0, 0)]),  # the next latest.jpg
        ({"a": [attempt(1, "failed", picture_id="x"), attempt(2, "ok", picture_id="x", picture="b", time_s=9)]}, []),
        ({"a": [attempt(1, "failed", picture_id="cut short"), attempt(2, "ok", picture_id="whole")]}, []),
    ],
)
def test_a_miss_stands_until_the_same_picture_is_examined(tmp_path, runs, missed):
    assert gaps(report_of(tmp_path, **runs)) == missed


def person(**fields):
    return attempt(1, "ok", **{"output": found("person"), **fields})


def by(workload, model_hash, record):
    record.result.workload, record.result.model_hash = workload, model_hash
    return record


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ({"a": [person(picture_id="x"), person(picture_id="x", picture="b.jpg", time_s=9, size=7)]}, ["person"]),
        ({"a": [person()], "b": [person(size=7)]}, ["person"]),
        ({"a": [person()], "b": [person(picture_id="x")]}, ["person"]),
        ({"a": [person(picture="old/a.jpg"), person(picture="new/a.jpg")]}, ["person"]),
        ({"a": [person(picture_id="x")], "b": [person(picture_id="x", output=found())]}, ["person"]),
        ({"a": [person(picture_id="x"), person(picture_id="y")]}, ["person"] * 2),
        ({"a": [person(), person(output=found("dog"))]}, ["dog", "person"]),
        ({"a": [person()], "b": [person(east_m=500)]}, ["person"] * 2),
        ({"a": [person(picture_id="x"), by("other", None, person(picture_id="x"))]}, ["person"] * 2),
        (
            {"a": [person(picture_id="x")], "b": [by("detect", "2", person(picture_id="x", output=found("dog")))]},
            ["dog", "person"],
        ),
    ],
    ids=[
        *("same content", "shrunk", "across an upgrade", "renamed folder", "found only once"),
        *("burst", "burst in 0.1.0", "stopped clock", "other workload", "other model"),
    ],
)
def test_a_picture_examined_twice_has_its_detections_once(tmp_path, runs, expected):
    assert labels(report_of(tmp_path, **runs)) == expected


def test_another_drones_picture_clears_nothing(tmp_path):
    write_log(tmp_path, [attempt(1, "ok")], drone="other")
    assert gaps(report_of(tmp_path, a=[attempt(1, "expired")])) == [("missed", 0, 0)]


BACKLOG = [task(n, n, flying(3 * n), picture=f"{n}.jpg") for n in range(11)]


def test_stills_examined_after_a_reboot_cover_the_track_that_took_them(tmp_path):
    assert gaps(report_of(tmp_path, a=leg(0, 60, idle=range(60)), b=BACKLOG)) == [("no_pictures", 320, 590)]


def test_times_are_by_gps_where_any_is_known(tmp_path):
    report = report_of(tmp_path, a=[sample(0, flying(0)), task(1, 2, None, "failed")], b=[task(1, 2, None, "failed")])
    times = [(row["time"], row["clock"]) for row, _ in features(report)]
    assert times == [("2026-09-21T14:13:22.000Z", "gps"), ("1970-01-01T00:00:02.000Z", "drone")]


FLIGHT = [("a", each) for each in leg(225, 255, missed=[239, 240], idle=range(243, 252)) + leg(0, 9, idle=range(9))]
FLIGHT += [
    ("a", attempt(3, "expired")),
    ("b", attempt(20, "ok")),
    ("a", attempt(300, "ok", picture_id="x")),
    *(("b", each) for each in BACKLOG[:3]),
]


@settings(max_examples=5)
@given(st.permutations(FLIGHT))
def test_the_live_page_ends_up_like_the_report_in_any_order_of_arrival(arrivals):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Store(Path(folder) / "edge")) as store:
        store.use(lambda database: database.sql.execute("PRAGMA synchronous = OFF"))
        updates, update = PageUpdates(store), None
        for run, record in arrivals:
            store.add("drone-1", run, [record])
            update = caught_up(updates, update)
        for run in "ab":
            write_log(Path(folder) / "logs", [each for its, each in FLIGHT if its == run], run=run)
        report = gather([Path(folder) / "logs"])
    seen = {(each["run"], each["number"]): each | {"with_detections": []} for each in update["sections"]}
    sections = [msgspec.structs.replace(each, with_detections=[]) for each in report.sections]
    assert seen == {(each.run, each.number): json.loads(msgspec.json.encode(each)) for each in sections}


def test_numbers_that_make_no_sense_stop_nothing(store):
    wild = Position(47, 8, math.nan, math.inf, math.nan, math.inf)
    records = [sample(math.nan, wild), task(2**64 - 1, math.inf, wild, latency_s=math.nan, output={"detections": [1]})]
    assert store.add("drone-1", "run", records) == 2
    update = caught_up(PageUpdates(store))
    assert len(update["sections"]) == len(update["finds"]) == 1
