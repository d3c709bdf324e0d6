"""What is sent, and under whose id."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common as mav

from tests.autopilot.bench import (
    ScriptedConversation,
    assert_harmless,
    attitude,
    frame,
    gcs_heartbeat,
    gps,
    heartbeat,
    of_type,
    position,
    silence,
    telemetry,
)
from uav_runtime.drone.sensors.autopilot.readings import Flight, GroundStatus


def test_speaks_as_the_vehicles_onboard_computer():
    talk = ScriptedConversation()
    talk.status.warnings = {"lte.budget": "LTE data is running out"}
    sent = talk.run(21.5, lambda t: gcs_heartbeat(255) + frame(heartbeat(), system=7))
    assert_harmless(sent, system=7)
    assert len({m.get_type() for m in sent}) == 4
    assert len(of_type(sent, "HEARTBEAT")) == 20


@pytest.mark.parametrize("system_id", [None, 3])
def test_nothing_is_sent_before_the_vehicle_is_heard(system_id):
    talk = ScriptedConversation(system_id=system_id)
    assert talk.run(10, silence) + talk.run(10, lambda t: gcs_heartbeat(255)) == []
    assert talk.fault() == "autopilot.silent"


@pytest.mark.parametrize(("system", "system_id"), [(255, None), (254, None), (254, 254)])
def test_never_sends_under_a_ground_stations_id_even_once_it_falls_silent(system, system_id):
    talk = ScriptedConversation(system_id=system_id)
    talk.run(1, lambda t: telemetry(t, system=system))
    talk.run(0.25, lambda t: gcs_heartbeat(254))
    talk.run(600, lambda t: frame(heartbeat(), system))
    assert talk.sent == []
    assert talk.fault() == "autopilot.gcs_id"


@given(st.lists(st.tuples(st.sampled_from([1, 2, 254, 255]), st.booleans(), st.floats(0, 3)), min_size=5, max_size=60))
def test_whoever_comes_and_goes_the_sender_is_a_heard_vehicle_and_no_ground_station(heartbeats):
    talk, vehicles, stations = ScriptedConversation("udpout:127.0.0.1:14550"), set(), {255}
    for system, is_station, pause_s in heartbeats:
        (stations if is_station else vehicles).add(system)
        talk.sent.clear()
        talk.step(gcs_heartbeat(system) if is_station else frame(heartbeat(), system), talk.now_s + pause_s)
        assert {m.get_srcSystem() for _, m in talk.sent} <= vehicles - stations


def test_a_udp_server_is_called_without_guessing_an_id():
    talk = ScriptedConversation("udpout:127.0.0.1:14550")
    assert talk.run(10, silence) == []
    assert talk.empty_datagrams == 10
    talk = ScriptedConversation("udpout:127.0.0.1:14550", system_id=4)
    assert talk.run(2.5, silence) == []
    assert {(m.get_type(), m.get_srcSystem()) for m in talk.run(5, silence)} == {("HEARTBEAT", 4)}
    assert talk.run(1, lambda t: gcs_heartbeat(4)) + talk.run(60, silence) == []


def test_other_devices_are_not_taken_for_the_vehicle():
    def crowd(t):
        gimbal = frame(heartbeat(mav.MAV_TYPE_GIMBAL), 1, 154) + frame(position(t, 9000), 1, 154)
        tracker = frame(heartbeat(mav.MAV_TYPE_ANTENNA_TRACKER), 2) + frame(position(t, 9000), 2)
        radio = frame(heartbeat(0, mav.MAV_AUTOPILOT_INVALID), 51, 68)
        return gcs_heartbeat(255) + radio + telemetry(t, 9000, component=100) + telemetry(t) + gimbal + tracker

    talk = ScriptedConversation()
    assert_harmless(talk.run(5, crowd), system=1)
    assert talk.flight().distance_m == pytest.approx(500, abs=0.1)


def two_vehicles(t):
    return telemetry(t, 0, 100, system=1) + telemetry(t, 0, 200, system=2)


def test_several_vehicles_need_an_explicit_id():
    talk = ScriptedConversation()
    assert talk.run(10, two_vehicles) == []
    assert (talk.flight(), talk.conversation.position_at(9), talk.fault()) == (Flight(), None, "autopilot.ambiguous")
    for survivor in (1, 2):  # whichever is left may be the other drone
        assert talk.run(20, lambda t, system=survivor: telemetry(t, system=system)) == []
        assert talk.fault() == "autopilot.ambiguous"
    talk = ScriptedConversation(system_id=2)
    assert_harmless(talk.run(10, two_vehicles), system=2)
    assert talk.flight().distance_m == pytest.approx(200)


def test_a_passing_vehicle_only_interrupts():
    talk = ScriptedConversation()
    talk.run(5)
    assert talk.run(5, two_vehicles) == []
    assert_harmless(talk.run(10), system=1)
    assert talk.fault() is None


def test_a_changed_vehicle_id_is_followed():
    talk = ScriptedConversation()
    talk.run(5)
    sent = talk.run(10, lambda t: telemetry(t, system=9))
    assert sent
    assert_harmless(sent, system=9)


def test_a_wrong_id_is_reported():
    talk = ScriptedConversation(system_id=3)
    assert talk.run(5) == []
    assert "heard 1" in talk.conversation.fault(talk.flight(), talk.now_s).message


def test_streams_that_arrive_are_left_alone_at_any_rate_and_asked_for_when_they_stop():
    talk = ScriptedConversation()
    sent = talk.run(60, lambda t: telemetry(t) if t % 2 == 0.25 else frame(attitude(t)))
    assert sorted(m.param1 for m in of_type(sent, "COMMAND_LONG")) == sorted(
        [87, 132, 136, 285] * 4
    )  # the optional ones
    asked = of_type(talk.run(5, lambda t: frame(heartbeat()) + frame(gps(3))), "COMMAND_LONG")
    assert {(m.command, m.param1, m.param2) for m in asked} == {(510, 33, 0), (510, 30, 0)}


def test_unanswered_requests_back_off():
    talk = ScriptedConversation()
    asked = of_type(talk.run(300, lambda t: frame(heartbeat())), "COMMAND_LONG")
    assert {m.param1 for m in asked} == {24, 1}
    assert 10 <= sum(m.param1 == 24 for m in asked) <= 14
    assert talk.fault() == "autopilot.streams"


def test_home_is_asked_for_by_a_late_starter_and_after_arming():
    def requests(seconds, **options):
        sent = of_type(talk.run(seconds, lambda t: telemetry(t, **options)), "COMMAND_LONG")
        return [(m.command, m.param1) for m in sent if m.param1 not in (87, 132, 136, 285)]

    talk = ScriptedConversation()
    assert requests(3, armed=False, with_home=False) == [(512, 242)]
    assert requests(3, armed=False) + requests(10, armed=False, with_home=False) == []
    assert requests(1, armed=True, with_home=False) == [(512, 242)]


def test_a_version_1_autopilot_is_answered_in_version_1():
    assert {m.get_msgbuf()[0] for m in ScriptedConversation().run(5, lambda t: telemetry(t, v1=True))} == {0xFE}


def test_named_values_follow_the_status_sparingly():
    def shown(seconds):
        return [(m.name, round(m.value, 1)) for m in of_type(talk.run(seconds), "NAMED_VALUE_FLOAT")]

    talk = ScriptedConversation()
    talk.status = GroundStatus("lte", None, 4.2, 61.0)
    assert shown(3) == [("ROUTE", 2), ("WIFI_MBPS", -1), ("LTE_MBPS", 4.2), ("LTE_LEFT", 61)]
    talk.status.route = "local"
    assert shown(1) == [("ROUTE", 0)]
    talk.status.lte_mbps = float("nan")
    assert shown(1) == [("LTE_MBPS", -1)]
    assert len(shown(50)) == 40


def test_status_texts_are_rare_even_when_warnings_flap():
    def link(t):
        talk.status.warnings = {"steady": "Modem über\n" + "x" * 99} | ({"a": "A", "b": "B"} if t % 4 < 2 else {})
        return frame(heartbeat())

    talk = ScriptedConversation()
    talk.run(290, link)
    texts = [(at_s, m.text) for at_s, m in talk.sent if m.get_type() == "STATUSTEXT"]
    assert [text for _, text in texts] == ["Modem ?ber " + "x" * 39, "A", "B"]
    assert all(b[0] - a[0] >= 10 for a, b in itertools.pairwise(texts))
    assert [m.text for m in of_type(talk.run(100, link), "STATUSTEXT")] == ["A", "B"]
