"""Heights, times and longitudes that are missing, wrong or at their limits."""

import io
import json

import pytest
from msgspec.structs import replace

from benchmarks.made_up_flights import GPS_START_S, numbered, position, sample, task
from tests.report.flights import flying, found, gaps, leg, moved, over_antimeridian, write_log
from uav_runtime.common.result import Position
from uav_runtime.report.gather import gather
from uav_runtime.report.handover.exports import features, write_geojson

YEAR_2908_S = 29_600_000_000.0


def report_of(folder, records, run="run"):
    write_log(folder, numbered(records), run=run)
    return gather([folder])


def survey(height_m, every_s, slow_s=0):
    """Geotagged stills as release 0.1.0 logged them: no height, and the time by a camera that may be slow."""
    track = moved([sample(at_s, flying(at_s)) for at_s in range(100, 221)], lambda at: replace(at, height_m=height_m))
    stills = []
    for at_s in range(100, 221, every_s):
        geotag = Position(flying(at_s).lat_deg, flying(at_s).lon_deg, 518.0, None)
        stills.append(
            task(
                0,
                at_s - slow_s,
                geotag,
                picture=f"{at_s}.jpg",
                time_s=GPS_START_S + at_s - slow_s,
                output=found("person"),
            )
        )
    return track, stills


@pytest.mark.parametrize("slow_s", [0, 34])
def test_stills_with_no_height_take_the_tracks_and_leave_no_false_gap(tmp_path, slow_s):
    track, stills = survey(70, 6, slow_s)
    report = report_of(tmp_path, track + stills)
    assert gaps(report) == []
    assert {picture.height_m for section in report.sections for picture in section.with_detections} == {70}


def test_a_backlog_with_no_height_takes_that_of_the_run_that_flew(tmp_path):
    track, stills = survey(70, 6)
    write_log(tmp_path, track, run="flew")
    assert gaps(report_of(tmp_path, stills)) == []


@pytest.mark.parametrize("height_m", [10, 0, None])
def test_low_or_unknown_height_does_not_hide_the_ground_between_stills(tmp_path, height_m):
    track, stills = survey(height_m, 3)
    report = report_of(tmp_path, track + stills)
    assert gaps(report) == [("no_pictures", 1000, 2200)]
    assert ("height" in report.sections[0].gaps[0].why) == (height_m is None)


def test_before_home_is_set_the_height_comes_from_the_altitude(tmp_path):
    records = moved(leg(0, 20), lambda at: replace(at, height_m=None)) + leg(20, 30)
    sparse = [each for each in records if not hasattr(each, "id") or each.id % 4 == 0]
    assert gaps(report_of(tmp_path, sparse)) == []


def test_ground_between_two_fixes_is_not_examined_because_both_ends_are(tmp_path):
    assert gaps(report_of(tmp_path, leg(0, 20) + leg(28, 40))) == [("no_pictures", 190, 280)]


def test_a_time_in_2908_is_unknown_and_not_the_newest(tmp_path):
    wrong = position(9000, gps_time_s=YEAR_2908_S)
    finds = [task(1, 5, wrong, output=found("a")), task(2, 6, wrong, output=found("b"), time_s=YEAR_2908_S)]
    write_log(tmp_path, [sample(5, wrong), *finds], run="wrong")
    report = report_of(tmp_path, leg(0, 10))
    assert report.drones[0].fix.when.time_s == GPS_START_S + 9
    times = [(row["time"], row["clock"]) for row, _ in features(report) if row["kind"] == "detection"]
    assert times == [("1970-01-01T00:00:05.000Z", "drone"), (None, "drone")]


@pytest.mark.parametrize("westward", [False, True])
def test_lines_are_cut_at_the_antimeridian(tmp_path, westward):
    records = over_antimeridian(leg(0, 101, missed=range(45, 55)))
    report = report_of(tmp_path, moved(records, lambda at: replace(at, lon_deg=-at.lon_deg)) if westward else records)
    write_geojson(report, file := io.StringIO())
    (gap,) = json.loads(file.getvalue())["features"]
    assert (gap["geometry"]["type"], gap["properties"]["length_m"]) == ("MultiLineString", pytest.approx(100, abs=0.5))
    first, second = gap["geometry"]["coordinates"]
    edge = -180 if westward else 180
    assert (first[-1], second[0]) == ([edge, 47], [-edge, 47])
    assert all(abs(lon - edge) < 0.001 for lon, _ in first) and all(abs(lon + edge) < 0.001 for lon, _ in second)
