from math import inf

import pytest

from tests.link_map.flights import Drone, everywhere, patch
from uav_runtime.routing.ahead import STEPS, Ahead
from uav_runtime.routing.link_map import readings
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.routes import LTE
from uav_runtime.routing.senses import Senses


def another_day(drone, **changes):
    link_map = LinkMap()
    link_map.restore(drone.map.saved(drone.now), 0.0)
    return Drone(link_map=link_map, **changes)


def test_a_forecast_adds_up_the_bytes_around_a_dead_stretch():
    ahead = Ahead(100.0, [1.0] * 5 + [0.0] * 10 + [1.0] * 15, [1e6] * STEPS, [1.0] * STEPS)
    assert ahead.next_dead(101) == (110, 130)
    assert ahead.next_dead(131) == (inf, inf)
    assert ahead.carries(105, 135) == pytest.approx(10e6)
    assert ahead.done_at(10e6, 105) == pytest.approx(135)
    assert ahead.done_at(100e6, 130) == pytest.approx(230)


def test_nothing_is_foretold_without_readings_or_without_a_position():
    drone = Drone().out_to(10)
    assert drone.lte.ahead is None and drone.wifi.ahead is None
    assert drone.out_to(300).lte.ahead
    drone.second(None)
    assert drone.lte.ahead is None and drone.wifi.ahead is None


@pytest.mark.parametrize("base", [(47.0, 8.0), (-16.8, 179.9992), (-0.006, -0.001), (82.5, -62.3)])
def test_a_dead_patch_is_foretold_on_the_next_lane_anywhere_on_earth(base):
    drone = Drone(base=base).lanes(2).out_to(500)
    begins, ends = drone.lte.ahead.next_dead(drone.now)
    assert (begins - drone.now, ends - drone.now) == pytest.approx((20, 40), abs=5)
    assert drone.lte.ahead.carries(drone.now, drone.now + 10) == pytest.approx(10e6, rel=0.15)


def test_readings_from_the_ground_say_little_of_the_air_far_above():
    drone = Drone()
    drone.height_m = 0
    drone.lanes(2).height_m = 150
    assert drone.out_to(500).lte_up_at(800) > 0.6


def test_the_range_of_wifi_moves_with_the_base():
    drone = another_day(Drone().lanes(2), base=(48.0, 9.0)).out_to(1200).fly_to(800, 0, target=(0, 0))
    assert drone.wifi.ahead.next_dead(drone.now)[1] - drone.now == pytest.approx(30, abs=5)


def test_wifi_is_not_expected_back_further_out_than_the_drone_has_been():
    drone = Drone().out_to(650)
    assert drone.wifi.ahead.next_dead(drone.now) == (drone.now, inf)


def test_the_shape_of_another_days_map_is_kept_and_its_level_is_todays():
    def slow_far_out(level):
        return lambda north_m, east_m: level / (4 if 700 < north_m < 1000 else 1)

    drone = another_day(Drone(slow_far_out(4e6)).lanes(2), lte=slow_far_out(1e6)).out_to(500)
    assert drone.lte.ahead.bps[2] == pytest.approx(1e6, rel=0.15)
    assert drone.lte.ahead.bps[17] == pytest.approx(0.25e6, rel=0.6)


def test_a_map_that_proves_wrong_is_soon_not_believed():
    def stripes(north_m, east_m):
        return 0 if north_m % 400 > 200 else 1e6

    drone = another_day(Drone(stripes).lanes(2), lte=everywhere)
    assert drone.out_to(100).lte_up_at(300) < 0.5
    assert drone.out_to(500).lte_up_at(700) > 0.75


@pytest.mark.parametrize("cause", ["the edge restarts", "the budget is spent", "the modem is unplugged"])
def test_an_outage_with_another_cause_is_not_a_dead_place(cause):
    drone = Drone(everywhere).out_to(600)
    drone.edge_works = False
    drone.lte.unfit = cause == "the modem is unplugged"
    drone.lte.allowance = 0 if cause == "the budget is spent" else inf
    drone.out_to(900)
    drone.edge_works, drone.lte.unfit, drone.lte.allowance = True, False, inf
    if cause == "the edge restarts":
        drone.lte.edge = RemoteEdge("another", 4)
    assert drone.out_to(1200).map.radios[LTE].readings.table["up"].min() == 1


def test_a_rate_that_other_drones_turns_have_lowered_is_not_read():
    drone = Drone(everywhere)
    drone.lte.others_until = inf
    assert not drone.out_to(300).map.radios[LTE].readings.table["rate_weight"].any()


def test_an_idle_links_rate_is_guessed_from_its_signal_at_the_level_that_was_measured():
    drone = Drone(lambda north_m, east_m: 0.2e6)
    drone.senses = Senses(rsrp_dbm=-90)
    drone.out_to(300).uploading = False
    drone.lte.rate.prior_bps /= 2
    last = drone.out_to(600).map.radios[LTE].readings.table[-1]
    assert 0 < last["rate_weight"] < 1
    assert 2.718 ** last["log_bps"] == pytest.approx(0.1e6, rel=0.05)


def test_a_full_map_forgets_its_oldest_readings(monkeypatch):
    monkeypatch.setattr(readings, "MAX_READINGS", 100)
    drone = Drone(patch).lanes(4).out_to(500)
    assert len(drone.map.radios[LTE].readings) == 100
    assert drone.lte_up_at(800) < 0.3


def test_two_radios_that_fall_silent_together_have_lost_the_edge():
    drone = Drone(everywhere).out_to(100)
    drone.edge_works = False
    drone.out_to(300).edge_works = True
    assert all(radio.readings.table["up"].min() == 1 for radio in drone.out_to(400).map.radios.values())
