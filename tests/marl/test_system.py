import numpy as np
import pytest

from uav_runtime.routing.policy import InOrder
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_runtime.routing.senses import MBPS
from uav_training.papers import paper_channel
from uav_training.papers.marl.experiment import READINGS, FixedRoute
from uav_training.papers.marl.system import PaperEpisode, Setting
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import FIXED


def always(route, setting, seed, interference=True):
    return PaperEpisode(setting, FixedRoute(route, setting.scenario), 15, [seed], interference).run()


def test_rates_follow_equations_10_and_11():
    alone = 5 * np.log2(1 + np.array([1000.0, 15.0])) * MBPS
    assert paper_channel.interfere(WIFI, [alone[0]]) == pytest.approx([alone[0]])
    together = 5 * np.log2(1 + np.array([1000 / 16, 15 / 1001])) * MBPS
    assert paper_channel.interfere(WIFI, list(alone)) == pytest.approx(together)
    assert paper_channel.rate_mbps(LTE, 3.0) == 8


def test_a_local_run_follows_equations_12_to_15():
    results = always(LOCAL, Setting(gigacycles=10), 0)
    assert results.time_s == pytest.approx(10 / 2.3)
    assert results.energy_j == pytest.approx(1e-11 * 10e9 * 2.3**2, rel=0.01)
    assert results.cost == pytest.approx((results.time_s + results.energy_j) / 2)


def test_a_crowd_jams_itself_and_every_task_is_still_answered():
    lone, crowd = (always(WIFI, Setting(drones), 0) for drones in (1, 30))
    assert lone.time_s.max() < 10 and (crowd.time_s == 120).mean() > 0.5
    assert np.isfinite(crowd).all()


def test_with_their_own_links_a_crowd_gains_by_offloading_and_equation_27_can_tell():
    reading = READINGS["own-links"]
    local, wifi = (always(route, Setting(30), 0, reading.interference).cost.mean() for route in (LOCAL, WIFI))
    assert 1 - wifi / local == pytest.approx(0.21, abs=0.02)
    assert all(each.tolerance < 1 - wifi / local for each in (reading.published, *reading.candidates["paper-marl"]))


@pytest.mark.parametrize(("route", "drones"), [(LOCAL, 2), (WIFI, 1), (WIFI, 3), (LTE, 3)])
def test_it_agrees_with_the_fleet_simulator_on_the_same_channel(route, drones):
    setting, simulated = Setting(drones), []
    for seed in range(20):
        flights = draw_flights(World(setting.scenario, channel=paper_channel.fly), 300, [seed])
        fleet = Fleet(setting.scenario, flights, InOrder("fixed", route), FIXED)
        fleet.air.share = paper_channel.interfere
        simulated.append(fleet.run().cost.mean())
    modelled = [always(route, setting, seed).cost.mean() for seed in range(20)]
    assert np.median(modelled) == pytest.approx(np.median(simulated), rel=0.12)  # their draws differ
