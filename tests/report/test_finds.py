"""Which sightings become one find, where it is put, and that its number lasts."""

import csv
import json
import math
from xml.etree import ElementTree

import gpxpy
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.report.flights import caught_up, write_log
from tests.report.sweeps import CHART, ground_with, picture
from uav_runtime.cli import main
from uav_runtime.common.picture_check import Crops
from uav_runtime.ground.view import PoseErrors, View
from uav_runtime.report.finds import keeper
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_sitl.scenery.chart import Place

ONE, TWINS = ((100, 5),), ((100, 5), (100, 10))


def finds_of(folder, records):
    write_log(folder, records)
    return gather([folder]).finds


def tasks_of(finds):
    return [sorted(each.task for each in find.sightings) for find in finds]


def miss_m(find, truth):
    return math.dist(CHART.point(Place(find.point.lat_deg, find.point.lon_deg)), truth)


@pytest.mark.parametrize("bare", [False, True])
def test_one_object_is_one_find_that_is_closer_than_its_sightings(tmp_path, bare):
    offs_m = [(3, 2), (-3, 2), (1, -4)]
    records = [picture(n + 1, ground_with(*ONE), 80 + 20 * n, 0, off_m=off, bare=bare) for n, off in enumerate(offs_m)]
    (find,) = finds_of(tmp_path, records)
    assert (find.number, len(find.sightings)) == (1, 3)
    assert miss_m(find, ONE[0]) < 1
    assert 5 < find.error_m < 8


def test_passes_and_drones_join_even_when_their_poses_are_rough(tmp_path):
    ground = ground_with(*TWINS)
    write_log(tmp_path / "a", [picture(1, ground, 90, 0)])
    write_log(tmp_path / "b", [picture(2, ground, 105, 25, off_m=(12, -14), yaw_deg=265.0)], "drone-2")
    assert tasks_of(gather([tmp_path]).finds) == [[1, 2], [1, 2]]


def test_pictures_with_no_heading_or_height_are_still_matched(tmp_path):
    records = [picture(n, ground_with(*ONE), 70 + 15 * n, 0, view=View(), yaw_deg=40.0 * n) for n in (1, 2, 3)]
    (find,) = finds_of(tmp_path, records)
    assert len(find.sightings) == 3 and miss_m(find, ONE[0]) < find.error_m > 100


def test_twins_are_kept_apart_when_each_picture_shows_only_one_and_the_poses_confuse_them(tmp_path):
    ground = ground_with(*TWINS)
    first = picture(1, ground, 90, 0, sees=lambda point: point[1] < 7)
    second = picture(2, ground, 110, 0, off_m=(0, -5), sees=lambda point: point[1] > 7)
    assert tasks_of(finds_of(tmp_path, [first, second])) == [[1], [2]]


def test_on_bare_ground_twins_are_told_apart_by_their_pattern(tmp_path):
    ground = ground_with(*TWINS)
    finds = finds_of(
        tmp_path, [picture(1, ground, 90, 0, bare=True), picture(2, ground, 110, 0, off_m=(0, 4), bare=True)]
    )
    assert tasks_of(finds) == [[1, 2], [1, 2]]
    assert sorted(miss_m(find, (100, 7)) for find in finds) == pytest.approx([0, 5], abs=0.5)


def test_on_bare_ground_a_sighting_between_twins_joins_neither(tmp_path):
    ground = ground_with(*TWINS)
    lone = picture(2, ground, 110, 0, off_m=(0, 2.5), bare=True, sees=lambda point: point[1] < 7)
    assert len(finds_of(tmp_path, [picture(1, ground, 90, 0, bare=True), lone])) == 3


@pytest.mark.parametrize("east_m", [92, 108])
def test_a_picture_of_one_twin_does_not_settle_what_a_picture_of_both_leaves_open(tmp_path, east_m):
    ground = ground_with(*TWINS)
    both, south = picture(1, ground, 90, 0), picture(2, ground, 110, 0, sees=lambda point: point[1] < 7)
    north = picture(3, ground, east_m, 0, off_m=(0, -2.5), sees=lambda point: point[1] > 7)
    assert sorted(tasks_of(finds_of(tmp_path, [both, south, replace(north, overview=None)]))) == [[1], [1, 2], [3]]


def test_a_rough_sighting_does_not_tie_two_far_finds_together(tmp_path):
    """The same picture stands for two places that look alike."""
    rough = View(60.0, 90.0, -90.0, 0.0, 67.4, PoseErrors(position_m=15.0))
    ground = ground_with(*ONE)
    records = [picture(1, ground, 100, 0), picture(2, ground, 100, 0, off_m=(40, 0), view=rough)]
    assert tasks_of(finds_of(tmp_path, [*records, picture(3, ground, 100, 0, off_m=(80, 0))])) == [[1, 2], [3]]


def test_things_with_different_labels_stay_apart(tmp_path):
    records = [picture(n, ground_with(*ONE), 70 + 20 * n, 0) for n in (1, 2)]
    records[1].result.output["detections"][0]["label"] = "dog"
    assert [find.label for find in finds_of(tmp_path, records)] == ["person", "dog"]


@pytest.mark.parametrize("overview", [None, b"not a picture"])
def test_with_a_missing_or_damaged_overview_the_places_tell(tmp_path, overview):
    records = [picture(n, ground_with(*TWINS), 70 + 20 * n, 0) for n in (1, 2)]
    finds = finds_of(tmp_path, [records[0], replace(records[1], overview=overview)])
    assert tasks_of(finds) == [[1, 2], [1, 2]]


offs = st.tuples(st.floats(-9, 9), st.floats(-9, 9))


@given(st.lists(st.tuples(st.integers(80, 120), offs, st.booleans(), st.floats(4, 12)), min_size=2, max_size=5))
@settings(max_examples=15, derandomize=True, deadline=None)
def test_no_sighting_is_hidden_and_no_find_has_two_of_one_picture(tmp_path_factory, shots):
    ground = ground_with(*TWINS, (104, 7))
    records = [
        picture(n, ground, east_m, 0, off_m=off_m, bare=bare, sees=lambda point, north_m=north_m: point[1] < north_m)
        for n, (east_m, off_m, bare, north_m) in enumerate(shots, 1)
    ]
    tasks = tasks_of(finds_of(tmp_path_factory.mktemp("logs"), records))
    assert sum(map(len, tasks)) == sum(len(each.result.output["detections"]) for each in records)
    assert all(len(set(each)) == len(each) for each in tasks)


def live_finds(store):
    finds = {number: seen for number, _, _, _, _, _, seen, *_ in caught_up(PageUpdates(store))["finds"]}
    return {number: sorted(task for _, _, task, _ in seen) for number, seen in finds.items() if seen}


def test_the_edges_numbers_last_through_restarts_late_records_and_the_report(store):
    ground = ground_with((100, 5), (300, 5))
    store.add("drone-1", "run", [picture(5, ground, 290, 0)])
    assert live_finds(store) == {1: [5]}
    store.add("drone-1", "run", [picture(1, ground, 100, 0), picture(6, ground, 310, 0)])
    assert live_finds(store) == {1: [5, 6], 2: [1]}
    assert {find.number: tasks_of([find])[0] for find in gather([store.path]).finds} == {1: [5, 6], 2: [1]}


def test_a_late_overview_joins_two_finds_and_the_freed_number_is_not_given_again(store, monkeypatch):
    monkeypatch.setattr(keeper, "OVERVIEW_WAIT_S", 0.0)
    ground = ground_with((100, 5), (300, 5))
    late = picture(2, ground, 110, 0)
    store.add("drone-1", "run", [picture(1, ground, 90, 0), replace(late, overview=None)])
    updates = PageUpdates(store)
    before = caught_up(updates)
    assert len(before["finds"]) == 2
    store.add_crops({("drone-1", "run", 2): Crops(None, late.overview)})
    assert {find[0]: len(find[6]) for find in caught_up(updates, before)["finds"]} == {1: 2, 2: 0}
    store.add("drone-1", "run", [picture(3, ground, 300, 0)])
    assert live_finds(store) == {1: [1, 2], 3: [3]}


def test_the_exports_put_a_find_at_its_object(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [picture(n, ground_with(*ONE), 70 + 20 * n, -20) for n in (1, 2)]
    label = "=<b>&\x01"
    for record in records:
        record.result.output["detections"][0]["label"] = label
    write_log(tmp_path / "logs", records)
    said = CliRunner().invoke(main, "report logs --csv a.csv --geojson a.json --gpx a.gpx --kml a.kml").output
    assert "1 find(s) in 2 detection(s)" in said
    truth = pytest.approx(CHART.place(*ONE[0]), abs=5e-6)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == "detection"]
    assert [row["find"] for row in rows] == ["1", "1"]
    assert all((float(row["lat"]), float(row["lon"])) == truth and 8 < float(row["error_m"]) < 11 for row in rows)
    feature = json.loads((tmp_path / "a.json").read_text())["features"][0]
    assert feature["geometry"]["coordinates"][::-1] == truth and feature["properties"]["position_of"] == "object"
    (waypoint,) = gpxpy.parse((tmp_path / "a.gpx").read_text()).waypoints
    assert (waypoint.name, (waypoint.latitude, waypoint.longitude)) == ("1 =<b>&\ufffd", truth)
    (placemark,) = ElementTree.parse(tmp_path / "a.kml").iterfind(".//{*}Placemark")
    assert placemark.findtext("{*}name") == waypoint.name
    assert [float(each) for each in placemark.findtext(".//{*}coordinates").split(",")][::-1] == truth
