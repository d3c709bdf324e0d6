"""Ground and finds that are seen in light copies, before and after their exact pictures are examined."""

import csv
import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from benchmarks.made_up_flights import task
from tests.report.flights import caught_up, write_log
from tests.report.sweeps import as_light, examined_exactly, ground_with, lane, lanes, picture
from uav_runtime.cli import main
from uav_runtime.common.detections import Detection
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.records.provisional import same_objects
from uav_runtime.report.summary import summary

PEOPLE = ground_with((100, 5), (100, -15))


def look(number, sees=None, light=False, east_m=100, **changes):
    taken = picture(1, PEOPLE, east_m, 0, sees=sees)
    return replace(taken, id=number, picture_id=f"at {east_m}", light=light, **changes)


def northern(place):
    return place[1] > 0


def report_of(folder, *runs):
    for index, records in enumerate(runs):
        write_log(folder, records, run=f"run-{index}")
    return gather([folder])


def standings(report):
    return sorted((find.standing, *(each.task for each in find.sightings)) for find in report.finds)


def test_a_find_in_a_light_copy_is_provisional(tmp_path):
    report = report_of(tmp_path, [look(1, light=True)])
    assert standings(report) == [("provisional", 1)] * 2
    assert "2 find(s) are provisional: seen only in light copies" in summary(report)
    assert "1 picture(s) have been examined only as light copies" in summary(report)


@pytest.mark.parametrize("restarted", [False, True])
def test_the_exact_picture_replaces_what_it_shows_and_leaves_the_rest_not_confirmed(tmp_path, restarted):
    light, exact = look(1, light=True), look(2, northern)
    report = report_of(tmp_path / "both", *([[light], [exact]] if restarted else [[light, exact]]))
    assert standings(report) == [("final", 2), ("not confirmed", 1)]
    assert sorted(find.number for find in report.finds) == [1, 2]
    (alone,), (final,) = (
        report_of(tmp_path / "exact", [exact]).finds,
        [f for f in report.finds if f.standing == "final"],
    )
    assert (final.point, final.error_m) == (alone.point, alone.error_m)
    totals = [section.totals for section in report.sections]
    assert (sum(each.repeated for each in totals), sum(each.provisional for each in totals)) == (1, 0)


def test_an_empty_exact_picture_removes_no_find_and_a_failed_one_settles_nothing(tmp_path):
    light, empty = look(1, light=True), look(2, lambda _: False)
    failed = replace(empty, result=replace(empty.result, status="failed", error="gone"), check=None)
    assert standings(report_of(tmp_path / "empty", [light, empty])) == [("not confirmed", 1)] * 2
    assert standings(report_of(tmp_path / "failed", [light, failed])) == [("provisional", 1)] * 2


def test_another_exact_picture_makes_a_find_final(tmp_path):
    report = report_of(tmp_path, [look(1, northern, light=True), look(2, northern, east_m=120)])
    assert standings(report) == [("final", 2, 1)]


def test_a_second_light_copy_of_a_picture_counts_once(tmp_path):
    assert standings(report_of(tmp_path, [look(1, light=True)], [look(2, light=True)])) == [("provisional", 2)] * 2


def test_sightings_with_no_place_or_box_are_paired_too(tmp_path):
    output = {"classes": [{"label": "tent", "score": 0.8}]}
    records = [task(n, 1.0, None, output=output, picture_id="a", light=n == 1) for n in (1, 2)]
    (find,) = report_of(tmp_path, records).finds
    assert (find.number, find.standing, len(find.sightings)) == (1, "final", 1)


def test_each_box_is_paired_once_and_only_with_its_own_label():
    def boxes(*lefts, label="person"):
        return [Detection(label, 0.9, [left, 0, left + 40, 40]) for left in lefts]

    assert sorted(same_objects(boxes(0, 12, 300), boxes(13, 1, 340))) == [(0, 1), (1, 0)]
    assert same_objects(boxes(0, 2), boxes(2)) == [(1, 0)]
    assert same_objects(boxes(0), boxes(0, label="car")) == same_objects(boxes(0), []) == []
    assert same_objects([Detection("a", 1, [0, 0, 4, 4])], [Detection("a", 1, [4, 0, 8, 4])]) == [(0, 0)]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_number_lasts_on_the_live_page_in_any_order_and_through_a_restart(store, order):
    records = [look(1, light=True), look(2, northern)]
    if order[0] == 0:  # The overview of a picture that was examined on board comes long after its record.
        records[1].overview = None
    shown = []
    for index in order:
        store.add("drone-1", "run", [records[index]])
        finds = caught_up(PageUpdates(store))["finds"]
        shown.append({tuple(point): (number, standing) for number, _, _, point, _, standing, *_ in finds})
    before, after = shown
    assert sorted(standing for _, standing in after.values()) == ["final", "not confirmed"]
    assert all(after[point][0] == number for point, (number, _) in before.items())
    assert sorted(number for number, _ in after.values()) == [1, 2]


def test_ground_is_provisional_until_its_exact_pictures_are_examined(tmp_path):
    exact = lanes(0, 40, 80)
    light = as_light(exact, lambda record: record.id > 42)
    plain, early = report_of(tmp_path / "plain", exact).coverage, report_of(tmp_path / "early", light).coverage
    assert early.unexamined_m2 == pytest.approx(plain.unexamined_m2, abs=1) and not plain.provisional
    # The middle lane's footprints reach 27 m of the 40 to the last.
    assert sum(piece.area_m2 for piece in early.provisional) == pytest.approx(400 * 13, rel=0.15)
    assert "of it provisionally" in early.summary
    assert report_of(tmp_path / "late", light, examined_exactly(light)).coverage.summary == plain.summary


def test_a_light_copy_closes_a_gap(tmp_path):
    report = report_of(tmp_path, lane(0, missed=range(100, 200)), as_light(lane(0)))
    assert not [gap for section in report.sections for gap in section.gaps]


def test_the_exports_say_what_is_provisional(tmp_path):
    write_log(tmp_path, [look(1, light=True), look(2, northern)])
    write_log(tmp_path, as_light(lane(200)), run="later")
    options = [f"--{kind}={tmp_path / kind}" for kind in ("out", "csv", "geojson", "gpx", "kml")]
    assert "1 find(s) are not confirmed" in CliRunner().invoke(main, ["report", str(tmp_path), *options]).output
    rows = csv.DictReader((tmp_path / "csv").read_text("utf-8-sig").splitlines())
    listed = sorted((row["standing"], row["find_standing"], row["task"]) for row in rows if row["kind"] == "detection")
    assert listed == [("final", "final", "2"), ("not confirmed", "not confirmed", "1")]
    features = json.loads((tmp_path / "geojson").read_text())["features"]
    assert {each["geometry"]["type"] for each in features if each["properties"]["kind"] == "provisional"} == {"Polygon"}
    assert [(tmp_path / kind).read_text().count("Not confirmed") for kind in ("gpx", "kml")] == [1, 1]
