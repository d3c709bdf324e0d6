"""The truth that the bench's camera is given, and the telemetry that its daemon is."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from uav_runtime.drone.sensors.autopilot.wire import Reader, pack
from uav_sitl.flights.telemetry import PassedOn, Restamper
from uav_sitl.flights.truth import PLAIN_GPS, TrueTrack
from uav_sitl.scenery.camera import Pose
from uav_sitl.scenery.chart import Chart, Place

CODEC = mavlink.MAVLink(None, 7, 1)


def position(lat_deg, lon_deg, heading_deg=0):
    return CODEC.global_position_int_encode(
        90_000, round(lat_deg * 1e7), round(lon_deg * 1e7), 560_000, 60_000, 0, 0, 0, heading_deg * 100
    )


def test_the_simulators_state_outranks_the_autopilots_estimate():
    track = TrueTrack()
    track.hear(position(10, 20), 0.0)
    for clock_s, yaw_deg in ((1.0, 170), (2.0, -160)):
        angles = map(math.radians, (5, -10, yaw_deg))
        place = 110_000_000, 210_000_000
        track.hear(CODEC.sim_state_encode(1, 0, 0, 0, *angles, *[0] * 8, 562, *[0] * 5, *place), clock_s)
        track.hear(position(10, 20), clock_s)
        track.hear(CODEC.attitude_encode(0, 0, 0, 0, 0, 0, 0), clock_s)
    _, pose = track.latest(1.5)
    assert pose.place == (11, 21) and pose[1:] == pytest.approx((62, 185, -10, 5))


def test_a_picture_is_never_newer_than_the_last_pose():
    track = TrueTrack()
    assert track.latest(0.0) is None
    track.hear(position(10, 179.9, heading_deg=350), 1.0)
    track.hear(position(10, -179.7, heading_deg=30), 2.0)
    assert track.latest(0.5) is None and track.latest(9.0)[0] == 2.0
    _, pose = track.latest(1.5)
    assert (*pose.place, pose.yaw_deg % 360, pose.pitch_deg) == pytest.approx((10, -179.9, 10, 0))


def test_half_of_a_pose_errors_variance_lasts_the_flight():
    pose = Pose(Place(45, 7), 60)
    poses = [PLAIN_GPS.added_to(pose, (flight,), picture) for flight in range(1000) for picture in (0, 1)]
    errors = np.array([(*Chart(pose.place).point(each.place), each.height_m - 60, *each[2:]) for each in poses])
    assert errors.std(axis=0) == pytest.approx([2, 2, 2, 3, 3, 3], rel=0.07)
    assert (errors[::2] * errors[1::2]).mean(axis=0) == pytest.approx([2, 2, 2, 4.5, 4.5, 4.5], rel=0.2)


@pytest.mark.parametrize("v1", [False, True])
def test_the_daemon_is_given_the_benchs_clock_and_nothing_of_the_vehicles_own_camera(v1):
    sent = [
        position(10, 20),
        CODEC.system_time_encode(1_800_000_090_000_000, 90_000),
        CODEC.camera_feedback_encode(*[1] * 13),
        CODEC.terrain_report_encode(0, 0, 100, 500, 20, 0, 0),
        wind := CODEC.wind_encode(0, 5, 0),  # of a dialect that the bench does not read
    ]
    heard = Reader(PassedOn()).feed(b"".join(pack(each, CODEC, v1) for each in sent), 0.0)
    restamper = Restamper()
    frames = [restamper.frame(each, 9.0) for each in heard]
    place, clock, _ = mavlink.MAVLink(None).parse_buffer(b"".join(frames))
    assert (place.time_boot_ms, place.lat, place.get_srcSystem(), place.get_seq()) == (9000, 10e7, 7, sent[0].get_seq())
    assert (clock.time_boot_ms, clock.time_unix_usec) == (9000, 1_800_000_009_000_000)
    assert frames[2] == wind.get_msgbuf() and {frame[0] for frame in frames} == {0xFE if v1 else 0xFD}
