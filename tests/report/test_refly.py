"""Missions over the ground that is left. Here they are flown by a copter with no physics, whose records are made up."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pymavlink import mavwp

from benchmarks.made_up_flights import GPS_START_S, sample, task
from tests.report.flights import leg, write_log
from tests.report.sweeps import CHART, SIZE
from uav_runtime.cli import main
from uav_runtime.common.errors import UserError
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position
from uav_runtime.ground.view import View, angles_deg, rotation
from uav_runtime.missions.files import parse_mission
from uav_runtime.missions.items import ABOVE_HOME, CHANGE_SPEED, RETURN, TAKEOFF, TRIGGER_EVERY, WAYPOINT, YAW
from uav_runtime.report.gather import gather
from uav_runtime.report.refly.flights import BATTERY_S
from uav_runtime.report.refly.lanes import in_order, lanes_over
from uav_runtime.report.refly.plan import plan_refly
from uav_sitl.scenery.chart import Chart, Place

DOWN = View(None, 0.0, -90.0, 0.0, 67.4)  # with its yaw from the nose
SWEEP = [(0, 0), (0, 400), (50, 400), (50, 0), (160, 0), (160, 400), (210, 400), (210, 200)]  # metres east and north
FIELD = shapely.Polygon([(-20, 20), (-20, 380), (230, 380), (230, 150), (330, 90), (280, 20)])


def flight(
    corners, height_m=60.0, camera=DOWN, home_msl_m=500.0, speed_mps=10.0, every_s=2.0, chart=CHART, lean_deg=0.0
):
    """It stands at the first corner, and then takes pictures all along the way with its nose ahead."""

    def at(point, up_m, heading_deg, at_s):
        return Position(*chart.place(*point), home_msl_m + up_m, up_m, heading_deg, GPS_START_S + at_s)

    way, records = shapely.LineString(corners), [sample(0.0, at(corners[0], 0.0, 0.0, 0.0))]
    for number, along_m in enumerate(np.arange(0, way.length, speed_mps * every_s), 1):
        here, ahead = (np.array(way.interpolate(along_m + more_m).coords[0]) for more_m in (0, 0.01))
        heading_deg, at_s = math.degrees(math.atan2(*ahead - here)) % 360, number * every_s
        where = at(here.tolist(), height_m, heading_deg, at_s)
        view = replace(camera, above_ground_m=height_m, yaw_deg=camera.yaw_deg + heading_deg)
        if lean_deg:  # on a wind from the west
            turn = rotation(270, -lean_deg, 0) @ rotation(view.yaw_deg - 270, view.pitch_deg, view.roll_deg)
            view = View(height_m, *angles_deg(turn), view.hfov_deg)
        records += [sample(at_s, where), task(number, at_s, where, view=view, check=PictureCheck(*SIZE))]
    return records


def in_degrees(shape, chart=CHART):
    return shapely.transform(shape, lambda points: np.array([chart.place(*each)[::-1] for each in points]))


def searched(folder, area=FIELD, chart=CHART, **flights):
    for drone, records in flights.items():
        write_log(folder / drone, records, drone=drone)
    return gather([folder], area and in_degrees(area, chart))


def flown(planned, chart=CHART, **changes):
    """By what its file says, and nothing else."""
    home, items = parse_mission(planned.text)
    places = [home, *(each for each in items if each.command == WAYPOINT), home]
    speed_mps, step_m = items[1].params[1], items[2].params[0]
    corners = [chart.point(Place(each.lat_deg, each.lon_deg)) for each in places]
    usual = {"speed_mps": speed_mps, "every_s": step_m / speed_mps, "home_msl_m": home.alt_msl_m}
    return flight(corners, items[0].alt_m, chart=chart, **usual | changes)


def heights_m(planned):
    return {each.alt_m for each in parse_mission(planned.text).items if each.command in (TAKEOFF, WAYPOINT)}


@pytest.mark.parametrize(
    "camera",
    [
        DOWN,
        replace(DOWN, yaw_deg=90.0),
        replace(DOWN, yaw_deg=30.0),
        replace(DOWN, pitch_deg=-55.0),
        replace(DOWN, yaw_deg=90.0, pitch_deg=-55.0),
        replace(DOWN, hfov_deg=45.0),
    ],
    ids=["down", "sideways", "askew", "ahead", "to the right", "narrow"],
)
def test_flying_the_mission_closes_the_gaps(tmp_path, camera):
    before = searched(tmp_path, a=flight(SWEEP, camera=camera))
    assert before.coverage.unexamined_m2 > 15_000
    (mission,) = plan_refly(before).missions
    after = searched(tmp_path, b=flown(mission, camera=camera))
    assert after.coverage.summary.startswith("100 %") and not plan_refly(after).missions


def test_the_lanes_allow_for_the_lean_on_the_wind(tmp_path):
    refly = plan_refly(searched(tmp_path, a=flight(SWEEP, lean_deg=18.0)))
    assert "allow for the same wind" in " ".join(refly.notes)
    assert not searched(tmp_path, b=flown(*refly.missions, lean_deg=18.0)).coverage.pieces


def test_it_closes_them_across_the_antimeridian(tmp_path):
    chart = Chart(Place(-16.8, 179.999))
    area = shapely.transform(in_degrees(FIELD, chart), lambda points: points % (360, 1e3) - (0, 1e3))
    write_log(tmp_path, flight(SWEEP, chart=chart))
    (mission,) = plan_refly(gather([tmp_path], area)).missions
    write_log(tmp_path, flown(mission, chart), run="again")
    assert mission.length_m < 2200 and not gather([tmp_path], area).coverage.pieces


def test_a_ground_station_loads_what_the_command_writes_and_the_pilot_is_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uav_runtime.cli.report.log_to_stderr", lambda: None)
    write_log(Path("logs"), flight(SWEEP, 60.3))
    Path("field.json").write_text(shapely.to_geojson(in_degrees(FIELD)))
    said = CliRunner().invoke(main, "report logs --area field.json --refly gaps.waypoints").output
    title, *rows = Path("gaps.waypoints").read_text().splitlines()
    assert title == "QGC WPL 110" and {len(row.split("\t")) for row in rows} == {12}
    (loader := mavwp.MAVWPLoader()).load("gaps.waypoints")
    home, *items = loader.wpoints
    lanes = (len(items) - 5) // 3
    assert (home.x, home.y, home.z) == (47, 8, 500) and {each.frame for each in items} == {ABOVE_HOME}
    commands = [TAKEOFF, CHANGE_SPEED, TRIGGER_EVERY, *[WAYPOINT, YAW, WAYPOINT] * lanes, TRIGGER_EVERY, RETURN]
    assert [each.command for each in items] == commands and items[-2].param1 == 0
    assert {each.z for each in items if each.command in (TAKEOFF, WAYPOINT)} == {61}
    path = [(0, 0), *(CHART.point(Place(each.x, each.y)) for each in items if each.command == WAYPOINT), (0, 0)]
    for nose, start, end in zip(items[4:-2:3], path[1::2], path[2::2], strict=False):
        bearing_deg = math.degrees(math.atan2(end[0] - start[0], end[1] - start[1]))
        assert abs(math.remainder(nose.param1 - bearing_deg, 360)) < 1
    length_km = shapely.LineString(path).length / 1000
    assert length_km < 2.2 and f"gaps.waypoints: {length_km:.1f} km" in said
    assert "relative to home: 61 m" in said and "Terrain is not checked" in said


def test_drones_that_took_off_together_give_the_highest_height_and_the_narrowest_camera(tmp_path):
    narrow = replace(DOWN, hfov_deg=45.0)
    low, high = flight(SWEEP[:4], 40.0, narrow), flight([(10, 0), *SWEEP[4:]], 70.0, home_msl_m=511.0)
    (mission,) = plan_refly(searched(tmp_path, a=low, b=high)).missions
    assert heights_m(mission) == {70}
    assert not searched(tmp_path, c=flown(mission, camera=narrow)).coverage.pieces


def test_a_climb_with_no_pictures_counts_as_flown(tmp_path):
    records = flight(SWEEP)
    records[21].position = replace(records[21].position, height_m=130.0, alt_msl_m=630.0)
    refly = plan_refly(searched(tmp_path, a=records))
    assert heights_m(*refly.missions) == {130}
    assert "most pictures were from 60 m" in (notes := " ".join(refly.notes)) and "above the 120 m" in notes


def test_each_take_off_place_gets_its_own_mission_over_the_ground_by_its_lanes(tmp_path):
    valley = flight([(0, 0), (0, 400), (110, 400), (110, 0)], 80.0)
    hill = flight([(600, 0), (600, 400), (490, 400), (490, 0)], 50.0, home_msl_m=650.0)
    report = searched(tmp_path, shapely.box(0, 0, 600, 400), valley=valley, hill=hill)
    missions = plan_refly(report, "gaps.waypoints").missions
    assert [each.name for each in missions] == ["gaps.waypoints", "gaps.part2.waypoints"]
    for mission in missions:
        easts_m = [CHART.point(Place(lat, lon))[0] for lon, lat in mission.path]
        on_hill = parse_mission(mission.text).home.alt_msl_m == 650
        assert heights_m(mission) == {50 if on_hill else 80} and (min(easts_m) > 270 if on_hill else max(easts_m) < 330)
    again = {f"again{index}": flown(each) for index, each in enumerate(missions)}
    assert not searched(tmp_path, shapely.box(0, 0, 600, 400), **again).coverage.pieces


def test_a_home_that_is_a_little_higher_raises_the_mission(tmp_path):
    report = searched(tmp_path, a=flight(SWEEP[:4]), b=flight(SWEEP[4:], home_msl_m=504.0))
    assert heights_m(*plan_refly(report).missions) == {64}


def test_a_cliff_s_top_and_its_foot_are_two_take_off_places(tmp_path):
    report = searched(tmp_path, a=flight(SWEEP[:4]), b=flight([(10, 0), *SWEEP[4:]], home_msl_m=540.0))
    assert {parse_mission(each.text).home.alt_msl_m for each in plan_refly(report).missions} == {500, 540}


def test_a_slow_camera_is_flown_slowly(tmp_path):
    (mission,) = plan_refly(searched(tmp_path, a=flight(SWEEP, every_s=6.0))).missions
    assert parse_mission(mission.text).items[1].params[1] < 5
    assert not searched(tmp_path, b=flown(mission, every_s=6.0)).coverage.pieces


def test_a_large_area_is_shared_among_batteries(tmp_path):
    refly = plan_refly(searched(tmp_path, shapely.box(-600, -600, 600, 600), a=flight(SWEEP)))
    assert 3 <= len(refly.missions) <= 5 and all(each.length_m < 10 * BATTERY_S for each in refly.missions)
    assert "fly one at a time" in " ".join(refly.notes)


def test_slivers_that_need_another_battery_come_last(tmp_path):
    slivers = [shapely.box(east_m, 0, east_m + 1, 1000) for east_m in range(-1500, -100, 100)]
    area = shapely.multipolygons([shapely.box(600, 0, 800, 200), *slivers])
    first, *rest = plan_refly(searched(tmp_path, area, a=flight(SWEEP))).missions
    assert "over 4.0 ha" in first.about and first.length_m < 3000 and len(rest) == 2


def test_hundreds_of_specks_fit_the_autopilot(tmp_path, monkeypatch):
    monkeypatch.setattr("uav_runtime.report.refly.flights.BATTERY_S", 1e6)
    specks = [shapely.box(x, y, x + 2, y + 2) for x, y in itertools.product(range(-1700, -100, 100), repeat=2)]
    missions = plan_refly(searched(tmp_path, shapely.multipolygons(specks), a=flight(SWEEP))).missions
    assert len(missions) == 2 and all(len(parse_mission(each.text).items) < 600 for each in missions)


@pytest.mark.parametrize(
    ("area", "why"),
    [(shapely.box(-5e4, -5e4, 5e4, 5e4), "over 20 flights"), (shapely.box(9e3, 0, 1e4, 100), "over 3.0 km from")],
)
def test_an_enormous_or_a_distant_area_is_refused(tmp_path, area, why):
    with pytest.raises(UserError, match=why):
        plan_refly(searched(tmp_path, area, a=flight(SWEEP)))


def test_unknown_footprints_give_no_mission_or_a_doubt(tmp_path):
    with pytest.raises(UserError, match=r"footprint is unknown.*mounting"):
        plan_refly(searched(tmp_path, old=leg(0, 20)))
    refly = plan_refly(searched(tmp_path, a=flight(SWEEP)))
    assert refly.missions and "Coverage is unknown for 20 picture(s)" in " ".join(refly.notes)


def test_the_pilot_hears_of_a_hole_in_the_area_an_unknown_home_and_a_missing_area(tmp_path):
    holed = FIELD.difference(shapely.box(90, 150, 120, 200))
    refly = plan_refly(searched(tmp_path, holed, a=flight(SWEEP)[1:]))
    assert "crosses a hole" in " ".join(refly.notes) and "not on record" in refly.missions[0].about
    assert "no search area" in " ".join(plan_refly(searched(tmp_path, None)).notes)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 400)] * 4, st.floats(0.05, 60)), min_size=1, max_size=8), st.floats(0, 360))
def test_lanes_cover_any_ground_and_keep_it_in_any_order(strokes, heading_deg):
    ground = shapely.union_all([shapely.LineString([each[:2], each[2:4]]).buffer(each[4], 2) for each in strokes])
    lanes = in_order(lanes_over(ground, 40.0, 100.0, heading_deg))
    covered = shapely.union_all(shapely.buffer(shapely.linestrings(lanes), 20.001, cap_style="flat")).buffer(0.001)
    assert ground.difference(covered).area < 0.1


def test_a_frame_takes_four_lanes_and_a_ring_is_flown_round():
    frame = shapely.box(0, 0, 500, 400).difference(shapely.box(5, 5, 495, 395))
    assert len(lanes_over(frame, 40.0, 100.0, 20.0)) == 4
    angles = np.random.default_rng(1).permutation(np.linspace(0, 2 * math.pi, 40, endpoint=False))[:, None] + (0, 0.05)
    path = in_order(np.stack([np.cos(angles) - 1, np.sin(angles)], axis=-1)).reshape(-1, 2)
    assert shapely.LinearRing([(0, 0), *path]).length < 2 * math.pi
