"""From MAVLink frames to a view. The drone flies north at 10 m/s and 60 m, from time 0."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega
from pymavlink.dialects.v20 import common as mav
from pymavlink.quaternion import QuaternionBase
from pytest import approx

from tests.autopilot import bench
from tests.autopilot.bench import LAT, ScriptedConversation, frame
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.sensors.autopilot.wire import HEARD, Reader
from uav_runtime.ground.geodesy import METRES_PER_DEG
from uav_runtime.ground.projection import Cameras
from uav_runtime.ground.view import PoseErrors

DOWN = CameraConfig(hfov_deg=67.4)
BOOT_UNIX_S = 1_800_000_000
LOCKED, FROM_VEHICLE, FROM_NORTH = 16, 32, 64


class Flight:
    def __init__(self, camera=DOWN, attitude=lambda t: (0, 0, 0), more=lambda t: b"", seconds=10):
        self.talk, self.placer = ScriptedConversation(system_id=1), Placer()
        self.placer.follow(camera, self.talk.conversation)
        self.attitude, self.more = attitude, more
        self.talk.run(seconds, self.link)

    def link(self, t):
        angles = self.attitude(t)
        messages = [bench.heartbeat(), bench.gps(3), bench.clock(t), bench.home(), bench.position(t, 10 * t, 60, 10)]
        return b"".join(map(frame, messages + ([bench.attitude(t, *angles)] if angles else []))) + self.more(t)

    def view(self, at):
        return self.placer.place(Clues(Tags(), at, stated_at=at)).view

    def looks_at(self, at, pixel=(200, 150)):
        """East and north of the drone."""
        return tuple(Cameras([self.view(at)], [(400, 300)]).sightings([pixel])[0][0].round(1))

    def file(self, written_at, camera_s=None, **more):
        """The time at which the drone was where this picture is put, and the error of that place."""
        self.talk.run(max(0, written_at + 0.5 - self.talk.now_s), self.link)
        clues = Clues(Tags(camera_s=camera_s), written_at, written_at=written_at, is_file=True, **more)
        self.placer.arrived(clues)
        _, position, view = self.placer.place(clues)
        return round((position.lat_deg - LAT) * METRES_PER_DEG / 10, 2), view.errors.position_m


def gimbal(t, yaw, pitch, roll=0, flags=FROM_VEHICLE, component=1, failure=0, device=0):
    q = list(QuaternionBase([math.radians(each) for each in (roll, pitch, yaw)]).q)
    message = mav.MAVLink_gimbal_device_attitude_status_message(0, 0, round(t * 1e3), flags, q, 0, 0, 0, failure)
    message.gimbal_device_id = device
    return frame(message, component=component)


def ranged(t, metres, orientation=25, quality=0):
    fields = round(t * 1e3), 20, 10_000, round(metres * 100), 0, 0, orientation, 0
    return frame(mav.MAVLink_distance_sensor_message(*fields, signal_quality=quality))


def terrain(north_m, ground_m, spacing=100):
    return frame(mav.MAVLink_terrain_report_message(*bench.place(north_m), spacing, ground_m, 0, 0, 0))


def feedback(t, number, pin=False, pitch=0, v1=False):
    time_usec = round(t * 1e6) if pin else round((BOOT_UNIX_S + t) * 1e6)
    fields = time_usec, 0, 0, number, *bench.place(10 * t), 560, 60, 0, pitch, 0, 0, 0, number * pin
    return bytes(ardupilotmega.MAVLink_camera_feedback_message(*fields).pack(ardupilotmega.MAVLink(None, 1, 1), v1))


def triggered(times, lost=(), **options):
    def more(t):
        due = [(at, number) for number, at in enumerate(times, 1) if t - 0.25 < at <= t and at not in lost]
        return b"".join(feedback(*each, **options) for each in due)

    return Flight(more=more, seconds=3)


def test_a_fixed_camera_leans_with_the_vehicle_and_a_stabilised_one_does_not():
    assert Flight(attitude=lambda t: (90, -10, 0)).looks_at(5) == (-10.6, 0)  # Nose down, the belly faces back.
    assert Flight(attitude=lambda t: (0, 0, 10)).looks_at(5) == (-10.6, 0)
    level = CameraConfig(hfov_deg=60, pitch_deg=-45, yaw_deg=90, stabilised=True)
    assert Flight(level, lambda t: (90, -10, 20)).looks_at(5) == (0, -60)


def test_a_turn_is_followed_through_north_and_up_to_now():
    flight = Flight(attitude=lambda t: (math.remainder(36 * t, 360), 0, 0))
    assert [flight.view(at).yaw_deg for at in (5.1, 9.9, 10.2)] == approx([183.6, 356.4, 7.2], abs=0.01)


def test_a_well_timed_picture_has_the_usual_errors_and_a_badly_timed_one_has_more():
    assert Flight().view(5).errors == PoseErrors(height_m=4.7)
    errors = Flight(attitude=lambda t: (20 * t, 0, 0)).placer.place(Clues(Tags(), 5, written_at=5)).view.errors
    assert (errors.position_m, errors.tilt_deg, errors.yaw_deg) == (4.3, 3, 10.4)


def test_lanes_55_m_apart_leave_no_gap_1200_m_from_home():
    corners = Cameras([Flight(seconds=121).view(120)], [(4000, 3000)]).footprints()[0]
    assert 27.5 < min(abs(corners[:, 0])) < 30


def test_without_attitude_the_lean_is_unknown_and_without_a_mounting_everything_is():
    view = Flight(attitude=lambda t: None).view(5)
    assert (view.yaw_deg, view.errors.tilt_deg) == (approx(90), 10)
    assert Flight(CameraConfig(stabilised=True), lambda t: None).view(5).errors.tilt_deg == 3
    assert (Flight(None).view(5).lacks, Flight(None).view(5).above_ground_m) == ("mounting", 60)


GIMBALS = {
    "from the nose": lambda t: gimbal(t, 90, -45),
    "ArduPilot's lock, still from the nose": lambda t: gimbal(t, 90, -45, flags=LOCKED | FROM_VEHICLE),
    "from north": lambda t: gimbal(t, 180, -45, flags=FROM_NORTH),
    "an old lock, from north": lambda t: gimbal(t, 180, -45, flags=LOCKED, component=154),
    "the gimbal's own, by its own clock": lambda t: gimbal(t + 999, 90, -45, flags=0, component=154),
    "the autopilot's before the gimbal's": lambda t: gimbal(t, 90, -45) + gimbal(t, 0, 0, component=154),
    "the first of two": lambda t: gimbal(t, 0, 0, device=2) + gimbal(t, 90, -45, device=1),
    "MOUNT_ORIENTATION": lambda t: frame(mav.MAVLink_mount_orientation_message(0, 0, -45, 90), component=154),
}


@pytest.mark.parametrize("name", GIMBALS)
def test_a_gimbals_report_outranks_the_config(name):
    flight = Flight(attitude=lambda t: (90, -10 * math.sin(t), 5), more=GIMBALS[name])
    assert flight.looks_at(5) == (0, -60)
    assert flight.talk.flight().gimbal_pitch_deg == -45


def test_a_servo_mounts_angles_are_found_to_be_from_the_airframe():
    flight = Flight(attitude=lambda t: (0, -10 * math.sin(t), 0), more=lambda t: gimbal(t, 0, -45 + 10 * math.sin(t)))
    assert flight.looks_at(8) == (0, 60)


@pytest.mark.parametrize("after", [lambda t: b"", lambda t: gimbal(t, 0, -45, failure=8)], ids=["silent", "failed"])
def test_a_lost_gimbal_may_point_anywhere(after):
    flight = Flight(more=lambda t: gimbal(t, 0, -45) if t < 4 else after(t))
    assert (flight.view(3).lacks, flight.view(9).lacks) == (None, "mounting")


HEIGHTS = {
    "a rangefinder, leaning": (lambda t: ranged(t, 40 / math.cos(math.radians(20))) + terrain(10 * t, 510), 40, 2),
    "the terrain": (lambda t: terrain(10 * t, 510), 50, 3),
    "beyond its range": (lambda t: ranged(t, 100) + terrain(10 * t, 510), 50, 3),
    "the landing gear": (lambda t: ranged(t, 0.4), 60, 4.7),
    "no signal": (lambda t: ranged(t, 40, quality=1), 60, 4.7),
    "looking ahead": (lambda t: ranged(t, 40, orientation=0), 60, 4.7),
    "stale": (lambda t: (ranged(t, 40) + terrain(10 * t, 510)) * (t < 4), 60, 4.7),
    "a stray reading": (lambda t: ranged(t, 40) * (t == 8), 60, 4.7),
    "no map": (lambda t: terrain(10 * t, 0, spacing=0), 60, 4.7),
    "a question about another place": (lambda t: terrain(900, 510), 60, 4.7),
}


@pytest.mark.parametrize("name", HEIGHTS)
def test_the_height_above_the_ground(name):
    more, *expected = HEIGHTS[name]
    view = Flight(attitude=lambda t: (0, -20, 0), more=more).view(8)
    assert [view.above_ground_m, view.errors.height_m] == approx(expected, abs=0.01)


def test_a_terrain_map_is_levelled_at_take_off():
    def link(t):
        north_m, up_m = (0, 0) if t < 3 else (300, 60)
        return bench.telemetry(t, north_m, up_m) + terrain(north_m, 512 + north_m / 30)

    flight = Flight(seconds=0)
    flight.talk.run(10, link)
    assert flight.view(9).above_ground_m == approx(50)


@pytest.mark.parametrize("options", [{}, {"pin": True}, {"v1": True}])
def test_a_triggered_picture_has_the_pose_of_its_shot(options):
    flight = triggered([5.1, 7.1, 9.1], pitch=-10, **options)
    assert [flight.file(at) for at in (6.6, 8.7)] == [(at, 2 if "pin" in options else 2.3) for at in (5.1, 7.1)]
    flight.talk.run(2, flight.link)
    assert flight.placer.place(Clues(Tags(), 10.5, written_at=10.5)).view.pitch_deg == approx(-90)  # a video frame
    assert flight.placer.place(Clues(Tags(), 10.6, written_at=10.6, is_file=True)).view.pitch_deg == approx(-80)


def test_pictures_that_come_after_the_next_shot_are_not_matched_and_say_so():
    flight = triggered([5, 7, 9, 11])
    assert all(
        at == written_at and error_m > 10
        for written_at in (7.5, 9.5, 11.5)
        for at, error_m in [flight.file(written_at)]
    )


def test_matching_resumes_after_a_shot_that_the_camera_missed():
    flight = triggered([5, 7, 9, 11, 13])
    assert [flight.file(at + 0.8)[0] for at in (5, 9, 11, 13)] == [5, 9.8, 11, 13]


def test_a_cameras_clock_finds_the_shots_of_a_late_batch():
    flight = triggered([5.2, 7.2, 9.2, 11.2])
    arrivals = {5.5: 6, 9.5: 14, 7.5: 14.1, 11.5: 14.2}
    assert [flight.file(at, BOOT_UNIX_S + camera_s)[0] for camera_s, at in arrivals.items()] == [5.2, 9.2, 7.2, 11.2]


def test_a_trusted_clock_finds_the_shots_of_pictures_that_always_come_late():
    flight = triggered([5.2, 7.2, 9.2])
    assert [flight.file(at + 6, BOOT_UNIX_S + at, camera_is_right=True)[0] for at in (5.5, 7.5)] == [5.2, 7.2]


@given(
    st.floats(0.3, 3.9), st.sampled_from([1, 2, 3, 5]), st.integers(0, 6), st.sampled_from(["missed", "lost", "late"])
)
def test_one_mishap_never_gives_a_picture_another_shot(delay_s, every_s, unlucky, mishap):
    times = [5 + every_s * number for number in range(8)]
    flight, written_at = triggered(times, lost=[times[unlucky]] * (mishap == "lost")), 0
    for number, at in enumerate(times):
        if (number, mishap) != (unlucky, "missed"):
            written_at = max(written_at + 0.1, at + delay_s + every_s * ((number, mishap) == (unlucky, "late")))
            placed_at, error_m = flight.file(written_at)
            assert placed_at == at or error_m > 4


def test_damaged_feedback_is_dropped():
    good = feedback(5, 1)
    assert [each.img_idx for each in Reader(HEARD).feed(good[:20] + b"\x55" + good[21:] + good, 0)] == [1]
