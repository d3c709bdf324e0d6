"""What is known of the vehicle, and when it is not."""

import math
import random

import pytest
from pymavlink.dialects.v20 import common as mav
from pytest import approx

from tests.autopilot.bench import (
    LAT,
    LON,
    ScriptedConversation,
    battery,
    frame,
    gps,
    heartbeat,
    home,
    position,
    silence,
    telemetry,
)
from uav_runtime.common.result import Position
from uav_runtime.drone.sensors.autopilot.readings import Flight
from uav_runtime.drone.sensors.autopilot.track import Track
from uav_runtime.ground.geodesy import METRES_PER_DEG, Base, ground_distance_m


def cruise(t, **options):
    return telemetry(t, north_m=10 * t, up_m=50, north_mps=10, **options)


def north_m(talk, at_s):
    found = talk.conversation.position_at(at_s)
    return found and (found.lat_deg - LAT) * METRES_PER_DEG


def test_distance_is_three_dimensional_from_base_or_home():
    talk = ScriptedConversation()
    talk.run(2, lambda t: telemetry(t, north_mps=12))
    assert talk.flight() == Flight(approx(500, abs=0.1), 400, 12, 80, 16, "home")
    below = LAT + 300 / METRES_PER_DEG
    assert talk.flight(Base(below, LON)).distance_m == approx(400)
    assert talk.flight(Base(below, LON, 800)).distance_m == approx(100)


def test_without_home_the_takeoff_place_serves_but_never_a_place_in_the_air():
    talk = ScriptedConversation()
    talk.run(3, lambda t: telemetry(t, with_home=False))
    assert (talk.flight().distance_m, talk.fault()) == (None, "autopilot.home")
    talk.run(1, lambda t: telemetry(t, -50, 0, armed=False, with_home=False))
    talk.run(1, lambda t: telemetry(t, 0, 0, armed=False, with_home=False))  # carried to the pad
    talk.run(1, lambda t: telemetry(t, with_home=False))
    assert (talk.flight().distance_m, talk.flight().origin) == (approx(500, abs=0.1), "takeoff")
    talk.run(0.25, lambda t: frame(home(300)))
    assert (talk.flight().distance_m, talk.flight().origin) == (approx(400), "home")


def test_dead_reckoning_is_not_a_position():
    talk = ScriptedConversation()
    talk.run(10, cruise)
    talk.run(1, lambda t: cruise(t, fix=1))
    assert talk.flight() == Flight(height_m=50, battery_pct=80, battery_v=16)
    assert (north_m(talk, 11), talk.fault()) == (None, "autopilot.gps")
    talk.run(2, cruise)
    assert [north_m(talk, at_s) for at_s in (9, 10.6, 12)] == [approx(90, abs=0.1), None, approx(120, abs=0.1)]


def test_a_second_receiver_keeps_the_fix():
    second = frame(mav.MAVLink_gps2_raw_message(0, 3, *[0] * 10))
    talk = ScriptedConversation()
    talk.run(3, lambda t: second + telemetry(t, fix=1))
    assert talk.flight().distance_m == approx(500, abs=0.1)


def test_latitude_and_longitude_zero_is_no_place():
    talk = ScriptedConversation()
    nowhere = frame(mav.MAVLink_global_position_int_message(*[0] * 9))
    talk.run(3, lambda t: frame(heartbeat()) + frame(gps(3)) + frame(home()) + nowhere)
    assert (talk.flight().distance_m, talk.conversation.position_at(3)) == (None, None)


@pytest.mark.parametrize(
    ("sent", "read"), [((65535, -1), (None, None)), ((0, 100), (None, None)), ((12600, -1), (12.6, None))]
)
def test_unknown_battery_values(sent, read):
    talk = ScriptedConversation()
    talk.run(2, lambda t: frame(heartbeat()) + frame(battery(*sent)))
    assert (talk.flight().battery_v, talk.flight().battery_pct) == read


def test_a_lost_link_goes_stale_but_keeps_the_past():
    talk = ScriptedConversation()
    talk.run(10, cruise)
    talk.run(11, silence)
    assert (talk.flight(), talk.fault()) == (Flight(), "autopilot.silent")
    talk.run(2, cruise)
    found = [north_m(talk, at_s) for at_s in (-1, 5, 15, 22, 99, math.nan)]
    assert found == [None, approx(50, abs=0.1), None, approx(220, abs=0.1), None, None]


def test_a_wrong_baud_rate_is_named():
    talk, noise = ScriptedConversation(), random.Random(1)
    talk.run(5, lambda t: noise.randbytes(500))
    assert talk.fault() == "autopilot.garbled"


def test_pictures_are_placed_by_the_autopilots_clock_whatever_the_jitter():
    talk, jitter = ScriptedConversation(), random.Random(1)
    for step in range(200):
        talk.step(cruise(step / 4), step / 4 + jitter.uniform(0, 0.125))
    assert max(abs(north_m(talk, at_s / 10) - at_s) for at_s in range(100, 501)) < 0.5  # the last few are "now"
    found = talk.conversation.position_at(30.1)
    assert (found.alt_msl_m, found.height_m, found.heading_deg) == (550, 50, 90)
    assert found.gps_time_s == approx(1_800_000_030.1, abs=0.05)


@pytest.mark.parametrize("rate_hz", [1, 4])
def test_a_port_that_is_closed_for_two_seconds_leaves_no_hole(rate_hz):
    talk = ScriptedConversation()
    for step in range(20 * rate_hz):
        if not 10 <= step / rate_hz <= 12:
            talk.step(cruise(step / rate_hz), step / rate_hz)
    assert [north_m(talk, at_s / 2) for at_s in range(18, 28)] == approx(list(range(90, 140, 5)), abs=0.5)


def test_positions_that_waited_in_the_kernel_keep_their_times():
    talk = ScriptedConversation()
    talk.run(10, cruise)
    talk.step(b"".join(cruise(10 + step / 4) for step in range(1, 13)), 13)
    talk.run(2, cruise)
    assert [north_m(talk, at_s) for at_s in (11, 12, 12.7, 14)] == approx([110, 120, 127, 140], abs=0.5)


def test_a_simulator_that_runs_slowly_is_followed():
    talk = ScriptedConversation()
    talk.run(30, lambda t: cruise(t / 2))
    assert north_m(talk, 20) == approx(100, abs=5)


def test_a_late_duplicate_does_not_move_the_vehicle_back():
    talk = ScriptedConversation()
    talk.run(10, cruise)
    talk.step(frame(position(9, 90)), 10.1)
    assert (north_m(talk, 10.1), talk.flight().origin) == (approx(101, abs=0.1), "home")


def test_a_reboot_forgets_home_and_the_clock():
    talk = ScriptedConversation()
    talk.run(100)
    talk.run(3, lambda t: frame(heartbeat()) + frame(gps(3)) + frame(position(t - 100, 700, heading=65535)))
    found = talk.conversation.position_at(103)
    assert (found.gps_time_s, found.heading_deg, talk.fault()) == (None, None, "autopilot.home")
    assert north_m(talk, 50) == approx(300, abs=0.1)


def test_angles_are_interpolated_the_short_way():
    track = Track()
    track.add(0, Position(0, 179.9999, 0, 0, 350), (0, 0, 0))
    track.add(1, Position(0, -179.9997, 0, 0, 30), (0, 0, 0))
    assert track.position_at(0.5) == Position(0, approx(-179.9999), 0, 0, approx(10))
    assert ground_distance_m(0, 179.9999, 0, -179.9999) == approx(22.26, abs=0.01)


@pytest.mark.parametrize("rate_hz", [9, 50])
def test_the_track_is_bounded_and_holds_ten_minutes(rate_hz):
    track = Track()
    for step in range(2000 * rate_hz):
        track.add(step / rate_hz, Position(0, 0, step / rate_hz, 0), (0, 0, -1))
    assert track.position_at(1400).alt_msl_m == approx(1400)
    assert track.position_at(10) is None
