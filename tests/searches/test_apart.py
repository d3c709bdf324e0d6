"""A search never takes in another's records, and none is lost."""

import contextlib
import json
import shutil
import time

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.made_up_flights import position, sample, task
from tests.report.flights import found, labels, write_log
from tests.searches.rig import crops_of, until
from uav_runtime.cli import main
from uav_runtime.drone.capture.run_start import RunStart
from uav_runtime.flightlog.records import Taken
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.protocol.search_notes import FIRST, Search
from uav_runtime.report.gather import gather
from uav_runtime.report.records import ranges
from uav_runtime.report.searches.catalogue import Catalogue
from uav_runtime.report.searches.timelines import Timelines
from uav_runtime.report.storage.store import Store

DAY_S = 86_400.0
T = 1_790_000_000.0  # when B begins, by the edge's clock
A, B = Search("20260920-aaaaaa", "A", T - DAY_S, T - DAY_S), Search("20260921-bbbbbb", "B", T, T)
SEARCHES = [Search(FIRST), A, B]


def lost(report):
    return [each.gap.count for drone in report.drones for each in drone.gaps_between if each.gap.kind == "lost"]


def where(timelines, run, at_s, time_s=0.0, gps_s=None, **fields):
    record = task(1, at_s, position(0, gps_time_s=gps_s), time_s=time_s, **fields)
    return timelines.search_of("drone", run, record, SEARCHES).name


@given(st.floats(-2e9, 2e9), st.floats(1, 5000), st.floats(0, 5000))
def test_a_run_that_is_heard_is_cut_at_the_start_whatever_its_clock_says(wall_s, before_s, after_s):
    timelines = Timelines()
    timelines.hear("drone", Taken("run", before_s + after_s, wall_s), T + after_s, SEARCHES)
    assert [where(timelines, "run", before_s + each) for each in (-0.5, 0.5)] == ["A", "B"]


@pytest.mark.parametrize("step_s", [-DAY_S / 2, DAY_S / 2])
def test_a_change_of_the_edges_clock_moves_no_record(step_s):
    timelines = Timelines()
    timelines.hear("drone", Taken("run", 10, 0), T - 90 + step_s, SEARCHES[:2])
    timelines.hear("drone", Taken("run", 101, 0), T + 1, SEARCHES)
    timelines.hear("drone", Taken("run", 200, 0), T + 100 - step_s, SEARCHES)
    assert [where(timelines, "run", each) for each in (99, 101, 300)] == ["A", "B", "B"]


@pytest.mark.parametrize("spare_s", [T - 400 * DAY_S, T + 400 * DAY_S])
def test_a_spare_with_a_wrong_clock_takes_the_drones_word(spare_s):
    timelines = Timelines()
    timelines.hear("drone", Taken("run", 500, 0), spare_s, SEARCHES, told=(B.id, 100.0))
    timelines.hear("drone", Taken("next", 500, 0), spare_s, SEARCHES, told=(B.id, 0.0))
    assert [where(timelines, "run", 101), where(timelines, "next", 1)] == ["B", "B"]
    assert where(timelines, "run", 99) != "B"


@pytest.mark.parametrize("error_s", [-3 * DAY_S, 3 * DAY_S])
def test_a_run_that_was_never_heard_goes_by_its_clock_less_the_known_error(error_s):
    timelines = Timelines()
    timelines.hear("drone", Taken("later", 5, T + 900 + error_s), T + 900, SEARCHES)
    assert [where(timelines, "unheard", 50, T + each + error_s) for each in (-5, 5)] == ["A", "B"]


def test_a_clock_that_stands_still_while_the_drone_is_off():
    timelines, off_s = Timelines(), T - 50_000
    timelines.hear("drone", Taken("heard", 5, off_s - 2000), off_s - 2000, SEARCHES[:2])
    timelines.hear("drone", Taken("today", 5, off_s + 5), T + 3600, SEARCHES)
    assert where(timelines, "unheard", 50, off_s - 100) == "A"
    assert where(timelines, "unheard", 50, off_s - 100, gps_s=T + 60) == "B"
    # After a pulled battery the clock may even go back, so that yesterday's picture seems to be of this run.
    assert where(timelines, "today", 20, off_s + 20, taken=Taken("heard", 2025, off_s + 20)) == "A"
    assert where(timelines, "today", -30, off_s - 30) == "A"  # a file from while the daemon was stopped


def test_gps_time_is_corrected_to_the_edges_clock_and_a_cameras_is_not_believed():
    timelines = Timelines()
    timelines.hear("drone", Taken("heard", 5, T - 500), T - 500, SEARCHES[:2])
    timelines.see("drone", "heard", [sample(6, position(0, gps_time_s=T - 499 - 3600))])
    timelines.see("drone", "unheard", [sample(1, None), sample(10, position(0, gps_time_s=T - 3600 - 90))])
    assert [where(timelines, "unheard", each) for each in (99, 101)] == ["A", "B"]
    assert where(timelines, "other", 50, T + 5, gps_s=1_370_000_000) == "B"


def test_a_picture_from_before_the_run_counts_from_its_arrival():
    start, now_s = RunStart("run", time.monotonic() - 1000), time.time()
    taken = [start.taken(*each).at_s for each in [(now_s - 600, now_s), (1e9, now_s - 300), (now_s + DAY_S, None)]]
    assert taken == pytest.approx([400, 700, 1000], abs=60)


@given(st.sets(st.integers(-30, 30)), st.integers(-30, 30), st.integers(-30, 30))
def test_ranges_are_sets(numbers, first, last):
    part = ranges.within(ranges.joined((each, each) for each in numbers), first, last)
    expected = sorted(each for each in numbers if first <= each <= last)
    assert [each for a, b in part for each in range(a, b + 1)] == expected and ranges.size(part) == len(expected)


def test_a_drone_out_of_range_flies_across_the_start_and_examines_a_picture_late(field):
    async def scenario():
        edge, drone = field.edge(), field.drone(age_s=100)
        edge.catalogue.rename("Old")
        drone.picture("before", at_s=10.0)
        edge.catalogue.start("New")
        drone.picture("after", at_s=1000.0)
        drone.connect(edge)
        await drone.settled()
        drone.picture("late", crops_of(3), at_s=20.0)
        drone.picture("last", at_s=1001.0)
        drone.picture(at_s=2000.0)
        await drone.settled()
        new, old = gather([edge.folder]), gather([edge.folder], search="old")
        assert (labels(new), labels(old)) == (["after", "last"], ["before", "late"])
        assert (lost(new), list(old.sheets.kept.values()), new.sheets.kept) == ([], [crops_of(3).sheet], {})
        assert "2 picture(s) with finds came late for the earlier search Old" in edge.part.notices()[0]
        drone.connect(spare := field.edge("spare"))
        await drone.settled()
        assert (labels(report := gather([spare.folder])), lost(report)) == (["after", "last"], [])

    field.run(scenario)


def test_a_record_that_is_really_missing_still_shows(field):
    async def scenario():
        edge, drone = field.edge(), field.drone(age_s=100)
        drone.picture("before", at_s=10.0)
        edge.catalogue.start("New")
        next(drone._ids)
        drone.picture("after", at_s=1000.0)
        drone.connect(edge)
        await drone.settled()
        assert lost(gather([edge.folder])) == [1]

    field.run(scenario)


def test_a_drone_still_delivers_to_an_edge_of_the_first_release(field):
    async def scenario():
        edge, drone = field.edge(), field.drone()
        edge.catalogue.start("New")
        drone.connect(edge, topics=())
        drone.picture("person")
        await until(lambda: drone.outbox.all_delivered)
        assert labels(gather([edge.folder])) == ["person"] and not (field.folder / "drone/kept").exists()

    field.run(scenario)


@pytest.fixture
def cli(tmp_path):
    create_fleet(tmp_path, 1)

    def run(*arguments, config="edge", status=0):
        given = ["--config", tmp_path / config / "config.toml"] if config else []
        result = CliRunner().invoke(main, list(map(str, [*arguments, *given])))
        assert result.exit_code == status and isinstance(result.exception, SystemExit | None), result.output
        return result.output

    return run


def crossing(start_s):
    """A run whose wall clock says 1970, with a find 50 s before that GPS time and one 50 s after."""
    places = {at_s: position(at_s, gps_time_s=start_s - 100 + at_s) for at_s in (50, 150)}
    finds = [task(1, 50, places[50], output=found("before")), task(2, 150, places[150], output=found("after"))]
    return [sample(0, None), sample(50, places[50]), *finds, sample(150, places[150])]


def test_logs_are_split_in_a_report_and_in_an_import(tmp_path, cli):
    cli("search", "rename", "Old")
    cli("search", "start", "Ridge é")
    start_s = Catalogue(tmp_path / "edge/state").current().started_s
    write_log(tmp_path / "drone-1/state/log", crossing(start_s))
    write_log(tmp_path / "drone-1/state/log", crossing(start_s - DAY_S)[:3], run="yesterday")
    assert (labels(report := gather([tmp_path])), lost(report)) == (["after"], [])
    assert ({each.run for each in report.sections}, report.name) == ({"run"}, "Ridge é")
    assert labels(gather([tmp_path / "drone-1"])) == ["after", "before", "before"]
    assert "2 new record(s) went to Ridge é" in cli("import", tmp_path / "drone-1")
    assert "went to" not in cli("import", tmp_path / "drone-1", tmp_path / "edge")
    assert (labels(report := gather([tmp_path / "edge"])), lost(report)) == (["after"], [])
    cli("report", tmp_path, "--search", "OLD", "--csv", tmp_path / "a.csv", "--out", tmp_path / "a.html", config=None)
    assert [(tmp_path / "a.csv").read_text().count(each) for each in ('"before"', '"after"')] == [2, 0]
    assert "no search 'x'; the edge has 'Old', 'Ridge é'" in cli("report", "--search", "x", status=1)
    cli("search", "end")
    assert labels(gather([tmp_path])) == ["after"]
    listed = json.loads(cli("search", "list", "--json"))["searches"]
    assert [(each["title"], each["pictures"], each["current"]) for each in listed] == [
        ("Old", 2, False),
        ("Ridge é", 1, False),
        ("Unnamed search", 0, True),
    ]


def test_another_edges_folder_is_imported_search_by_search(tmp_path, cli):
    theirs = Catalogue(tmp_path / "other")
    for label, search in (("old", Search(FIRST)), ("new", theirs.start("Ridge"))):
        with contextlib.closing(Store(theirs.folder(search))) as store:
            store.add("drone", label, [task(1, 0, None, output=found(label))])
            store.add_crops({("drone", label, 1): crops_of(1)})
    cli("import", tmp_path / "other")
    shutil.rmtree(tmp_path / "other")
    for search, label in ((None, "new"), ("first", "old")):
        report = gather([tmp_path / "edge"], search=search)
        assert (labels(report), list(report.sheets.kept)) == ([label], [("drone", label, 1)])


@pytest.mark.parametrize(
    ("name", "refusal"),
    [(" \n", "needs a name"), ("x" * 101, "at most 100"), ("a\x1b[2J", "control"), ("  RIDGE ", "already a search")],
)
def test_a_bad_name_starts_nothing(tmp_path, cli, name, refusal):
    cli("search", "start", "Ridge")
    assert refusal in cli("search", "start", name, status=1)
    assert "a drone's config" in cli("search", "start", "Other", config="drone-1", status=1)
    assert [each.name for each in Catalogue(tmp_path / "edge/state").all()] == ["", "Ridge"]


def test_a_search_that_starts_after_the_clock_was_put_back_is_current(tmp_path, monkeypatch):
    catalogue = Catalogue(tmp_path)
    catalogue.start("Old")
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert catalogue.start("New") == Catalogue(tmp_path).current()
