"""Aircraft that go by one name."""

from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from benchmarks.made_up_flights import numbered, sample, task
from tests.report.flights import caught_up, flying, gaps, leg, moved, write_log
from uav_runtime.cli.report import report
from uav_runtime.edge.members import Members
from uav_runtime.edge.twins import Twins
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.protocol import notes
from uav_runtime.report.gather import gather
from uav_runtime.report.live.updates import PageUpdates
from uav_runtime.report.records.runs import Run
from uav_runtime.system.identity import fleet_id

EARLY, LATE = numbered(leg(0, 30)), numbered(leg(100, 130))
TWO = ["drone-1 #1", "drone-1 #2"]


def names(folder):
    return [drone.name for drone in gather([folder]).drones]


def test_runs_that_overlap_are_two_aircraft_and_one_clears_no_gap_of_the_other(tmp_path):
    for run, status in (("a", "expired"), ("b", "ok")):
        write_log(tmp_path, [*EARLY, task(31, 9.5, flying(9.5), status, picture="1.jpg")], run=run)
    found = gather([tmp_path])
    assert [drone.name for drone in found.drones] == TWO and "same time" in found.drones[0].fault
    assert [kind for kind, *_ in gaps(found)] == ["missed"]
    said = CliRunner().invoke(report, [str(tmp_path), "--out", str(tmp_path / "out.html")]).output
    assert "2 drone(s)" in said and "2 aircraft are named drone-1" in said


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"fleet": "x"}, {"fleet": "y"}, TWO),
        ({"fleet": "x", "aircraft": "p"}, {"fleet": "x", "aircraft": "q"}, TWO),
        ({}, {"fleet": "x", "aircraft": "p"}, ["drone-1"]),
    ],
)
def test_runs_that_do_not_overlap_are_told_apart_by_their_headers(tmp_path, first, second, expected):
    write_log(tmp_path, EARLY, run="a", **first)
    write_log(tmp_path, LATE, run="b", **second)
    assert names(tmp_path) == expected


def test_two_fleets_that_recorded_no_identity_are_told_apart_by_their_credentials(tmp_path):
    for fleet, records in (("a", EARLY), ("b", LATE)):
        create_fleet(tmp_path / fleet, 1)
        write_log(tmp_path / fleet / "drone-1/state/log", records, run=fleet)
    assert names(tmp_path) == TWO and "different fleets" in gather([tmp_path]).drones[0].fault
    assert fleet_id(tmp_path / "a/edge/credentials") == fleet_id(tmp_path / "a/drone-1/credentials")


def test_a_drones_own_clock_does_not_make_it_two(tmp_path):
    for run in "ab":
        write_log(tmp_path, moved(EARLY, lambda at: replace(at, gps_time_s=None)), run=run)
    assert names(tmp_path) == ["drone-1"]


def test_the_live_page_splits_a_drone_that_turns_out_to_be_two_without_gps(store, monkeypatch):
    updates, update = PageUpdates(store), None
    for at_s in range(12):
        monkeypatch.setattr("time.time", lambda at_s=at_s: 1000.0 + at_s)
        for run in "ab":
            store.add("drone-1", run, [sample(at_s, None)], heard=Run("drone-1", run))
        update = caught_up(updates, update)
    assert [drone["name"] for drone in update["drones"]] == TWO
    assert sorted(section["drone"] for section in update["sections"]) == TWO


def test_the_edge_names_a_twin_but_not_a_daemon_that_restarted(caplog):
    twins = Twins()
    for now in range(40):
        restarted = {("restarted", 1): min(now, 22)} | ({("restarted", 2): now} if now >= 20 else {})
        twins.look({("copied", 1): now, ("copied", 2): now, **restarted})
    assert twins.names == {"copied"}
    assert caplog.text.count("more than one aircraft") == 1
    twins.look({("copied", 1): 41})
    assert not twins.names


def test_twins_are_told_over_either_link_and_other_drones_are_not(tmp_path):
    links = [("copied", "wifi"), ("copied", "lte"), ("other", "wifi")]
    connections = [Mock(peer=name, link=link, peer_address=None) for name, link in links]
    Members(str(tmp_path)).keep_up(connections, {"copied"}, 0.0)
    assert [notes.decode(each.post.call_args.args[1], notes.Roster).twin for each in connections] == [True, True, False]
