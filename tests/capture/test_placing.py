"""Whose clock to believe. The drone flies north at 10 m/s from time 0, and every moment here is in the past."""

import math
import random
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.result import Position
from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.ground.geodesy import METRES_PER_DEG

FLIGHT_S = 1000


class Flight:
    def __init__(self, pi_fast_s=0.0, gps_time=True):
        self.began_at = time.monotonic() - FLIGHT_S
        self.began_gps_s = time.time() - FLIGHT_S - pi_fast_s
        self.began_pi_s = time.time() - FLIGHT_S
        self.placer = Placer()
        self.placer.track_at = lambda at: self.position(at - self.began_at, gps_time)

    def position(self, time_s, gps_time=True):
        if not 0 <= time_s <= FLIGHT_S:
            return None
        gps_time_s = self.began_gps_s + time_s if gps_time else None
        return Position(10 * time_s / METRES_PER_DEG, 7.0, 500 + time_s / 10, time_s / 10, 0.0, gps_time_s)

    def clues(self, taken_s, arrived_s, slow_s=0.0, geotagged=False, **more):
        camera_s = math.floor(self.began_gps_s + taken_s - slow_s) + 0.5
        geotag = Position(self.position(taken_s).lat_deg, 7.0, None, None) if geotagged else None
        return Clues(Tags(geotag, geotagged, camera_s, "Canon"), self.began_at + arrived_s, **more)

    def errors_m(self, times_s, arrival=lambda taken_s: taken_s + 0.5, **options):
        """Each picture is placed as the watched folder does it: once it can be, or after the last has come."""
        waiting, errors = [], []

        def place(taken_s, clues):
            position = self.placer.place(clues).position
            errors.append(position and abs(position.lat_deg * METRES_PER_DEG - 10 * taken_s))

        for index, taken_s in enumerate(times_s):
            waiting.append((taken_s, self.clues(taken_s, arrival(taken_s), **options)))
            self.placer.arrived(waiting[-1][1])
            batch_is_in = index + 1 == len(times_s) or arrival(times_s[index + 1]) > arrival(taken_s) + 0.4
            while batch_is_in and waiting and self.placer.can_place(waiting[0][1]):
                place(*waiting.pop(0))
        for each in waiting:
            place(*each)
        return errors


STILLS = [100 + 2.1 * number for number in range(40)]


@pytest.mark.parametrize("pi_fast_s", [0, 20, -5, -3e7])
def test_a_right_camera_is_believed_whatever_the_pi_thinks(pi_fast_s):
    flight = Flight(pi_fast_s)
    assert max(flight.errors_m(STILLS)) <= 5.1
    assert flight.placer.fault is None


def test_a_camera_that_keeps_the_pis_wrong_time_is_believed():
    flight = Flight(pi_fast_s=600)
    assert max(flight.errors_m(STILLS[:1], slow_s=-600)) <= 5.1
    assert flight.placer.fault is None


@pytest.mark.parametrize("slow_s", [15, 34, 40, -15, -40, -3, 8e8])
@pytest.mark.parametrize("gps_time", [True, False])
def test_a_wrong_camera_clock_is_corrected_and_named(slow_s, gps_time):
    flight = Flight(gps_time=gps_time)
    assert max(flight.errors_m(STILLS, slow_s=slow_s)) <= 10
    assert flight.placer.fault.level == "warn"
    assert (" slow" if slow_s > 0 else " fast") in flight.placer.fault.message


@pytest.mark.parametrize("zone_h", [-8, 1, 5.75])
def test_a_camera_in_another_time_zone_is_placed_exactly_despite_a_slow_cable(zone_h):
    assert max(Flight().errors_m(STILLS, lambda taken_s: taken_s + 3, slow_s=3600 * zone_h)) <= 5.1


def test_a_right_camera_whose_pictures_come_in_batches_is_believed():
    stills = [100 + 2.0 * number for number in range(251)]
    assert max(Flight().errors_m(stills, lambda taken_s: math.ceil(taken_s / 200) * 200 + 1)) <= 5.1


@pytest.mark.parametrize("slow_s", [0, 34])
def test_pictures_that_all_come_long_after_have_no_position_and_a_fault(slow_s):
    flight = Flight()
    assert set(flight.errors_m(STILLS, lambda taken_s: 700 + taken_s / 20, slow_s=slow_s)) == {None}
    assert (flight.placer.fault.code, flight.placer.fault.level) == ("camera.clock", "fail")


def test_the_config_can_vouch_for_the_clock():
    assert max(Flight().errors_m(STILLS, lambda taken_s: taken_s + 25, camera_is_right=True)) <= 5.1


def test_one_late_picture_shows_nothing_of_the_clock():
    assert Flight().errors_m([100], slow_s=34) == [None]


def test_a_clock_that_is_set_back_in_flight_never_gives_a_wrong_place():
    flight = Flight()
    flight.errors_m(STILLS)
    errors = flight.errors_m([190 + 2.1 * number for number in range(100)], slow_s=60)
    assert all(error is None or error <= 10 for error in errors)
    assert errors[-1] is not None


@given(st.floats(-1e5, 1e5), st.floats(0.5, 10), st.floats(-100, 100), st.integers())
def test_any_clock_error_leaves_a_prompt_camera_within_the_stated_limit(slow_s, interval_s, pi_fast_s, seed):
    draw = random.Random(seed)
    stills = [50 + interval_s * number for number in range(30)]
    delays_s = {taken_s: draw.uniform(0.1, 0.6) for taken_s in stills}
    errors = Flight(pi_fast_s).errors_m(stills, lambda taken_s: taken_s + delays_s[taken_s], slow_s=slow_s)
    assert all(error is not None and error <= 50 for error in errors)


@pytest.mark.parametrize(("slow_s", "delay_s"), [(0, 0.5), (34, 0.5), (4 * 3600 + 34, 2), (0, 300)])
def test_a_geotagged_still_gets_its_height_and_time_from_the_track(slow_s, delay_s):
    flight = Flight()
    clues = flight.clues(100, 100 + delay_s, slow_s, geotagged=True)
    flight.placer.arrived(clues)
    time_s, position, _ = flight.placer.place(clues)
    assert position.lat_deg == clues.tags.position.lat_deg
    assert position.height_m == pytest.approx(10, abs=0.1)
    assert (time_s - flight.began_pi_s, position.gps_time_s - flight.began_gps_s) == pytest.approx((100, 100), abs=0.6)


def test_a_geotag_from_another_flight_takes_nothing_from_this_track():
    flight, elsewhere = Flight(), Position(46.51, 7.52, None, None)
    clues = Clues(Tags(elsewhere, True, flight.began_gps_s + 100), flight.began_at + 100)
    assert flight.placer.place(clues).position == elsewhere


def test_an_unreadable_geotag_never_falls_back_to_the_files_time():
    flight = Flight()
    at = flight.began_at + 100
    assert flight.placer.place(Clues(Tags(geotagged=True), at, written_at=at)).position is None
    assert flight.placer.place(Clues(Tags(), at, written_at=at)).position == flight.placer.track_at(at)


def test_a_clients_captured_at_outranks_the_cameras_clock():
    flight = Flight()
    clues = flight.clues(100, 130, slow_s=999, stated_at=flight.began_at + 100)
    assert flight.placer.place(clues).position.height_m == pytest.approx(10)


def test_a_picture_with_a_known_clock_waits_for_a_track_that_is_late():
    flight = Flight()
    taken_s = FLIGHT_S - 1
    clues = flight.clues(taken_s, taken_s + 0.5)
    flight.placer.arrived(clues)
    whole_track = flight.placer.track_at
    flight.placer.track_at = lambda at: whole_track(at) if at < flight.began_at + taken_s - 2 else None
    assert not flight.placer.can_place(clues)
    flight.placer.track_at = whole_track
    assert flight.placer.can_place(clues)
    assert flight.placer.place(clues).position
