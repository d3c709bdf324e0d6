import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.ground.geodesy import Base, ground_distance_m
from uav_runtime.missions.files import parse_mission, read_mission
from uav_runtime.missions.items import ABOVE_HOME, ABOVE_TERRAIN, JUMP, RETURN, TAKEOFF, WAYPOINT, Item, Mission
from uav_sitl.autopilot import HOME
from uav_sitl.flights.missions import built_in, flyable


def as_waypoints(mission):
    home = Item(WAYPOINT, 0, lat_deg=mission.home.lat_deg, lon_deg=mission.home.lon_deg, alt_m=mission.home.alt_msl_m)
    rows = [(n, 0, i.frame, i.command, *i.params, *i[3:], 1) for n, i in enumerate([home, *mission.items])]
    return "QGC WPL 110\n" + "".join("\t".join(map(str, row)) + "\n" for row in rows)


def as_plan(mission, first_id=1):
    items = [
        {"type": "SimpleItem", "command": i.command, "frame": i.frame, "params": [*i.params, *i[3:]], "doJumpId": n}
        for n, i in enumerate(mission.items, first_id)
    ]
    home = [mission.home.lat_deg, mission.home.lon_deg, mission.home.alt_msl_m]
    return json.dumps({"fileType": "Plan", "version": 1, "mission": {"items": items, "plannedHomePosition": home}})


SURVEY = built_in("survey", HOME)
TEXT = as_waypoints(SURVEY)
lats, lons, numbers = st.floats(1, 90), st.floats(-180, 180), st.floats(-500, 9000)
items = st.builds(
    Item, st.sampled_from([16, 21, 22]), st.sampled_from([0, 3]), st.tuples(*[numbers] * 4), lats, lons, numbers
)


@given(st.builds(Mission, st.builds(Base, lats, lons, numbers), st.lists(items, min_size=1, max_size=8)))
def test_both_formats_give_back_the_mission(mission):
    assert parse_mission(as_waypoints(mission)) == parse_mission(as_plan(mission)) == mission


@given(st.sampled_from([TEXT, as_plan(SURVEY)]), st.data())
def test_a_damaged_file_is_flyable_or_refused(text, data):
    at = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text(max_size=4) | st.sampled_from(["nan", "inf", "e999", "null", "9" * 400, "[" * 5000]))
    with contextlib.suppress(ValueError):
        mission = flyable(parse_mission(text[:at] + junk + text[at + data.draw(st.integers(0, 30)) :]))
        assert TAKEOFF in [item.command for item in mission.items]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "Field 3\n\n" + TEXT.replace("\n", "\n\n# note\n").lower(),
        TEXT.replace("\t", "   "),
        TEXT.replace("\t", ","),
        TEXT.replace("\t", ", "),
        TEXT.replace(".", ","),
        TEXT.replace(".", ",").replace("\t", ";"),
    ],
    ids=range(7),
)
def test_a_file_as_people_save_it(tmp_path, text):
    (tmp_path / "m").write_bytes(text.encode())
    assert read_mission(tmp_path / "m") == SURVEY


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "neither"),
        ("QGC WPL 120\n", "only QGC WPL 110"),
        (TEXT[:-20], "columns"),
        (TEXT.replace("\n3\t", "\n4\t"), "line 6 is item 4, but items need whole numbers that rise"),
        (TEXT.replace("\n3\t", "\n#N/A\t"), "line 5: index is '#N/A'"),
        (TEXT.replace("20.0", "twenty"), "line 3: altitude is 'twenty'"),
        (as_waypoints(Mission(HOME, [Item(WAYPOINT, lat_deg=149, lon_deg=-35)])), "not a latitude"),
        (as_waypoints(Mission(HOME, [Item(TAKEOFF), Item(JUMP, params=(9, 1, 0, 0))])), "jumps to item 9"),
        (as_waypoints(Mission(HOME, [Item(TAKEOFF)] * 10_001)), "over 10,000"),
        (as_plan(Mission(HOME, [])), "no take-off or waypoint"),
        (as_plan(SURVEY).replace("SimpleItem", "ComplexItem"), "saved without waypoints"),
    ],
    ids=range(11),
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_mission(text)


def numbered(*rows):
    """Each row is its number, frame, command, first parameter and altitude."""
    return "QGC WPL 110\n" + "".join(f"{n} 0 {f} {c} {p} 1 0 0 46.5 7.5 {alt} 1\n" for n, f, c, p, alt in rows)


@pytest.mark.parametrize(
    ("home", "numbers"),
    [(0, (1, 2, 3, 4)), (0, (1, 5, 7, 20)), (1, (2, 3, 4, 5)), (None, (1, 2, 3, 4)), (None, (0, 1, 2, 3))],
    ids=["plain", "gaps", "home is 1", "no home", "take-off is 0"],
)
def test_however_items_are_numbered_none_is_lost_and_jumps_keep_their_targets(home, numbers):
    takeoff, first, second, jump = numbers
    rows = [(takeoff, 3, TAKEOFF, 0, 30), (first, 3, WAYPOINT, 0, 40), (second, 3, WAYPOINT, 0, 50)]
    rows = [(home, 0, WAYPOINT, 0, 840)] * (home is not None) + rows + [(jump, 3, JUMP, first, 0)]
    mission = parse_mission(numbered(*rows))
    assert [item.alt_m for item in mission.items] == [30, 40, 50, 0] and mission.items[3].params[0] == 2
    assert mission.home == Base(46.5, 7.5, 0 if home is None else 840)


def test_a_first_waypoint_in_the_air_is_not_taken_for_home():
    assert len(parse_mission(numbered((1, 3, WAYPOINT, 0, 40), (2, 3, WAYPOINT, 0, 50))).items) == 2
    with pytest.raises(ValueError, match="add home as item 0"):
        parse_mission(numbered((1, 0, WAYPOINT, 0, 880), (2, 0, WAYPOINT, 0, 890)))


def test_a_jump_into_a_gap_is_refused():
    with pytest.raises(ValueError, match="item 4 jumps to item 2, which is not there"):
        parse_mission(numbered((1, 3, TAKEOFF, 0, 30), (3, 3, WAYPOINT, 0, 40), (4, 3, JUMP, 2, 0)))


def test_jumps_keep_their_targets():
    point = Item(WAYPOINT, ABOVE_TERRAIN, lat_deg=1, lon_deg=1)
    mission = flyable(parse_mission(as_plan(Mission(HOME, [point, Item(JUMP, params=(7, -1, 0, 0))]), first_id=7)))
    assert [item.command for item in mission.items] == [TAKEOFF, WAYPOINT, JUMP, RETURN]
    assert (mission.items[1].frame, mission.items[2].params[0], mission.endless) == (ABOVE_HOME, 2, True)


def test_out_and_back_reaches_1500_m():
    far = built_in("out-and-back", HOME, 120).items[2]
    assert ground_distance_m(HOME.lat_deg, HOME.lon_deg, far.lat_deg, far.lon_deg) == pytest.approx(1500, abs=1)


def test_published_missions(shared_data):
    counts, refusals = {}, []
    for path in sorted((shared_data / "missions").glob("*/*")):
        try:
            counts[path.name] = len(read_mission(path).items)
        except UserError as error:
            refusals.append(str(error))
    assert len(counts) == 10 and counts["Dalby-mission-Porter-north-takeoff.txt"] == 173
    assert counts["qgroundcontrol_sample_with_survey.plan"] == 13
    assert "no mission in it" in refusals[0] and "version 42" in refusals[1]
