"""Records that a drone made, and that are not there."""

import contextlib

import pytest
from msgspec.structs import replace

from benchmarks.made_up_flights import numbered, position, sample, task
from tests.report.flights import caught_up, flying, found, gaps, labels, leg, write_log, zero
from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.report.gather import gather
from uav_runtime.report.importing import import_into
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.records.runs import Run
from uav_runtime.report.searches.filing import Filing

HOVER = numbered([each for at_s in range(60) for each in (sample(at_s, position(0)), task(0, at_s, position(0)))])


def lost(report):
    return [gap.count for drone in report.drones for _, gap in drone.gaps_between if gap.kind == "lost"]


def doubts(report):
    return " ".join(why for drone in report.drones for why in drone.doubts)


def without(records, *numbers):
    return [each for each in records if getattr(each, "id", None) not in numbers]


def imported(store, path):
    with contextlib.closing(Filing(store.path.parent)) as filing:
        return import_into(filing, [path], [])


def test_eight_zeroed_seconds_are_a_gap_and_a_note(tmp_path):
    zero(write_log(tmp_path, numbered(leg(0, 60))), 20, 28)
    report = gather([tmp_path])
    assert gaps(report) == [("lost", 190, 280), ("no_pictures", 190, 280)] and lost(report) == [8]
    assert "flight-00000001.jsonl is damaged" in doubts(report)


@pytest.mark.parametrize(("start_s", "stop_s", "counts"), [(0, 8, [8]), (20, 28, [8]), (57, 58, [1]), (52, 60, [0])])
def test_zeroed_records_are_a_gap_though_the_drone_hovered(tmp_path, start_s, stop_s, counts):
    zero(write_log(tmp_path, HOVER), start_s, stop_s)
    assert lost(gather([tmp_path])) == counts


def test_a_torn_last_line_is_a_gap_until_the_edge_supplies_it(tmp_path, store):
    log = write_log(tmp_path / "card", HOVER)
    log.write_bytes(log.read_bytes()[:-9])
    assert lost(gather([log])) == [0]
    store.add("drone-1", "run", HOVER)
    assert lost(gather([log, store.path])) == []


def test_imported_damage_is_on_the_live_page(tmp_path, store):
    zero(write_log(tmp_path / "card", HOVER), 52, 60)
    imported(store, tmp_path / "card")
    (drone,) = caught_up(PageUpdates(store))["drones"]
    assert [gap[0] for _, gap in drone["gaps_between"]] == ["lost"] and "is damaged" in drone["doubts"][0]


@pytest.mark.parametrize(("runs", "counts"), [("aaa", [20]), ("abc", [0])])
def test_a_missing_file_is_a_gap_unless_another_copy_has_it(tmp_path, runs, counts):
    parts = [HOVER[:40], HOVER[40:80], HOVER[80:]] if runs == "aaa" else [HOVER] * 3
    for folder in ("card", "copy"):
        files = [write_log(tmp_path / folder, part, run=run) for part, run in zip(parts, runs, strict=True)]
    files[1].unlink()
    report = gather([tmp_path / "copy"])
    assert lost(report) == counts and "file 2 of the flight log is missing" in doubts(report)
    assert doubts(gather([tmp_path])) == ""


@pytest.mark.parametrize("filler", [b"\0", b"x"])
def test_a_damaged_header_loses_no_find_and_doubles_none(tmp_path, store, filler):
    records = [*HOVER, task(61, 60, position(0), output=found("person"))]
    log = write_log(tmp_path / "card", records)
    log.write_bytes(filler * 100 + log.read_bytes()[100:])
    alone = gather([log])
    assert (labels(alone), alone.drones[0].name) == (["person"], "unknown drone") and "header" in doubts(alone)
    store.add("drone-1", "run", records[20:])
    assert labels(gather([tmp_path])) == ["person"]
    assert imported(store, log) == {"drone-1": (121, 20)}


def test_a_file_of_zeros_is_named(tmp_path):
    write_log(tmp_path, HOVER)
    (tmp_path / "flight-00000002.jsonl").write_bytes(bytes(50_000))
    assert "flight-00000002.jsonl" in gather([tmp_path]).unread[0]


def test_numbers_that_are_left_out_are_a_gap_until_they_arrive(store):
    refusals = [task(-n, 30 + n, position(0), "failed") for n in (1, 2, 3)]
    store.add("drone-1", "run", without(HOVER + refusals, 1, 2, 20, 22, 40, -2))
    assert sorted(lost(gather([store.path]))) == [1, 1, 2, 2]
    store.add("drone-1", "run", HOVER + refusals)
    assert lost(gather([store.path])) == []


def test_tasks_that_a_reload_handed_on_are_not_lost(tmp_path):
    write_log(tmp_path, without(HOVER, 58), run="frames")
    backlog = [task(n, n - 900, flying(n), picture=f"{n}.jpg") for n in range(1, 60)]
    write_log(tmp_path, [sample(20, position(0)), *without(backlog, 50)], run="files")
    assert lost(gather([tmp_path])) == []


def test_what_the_drone_says_it_lost_is_noted_until_its_other_copy_is_read(tmp_path, store):
    faults = [
        Diagnosis("results.discarded", "fail", "the outbox was full"),
        Diagnosis("log.lost", "warn", "9 are missing"),
    ]
    records = [*HOVER, sample(60, position(0), faults=faults)]
    store.add("drone-1", "run", records, heard=Run("drone-1", "run"))
    log = write_log(tmp_path / "card", records)
    noted = [doubts(gather(paths)) for paths in ([store.path], [log], [log, store.path])]
    assert noted == ["the outbox was full", "9 are missing", ""]


def test_tries_that_were_put_back_or_are_under_way_are_not_lost(tmp_path):
    def counts(name, put_back, trying):
        records = without([*HOVER, replace(sample(90, position(0)), trying=trying, waiting=2)], 5, 20, 21, 30)
        records = [replace(each, put_back=put_back) if getattr(each, "id", 0) == 9 else each for each in records]
        report = gather([write_log(tmp_path / name, records)])
        assert "2 picture(s) were still waiting" in doubts(report)
        return sum(lost(report))

    assert [counts("a", [], []), counts("b", [5], [20, 21]), counts("c", [5], [20, 21, 30, 61])] == [4, 1, 0]
