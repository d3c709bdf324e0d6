"""The view of the fleet, from notes given to the edge's watch by hand, on a made-up clock."""

import asyncio
import types

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.report.flights import position, sample
from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.release import RELEASE
from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.edge.drones import Drones, DroneStream, Unserved
from uav_runtime.edge.fleet import watch
from uav_runtime.edge.twins import Twins
from uav_runtime.flightlog.records import LinkSample
from uav_runtime.install.fleet.setup import add_drone, create_fleet
from uav_runtime.protocol import notes
from uav_runtime.protocol.condition import Condition, ConditionTeller, FollowingCondition, LinkCondition
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import FIRST_TOPICS
from uav_runtime.system.name_lists import add_names

UP, DOWN = LinkCondition(True), LinkCondition(False)
WELL = Condition(
    position=position(10), links={"wifi": UP, "lte": UP}, flying=False, battery_pct=90, backlog=0, settled=True
)


class Connection(DroneStream):
    DECODER = msgspec.msgpack.Decoder()


class Edge:
    def __init__(self, folder):
        self.now, self.wall_s, self.folder = 1000.0, 1.8e9, folder
        create_fleet(folder, 2)
        (folder / "edge/state").mkdir()
        self.config = load_config(folder / "edge/config.toml", EdgeConfig)

    def start(self):
        self.drones, self.twins = Drones(), Twins()
        self.watch = watch.FleetWatch(self.config, self.drones, self.twins)

    def restart(self):
        async def stop():
            running = asyncio.create_task(self.watch.run())
            await asyncio.sleep(0)
            running.cancel()
            await asyncio.wait([running])

        asyncio.run(stop())
        self.start()

    def join(self, link="wifi", run=1, release=RELEASE, topics=("condition",)):
        connection = Connection()
        connection.peer, connection.link, connection.release, connection.topics = "drone-1", link, release, topics
        connection.heard_at, connection.teller = self.now, ConditionTeller(metered=False)
        self.drones.connections.add(connection)
        self.drones.join(connection, run)
        return connection

    def tell(self, connection, **changes):
        self.now += 1
        connection.heard_at, condition = self.now, replace(WELL, **{"at_s": self.now - 1000} | changes)
        if note := connection.teller.note(condition):
            self.watch.readers()["condition"](connection, notes.encode(note))
            connection.teller.told(condition)
        return self.after(0)

    def after(self, seconds):
        self.now += seconds
        self.watch.keep_up(list(self.drones.connections), self.now)
        return self.watch.drones()[0]


@pytest.fixture
def edge(tmp_path, monkeypatch):
    edge = Edge(tmp_path)
    clock = types.SimpleNamespace(monotonic=lambda: edge.now, time=lambda: edge.wall_s + edge.now)
    monkeypatch.setattr(watch, "time", clock)
    edge.start()
    return edge


def answers(drone):
    return drone.ready.answer, drone.safe_to_switch_off.answer


def test_a_drone_whose_sockets_stay_open_is_silent_within_nine_seconds_at_its_last_position(edge):
    connection = edge.join()
    assert answers(edge.tell(connection, flying=True)) == ("yes", "no")
    edge.watch.heard_records(connection, notes.run_name(1), [sample(1.5, position(30)), sample(0.5, position(5))])
    edge.watch.heard_records(connection, notes.run_name(7), [sample(900, position(999))])  # of an earlier run
    assert edge.after(7.5).state == "heard"
    drone = edge.after(1)
    assert (drone.state, drone.position, drone.position_age_s) == ("silent", position(30), 8.5)
    assert [link.up for link in drone.links.values()] == [None, None] and answers(drone) == ("unknown", "unknown")
    assert drone.faults[0].level == "fail" and "in flight: nothing comes over Wi-Fi or LTE" in drone.faults[0].message


def test_a_links_state_is_the_drones_latest_word_whichever_radio_brings_it(edge):
    wifi, lte = edge.join("wifi"), edge.join("lte")
    edge.tell(wifi)
    assert edge.tell(lte, links={"wifi": DOWN, "lte": UP}).faults[0].message == "Wi-Fi is down"
    edge.tell(edge.join("wifi"), at_s=1.5)  # It sat in a buffer.
    assert not edge.after(0).links["wifi"].up


@pytest.mark.parametrize(
    ("changes", "expected", "words"),
    [
        ({}, ("yes", "yes"), ""),
        ({"battery_pct": 22}, ("no", "yes"), "Battery is low: 22 %"),
        ({"faults": [Diagnosis("camera.blind", "fail", "Camera blind: dark")]}, ("no", "yes"), "Camera blind: dark"),
        ({"faults": [Diagnosis("autopilot.silent", "fail", "x")], "flying": None}, ("no", "unknown"), "Autopilot: x"),
        ({"faults": [Diagnosis("lte.budget_low", "warn", "low")]}, ("yes", "yes"), ""),
        ({"links": {"wifi": UP, "lte": DOWN}}, ("no", "yes"), "LTE is down"),
        ({"following": FollowingCondition("fetching", "fetching detect")}, ("no", "yes"), "fetching detect"),
        ({"settled": False}, ("yes", "no"), "not yet on its card"),
        ({"unsent_finds": 2}, ("yes", "no"), "2 find(s) have not reached"),
        ({"backlog": 5}, ("yes", "yes"), "5 picture(s) would wait"),
        ({"flying": None}, ("yes", "yes"), "once it has landed"),
    ],
)
def test_who_is_ready_and_who_is_safe_to_switch_off_and_why(edge, changes, expected, words):
    connection = edge.join()
    edge.tell(connection)
    drone = edge.tell(connection, **changes)
    assert answers(drone) == expected and words in f"{drone.ready.why} {drone.safe_to_switch_off.why}"


def test_a_backlog_stands_out_only_while_it_grows(edge):
    connection = edge.join()
    faults = [edge.tell(connection, backlog=min(100 + second, 130)).faults for second in range(70)]
    assert not faults[5] and faults[20][0].message == "Backlog is growing: 120 pictures, 20 more in a minute"
    assert not faults[-1]


def test_the_view_has_the_enrolled_and_the_switched_off_after_a_restart_but_not_the_revoked(edge):
    edge.tell(edge.join(), actor="abc")
    add_drone(edge.folder, "drone-10")
    add_drone(edge.folder, "drone-3")
    add_names(edge.folder / "edge/credentials/revoked.txt", {"drone-2"})
    (edge.folder / "authority").rename(edge.folder / "elsewhere")
    edge.restart()
    drone = edge.after(3600)
    states = [(each.name, each.state) for each in edge.watch.drones()]
    assert states == [("drone-1", "silent"), ("drone-3", "never_heard"), ("drone-10", "never_heard")]
    assert (drone.actor, drone.position, drone.heard_s_ago) == ("abc", WELL.position, 3600)
    assert [(fault.level, fault.message) for fault in drone.faults] == [("warn", "Silent for 60 min, on the ground")]


def test_a_drone_that_fell_silent_in_flight_is_a_failure_until_the_next_day(edge):
    edge.tell(edge.join(), flying=True, battery_pct=5)
    assert [[fault.level for fault in edge.after(s).faults] for s in (60, 86_400)] == [["fail"] * 2, ["warn"] * 2]


def test_a_fleet_made_by_the_first_release_is_known_by_its_authority(edge):
    (edge.folder / "edge/credentials/issued.txt").unlink()
    edge.restart()
    assert [each.name for each in edge.watch.drones()] == ["drone-1", "drone-2"]


def test_a_clock_that_is_set_back_brings_no_drone_to_life(edge):
    edge.tell(edge.join())
    edge.drones.connections.clear()
    edge.wall_s -= 3600
    assert (edge.after(60).state, edge.after(0).heard_s_ago) == ("silent", None)


def test_a_restarted_daemon_is_not_taken_at_its_old_word_and_doctor_is_not_taken_for_it(edge):
    edge.tell(edge.join())
    edge.now += 1
    edge.join(run=3, topics=())
    assert answers(edge.after(0)) == ("yes", "yes")
    edge.join(run=2)
    assert answers(edge.after(0)) == ("unknown", "unknown") and edge.after(0).position == WELL.position


def test_a_drone_of_the_first_release_is_known_by_its_samples_and_may_be_quiet_for_longer(edge):
    connection = edge.join("lte", release="0.1.0", topics=FIRST_TOPICS)
    said = sample(5, position(30), links={"lte": LinkSample(True, 0)}, battery_pct=70)
    edge.watch.heard_records(connection, notes.run_name(1), [said])
    drone = edge.after(16)
    assert (drone.state, drone.release, drone.battery_pct, drone.backlog) == ("heard", "0.1.0", 70, None)
    assert answers(drone) == ("unknown", "unknown") and edge.after(5).state == "silent"


@pytest.mark.parametrize(("release", "fix"), [("0.10.0", "0.10.0 on the edge"), ("0.0.9", f"{RELEASE}, on it")])
def test_a_drone_that_cannot_be_served_is_named_with_the_fix_until_it_is_upgraded(edge, release, fix):
    edge.drones.unserved["drone-1"] = Unserved(edge.now, release, "it speaks protocol 2")
    drone = edge.after(1)
    assert (drone.state, drone.release, drone.ready.answer) == ("refused", release, "no") and fix in drone.faults[0].fix
    assert edge.tell(edge.join()).faults == []


def test_a_metered_link_carries_news_at_once_and_figures_seldom():
    teller = ConditionTeller(metered=True)
    teller.told(WELL)
    assert teller.note(replace(WELL, at_s=60, position=position(99))) is None
    assert teller.note(replace(WELL, at_s=5, battery_pct=89)) is None
    assert teller.note(replace(WELL, at_s=10, battery_pct=89)) == {"at_s": 10, "battery_pct": 89}
    assert teller.note(replace(WELL, at_s=1, flying=True)) == {"at_s": 1, "flying": True}


VALUES = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=3)


def test_any_note_is_refused_or_leaves_a_view_that_can_be_made(edge):
    @given(st.dictionaries(st.sampled_from([*Condition.__struct_fields__, "later"]), VALUES, max_size=2))
    def check(note):
        try:
            edge.watch.readers()["condition"](edge.join(run=len(edge.drones.runs)), notes.encode(note))
        except FrameError:
            return
        assert edge.after(0.1).name == "drone-1"

    check()
