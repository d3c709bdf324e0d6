"""Which ground counts as examined."""

import json

import pytest
import shapely
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks.made_up_flights import LAT, task
from tests.report.flights import caught_up, leg, write_log
from tests.report.sweeps import CHART, DOWN, at, lane, lanes
from uav_runtime.cli import main
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position
from uav_runtime.ground.view import View
from uav_runtime.report.coverage.whole import Coverage
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.summary import summary
from uav_sitl.scenery.chart import Chart, Place

WIDTH_M, LENGTH_M = 58.6, 40.1  # of a footprint: 80 × 60 m, less its margins


def report_of(folder, records, area=None):
    write_log(folder, records)
    return gather([folder], area)


def box(west_m, south_m, east_m, north_m):
    return shapely.box(*CHART.place(west_m, south_m)[::-1], *CHART.place(east_m, north_m)[::-1])


def unexamined(report, east_m, north_m):
    return any(
        piece.shape.covers(shapely.Point(CHART.place(east_m, north_m)[::-1])) for piece in report.coverage.pieces
    )


def test_lanes_that_overlap_leave_no_gap(tmp_path):
    headline, covered = summary(report_of(tmp_path, lanes(0, 55, 110)))
    assert headline.endswith(", 0 gap(s)") and covered == "100 % of the 4.7 ha between the lanes is examined"


def test_lanes_that_are_far_apart_leave_the_ground_between(tmp_path):
    write_log(tmp_path / "a", lane(0))
    write_log(tmp_path / "b", lane(200), "drone-2")
    (piece,) = gather([tmp_path]).coverage.pieces
    assert piece.area_m2 == pytest.approx(400 * (200 - WIDTH_M), rel=0.01)


def test_searches_that_are_far_apart_do_not(tmp_path):
    assert not report_of(tmp_path, lane(0) + lane(2000, first=200)).coverage.pieces


@pytest.mark.parametrize("fault", ["blind", "missed"])
def test_pictures_that_show_nothing_leave_a_gap_until_a_later_pass(tmp_path, fault):
    records = lane(0, **{fault: range(100, 301)})
    report = report_of(tmp_path / "once", records)
    assert report.coverage.unexamined_m2 == pytest.approx((240 - LENGTH_M) * WIDTH_M, rel=0.01)
    assert [gap.kind for section in report.sections for gap in section.gaps] == ["missed"]
    write_log(tmp_path / "again", lane(0), "drone-2")
    assert summary(gather([tmp_path]))[0].endswith(", 0 gap(s)")


def test_one_missed_picture_that_its_neighbours_cover_is_no_gap(tmp_path):
    assert summary(report_of(tmp_path, lane(0, missed=[100])))[0].endswith(", 0 gap(s)")


@pytest.mark.parametrize("first", [1, 110])  # the second skips from one section to the next
def test_a_stretch_with_no_pictures_is_a_gap(tmp_path, first):
    records = [each for each in lane(0, first) if not first + 5 <= getattr(each, "id", 0) <= first + 15]
    report = report_of(tmp_path, records)
    assert unexamined(report, 200, 25) and not unexamined(report, 60, 0)


def test_the_search_area_is_held_against_the_footprints(tmp_path):
    coverage = report_of(tmp_path, lane(0), box(0, -100, 400, 100)).coverage
    assert [piece.area_m2 for piece in coverage.pieces] == pytest.approx([400 * (100 - WIDTH_M / 2)] * 2, rel=0.01)
    assert coverage.summary.startswith("29.2 % of the 8.0 ha in the search area is examined")


def test_one_picture_of_many_that_shows_more_still_counts(tmp_path):
    def swung(number):
        return replace(DOWN, above_ground_m=64.0) if number == 41 else DOWN

    check = PictureCheck(4000, 3000)
    records = [task(n, n / 2, at(5 * n, 0), view=swung(n), check=check) for n in range(1, 80)]
    report = report_of(tmp_path, records, box(50, -50, 350, 50))
    assert not unexamined(report, 205, WIDTH_M / 2 + 1) and unexamined(report, 100, WIDTH_M / 2 + 1)


def test_pictures_from_too_high_cover_nothing(tmp_path):
    report = report_of(tmp_path, lane(0, view=replace(DOWN, above_ground_m=900.0)))
    assert unexamined(report, 200, 0) and "21 picture(s) show no ground closely enough" in summary(report)[-1]


@pytest.mark.parametrize(
    ("records", "why"),
    [
        (leg(1, 30), "[camera]"),
        (lane(0, view=replace(DOWN, hfov_deg=None)), "hfov_deg"),
        (lane(0) + lane(55, 22, step=-1, view=replace(DOWN, yaw_deg=None)), "heading"),
        ([replace(each, check=None) if hasattr(each, "check") else each for each in lane(0)], "nothing could check"),
    ],
)
def test_unknown_footprints_never_give_0_gaps(tmp_path, records, why):
    headline, *rest = summary(report_of(tmp_path, records))
    assert headline.endswith("coverage unknown") and why in rest[-1]


anything = st.floats(allow_nan=False, allow_infinity=False)
views = st.builds(View, *[st.floats(-200, 200) | anything] * 5) | st.just(DOWN)
places = st.tuples(st.floats(-90, 90), st.floats(-180, 180)) | st.tuples(st.floats(47, 47.001), st.floats(8, 8.001))


@given(st.lists(st.tuples(places, views, st.integers(-1, 10**6), st.booleans(), st.floats(0, 500)), max_size=6))
@settings(max_examples=100, derandomize=True, deadline=None)
def test_pictures_from_any_place_and_view_give_a_coverage(tmp_path_factory, pictures):
    records = [
        task(n, at_s, Position(*place, 0, 0), view=view, check=PictureCheck(px, px, "black" if blind else None))
        for n, (place, view, px, blind, at_s) in enumerate(pictures, 1)
    ]
    coverage = report_of(tmp_path_factory.mktemp("logs"), records).coverage
    assert 0 <= coverage.unexamined_m2 <= coverage.area_m2 * 1.01 and coverage.shown()


def test_the_geojson_has_each_piece_even_across_the_antimeridian(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log(tmp_path / "logs", lane(0, blind=range(100, 301), chart=Chart(Place(LAT, 179.9974))))
    assert CliRunner().invoke(main, "report logs --geojson a.json").exit_code == 0
    features = json.loads((tmp_path / "a.json").read_text())["features"]
    pieces = [each for each in features if each["properties"]["kind"] == "unexamined"]
    shapes = [shapely.geometry.shape(each["geometry"]) for each in pieces]
    assert [each.geom_type for each in shapes] == ["Polygon"] * 2 and all(each.exterior.is_ccw for each in shapes)
    assert all(-180 <= each.bounds[0] < each.bounds[2] <= min(180, each.bounds[0] + 0.01) for each in shapes)
    assert sum(each["properties"]["area_m2"] for each in pieces) == pytest.approx(200 * WIDTH_M, rel=0.01)


def test_the_live_page_sees_a_later_pass_close_a_gap(store, monkeypatch):
    monkeypatch.setattr("uav_runtime.report.live.ground.COVERAGE_WAIT_S", 60.0)
    monkeypatch.setattr("uav_runtime.report.live.ground.COVERAGE_REST", 0)
    store.add("drone-1", "run", lane(0, blind=range(100, 301)))
    updates = PageUpdates(store)
    before = caught_up(updates)
    assert (len(before["coverage"][-1]["shown"]["pieces"]), before["coverage"][-1]["closed"]) == (1, [])
    store.add("drone-2", "other", lane(0))
    after = caught_up(updates, before)["coverage"][-1]
    assert (after["shown"]["pieces"], [gap[0] for _, gap in after["closed"]]) == ([], ["missed"])


def test_a_stray_line_in_what_is_left_stops_nothing(tmp_path):
    area = shapely.GeometryCollection([box(0, 0, 400, 100), box(0, 200, 400, 300).boundary])
    assert report_of(tmp_path, lane(0), area).coverage.unexamined_m2 == pytest.approx(
        400 * (100 - WIDTH_M / 2), rel=0.02
    )


def test_the_place_given_for_a_bent_piece_is_inside_it():
    bent = shapely.box(8, 47, 8.01, 47.01).difference(shapely.box(8.001, 47.001, 8.01, 47.01))
    ((_, _, place),) = Coverage({}, area=bent).shown().pieces
    assert bent.contains(shapely.Point(place))
