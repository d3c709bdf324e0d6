"""The simulator against cases that can be worked out by hand, and the core against faults in the simulator."""

from dataclasses import replace
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.protocol.pacing import Pacer
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_runtime.routing.senses import Senses
from uav_runtime.system.shipped import shipped_model
from uav_training.policies import POLICIES
from uav_training.sim.conditions import WARM_UP_S, World, draw_flights
from uav_training.sim.fleet import MISSED, Fleet
from uav_training.sim.floor import floor
from uav_training.sim.randomise import random_scenario
from uav_training.sim.scenario import SCENARIOS, Scenario, ScenarioBoard, ScenarioWorkload, load_scenario
from uav_training.sim.traces import Trace

LONE = Scenario(1, ScenarioWorkload(1.0, (5.0, 5.0), deadline_s=4.0, local_s=3.0, edge_s=0.1))
SEARCH = Scenario(1, SCENARIOS["search"].workload)


def steps(*pairs):
    """(until, Mbit/s) pairs."""
    ends_s, rates = np.array(pairs, float).T
    return Trace(ends_s, rates)


def steady(mbps):
    return steps((1e4, mbps))


def fly(scenario, policy, wifi, lte, arrivals_s=None, duration_s=60):
    flights = [
        replace(
            flight,
            links={WIFI: wifi, LTE: lte},
            arrivals_s=arrivals_s[number] if arrivals_s else flight.arrivals_s,
            edge_s=[scenario.workload.edge_s] * len(flight.edge_s),
        )
        for number, flight in enumerate(draw_flights(World(scenario), duration_s, [1]))
    ]
    entrant = POLICIES[policy]
    fleet = Fleet(scenario, flights, entrant.make(shipped_model("actor.onnx"), 0), entrant.mechanisms)
    return fleet, fleet.run()


@pytest.mark.parametrize(("policy", "watts", "rtt_s"), [("wifi", 1.0, 0.01), ("lte", 2.5, 0.06)])
def test_a_lone_upload_takes_its_airtime_a_round_trip_and_the_edges_run(policy, watts, rtt_s):
    _, outcome = fly(LONE, policy, steady(8), steady(8))
    ramp_s = outcome.latency_s - (1.0 + rtt_s + 0.1)  # while the pacer's window opens
    assert (ramp_s > -1e-9).all() and (ramp_s < 2 * rtt_s).all()
    assert outcome.energy_j == pytest.approx(watts * (1.0 + ramp_s + rtt_s))
    assert outcome.cost == pytest.approx(0.5 * outcome.latency_s + 0.5 * outcome.energy_j)


@pytest.mark.parametrize(("mbps", "rtt_ms", "payload_mb"), [(40, 10, 0.3), (8, 60, 0.3), (30, 60, 0.3), (30, 60, 3.5)])
@pytest.mark.parametrize("gap_s", [0.7, 6.0])
def test_uploads_take_as_long_as_the_real_pacer_makes_them(mbps, rtt_ms, payload_mb, gap_s):
    gap_s *= 1 + payload_mb
    scenario = Scenario(1, ScenarioWorkload(payload_mb, (gap_s, gap_s), deadline_s=9.0, local_s=30.0, edge_s=0.001))
    trace = replace(steady(mbps), columns={"rtt_ms": np.array([rtt_ms], float)})
    _, outcome = fly(scenario, "lte", trace, trace, duration_s=4 * gap_s)
    pacer, rtt_s = Pacer(0.1, rtt_ms / 1e3, 0.0), rtt_ms / 1e3
    for index, latency_s in enumerate(outcome.latency_s):
        now = free_at = index * gap_s
        left, acks = round(payload_mb * 1e6), []
        while left or acks:
            while left and (size := min(pacer.room(now), left)):
                free_at, left = max(free_at, now) + size / (mbps * 125e3), left - size
                acks.append(free_at + rtt_s)
                pacer.sent(size, now)
            if left and pacer.resume_at and pacer.resume_at < acks[0]:
                now = pacer.resume_at
            else:
                pacer.acked(now := acks.pop(0))
        assert latency_s == pytest.approx(now - index * gap_s, rel=0.15)


def test_drones_share_airtime_equally_and_queue_at_the_edge():
    pair = Scenario(2, LONE.workload)
    _, staggered = fly(pair, "wifi", steady(8), steady(8), [[3.0], [3.5]])
    assert staggered.latency_s == pytest.approx([1.61, 1.61])
    _, together = fly(pair, "wifi", steady(8), steady(8), [[3.0], [3.0]])
    assert sorted(together.latency_s) == pytest.approx([2.11, 2.21])


@pytest.mark.parametrize(
    ("cell", "slowdown"),
    [({}, 2), ({"cell_capacity": 1}, 4), ({"cell_capacity": 2.5}, 1.6), ({"cell_capacity": inf}, 1)],
)
def test_four_drones_split_the_cells_capacity_and_not_one_drones_rate(cell, slowdown):
    four = Scenario(4, ScenarioWorkload(1.0, (5.0, 5.0), deadline_s=20.0, local_s=90.0, edge_s=0.001), **cell)
    fleet, on_lte = fly(four, "lte", steady(4), steady(4), [[3.0]] * 4)
    assert on_lte.latency_s == pytest.approx([2.0 * slowdown] * 4, abs=0.15)
    task = fleet.drones[0].tasks[0].context
    assert task.yielded_s[LTE] == pytest.approx(2.0 * (slowdown - 1), abs=0.1)
    _, on_wifi = fly(four, "wifi", steady(4), steady(4), [[3.0]] * 4)
    assert on_wifi.latency_s == pytest.approx([8.0] * 4, abs=0.15)


def test_a_scenario_file_takes_an_unshared_cell_and_refuses_less_than_one_drone(tmp_path):
    def load(capacity):
        work = "payload_mb = 3\ngap_s = [3, 5]\ndeadline_s = 9\nlocal_s = 5\nedge_s = 0.2"
        (tmp_path / "team.toml").write_text(f"drones = 4\ncell_capacity = {capacity}\n[workload]\n{work}\n")
        return load_scenario(str(tmp_path / "team.toml"))

    assert load("inf").cell_capacity == inf and load(1).cell_capacity == 1
    for bad in 0.5, "nan", '"two"':
        with pytest.raises(UserError, match="cell_capacity"):
            load(bad)


def test_a_crowd_that_comes_one_by_one_gets_the_whole_link_between_them():
    crowd = Scenario(40, ScenarioWorkload(1.0, (5.0, 5.0), deadline_s=60.0, local_s=90.0, edge_s=0.001))
    arrivals_s = 3.0 + 0.05 * np.arange(40)
    _, outcome = fly(crowd, "wifi", steady(8), steady(8), arrivals_s[:, None].tolist(), duration_s=5)
    done_s = arrivals_s + outcome.latency_s - 3.0
    assert done_s.max() == pytest.approx(40.0, rel=0.03)
    assert done_s.argmin() == 0 and done_s.argmax() > 30


def test_an_upload_follows_the_trace_through_an_outage():
    _, outcome = fly(LONE, "wifi", steps((3.5, 8), (4.5, 0), (1e4, 16)), steady(8), [[3.0]])
    assert outcome.latency_s == pytest.approx([0.5 + 1.0 + 0.25 + 0.11])


def test_a_miss_is_scored_by_the_yardstick():
    _, outcome = fly(LONE, "wifi", steady(1), steady(8), [[3.0]])
    assert (outcome.route[0], outcome.latency_s[0]) == (MISSED, 8.0)
    assert outcome.cost[0] == pytest.approx(0.5 * 8.0 + 0.5 * (4.0 + 3.0 * 4.6), abs=0.03)


def test_two_slow_radios_together_meet_a_deadline_that_nothing_meets_alone():
    scenario = Scenario(1, ScenarioWorkload(1.0, (5.0, 5.0), deadline_s=3.0, local_s=30.0, edge_s=0.1))
    _, outcome = fly(scenario, "greedy", steady(2), steady(2))
    assert (outcome.latency_s > 2.1).all() and (outcome.latency_s < 3.0).all()


@pytest.mark.parametrize("policy", ["greedy", "actor"])
@pytest.mark.parametrize("bad_mbps", [0.0, 0.5])
def test_traffic_leaves_a_bad_link_without_a_miss_and_returns_to_it(policy, bad_mbps):
    fleet, outcome = fly(SEARCH, policy, steps((15, 30), (40, bad_mbps), (1e4, 30)), steady(15))
    at_s = np.array(fleet.drones[0].flight.arrivals_s)
    assert MISSED not in outcome.route
    assert (outcome.route[(at_s > 15) & (at_s < 39)] == LTE).all()
    assert (outcome.route[at_s > 48] == WIFI).all()


def test_with_both_links_dead_the_drone_works_on_board():
    _, outcome = fly(LONE, "actor", steady(0), steady(0))
    assert (outcome.route == LOCAL).all()


def test_at_three_times_what_all_routes_carry_results_stay_fresh_and_every_route_works():
    capacity = 1 / 0.45 + 2 * 6 / 2.4  # tasks a second: on board, and on two radios of 6 Mbit/s
    flood = Scenario(1, ScenarioWorkload(0.3, (1 / (3 * capacity),) * 2, deadline_s=1.0, local_s=0.45, edge_s=0.025))
    _, outcome = fly(flood, "actor", steady(6), steady(6), duration_s=20)
    for half in np.array_split(outcome.route, 2):
        assert np.sum(half != MISSED) > 0.85 * capacity * 10
        assert set(half) == {MISSED, LOCAL, WIFI, LTE}


def test_an_untried_link_that_the_signal_makes_look_poor_is_tried():
    frugal = Scenario(1, SEARCH.workload, ScenarioBoard(local_w=1.15))
    weak = replace(steady(30), columns={"rsrp_dbm": np.array([-115.0])})
    (flight,) = draw_flights(World(frugal, {WIFI: [steady(0)], LTE: [weak]}), 30, [1])
    flight = replace(flight, senses=[Senses(rsrp_dbm=-115.0)] * len(flight.senses))
    outcome = Fleet(frugal, [flight], RULES["greedy"], Mechanisms()).run()
    assert np.mean(outcome.route == LTE) > 0.8


def test_the_floor_is_a_lone_tasks_best_way_and_no_policy_is_below_it():
    fleet, _ = fly(LONE, "wifi", steady(8), steady(2))
    assert floor(LONE, [fleet.drones[0].flight]).cost == pytest.approx([0.5 * 1.11 + 0.5 * 1.01] * 12)
    for name in ("search", "survey"):
        flights = draw_flights(World(SCENARIOS[name]), 40, [2])
        flown = Fleet(SCENARIOS[name], flights, RULES["greedy"], Mechanisms()).run()
        assert 0.4 * flown.cost.mean() < floor(SCENARIOS[name], flights).cost.mean() < flown.cost.mean()


def test_probe_padding_is_paid_for():
    fleet, outcome = fly(SEARCH, "greedy", steady(1), steady(20))
    (drone,) = fleet.drones
    probe_j = drone.router.link(WIFI).probe_j
    assert probe_j > 0
    assert outcome.energy_j.sum() == pytest.approx(sum(t.radio_j + t.local_j for t in drone.tasks) + probe_j)


def test_a_policy_cannot_see_a_change_before_it_happens():
    def observed(later_mbps):
        fleet, _ = fly(SEARCH, "actor", steps((20, 10), (1e4, later_mbps)), steady(10))
        return [task.observation for task in fleet.drones[0].tasks if task.submitted_at < 20.01]

    assert observed(0) == observed(50)


def test_signals_arrive_late():
    ramp = np.arange(1.0, 1001.0)
    (flight,) = draw_flights(World(LONE, {WIFI: [Trace(ramp, ramp, {"rssi_dbm": ramp})]}), 50, [3])
    link = flight.links[WIFI]
    assert flight.senses[10].rssi_dbm == link.rate_mbps[link.steps_at(10.0)] - 1


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["greedy", "local", "wifi", "lte", "wifi-first", "random"]))
def test_any_fleet_answers_every_task_in_time_and_repeats_under_its_seed(seed, name):
    scenario = random_scenario(np.random.default_rng(seed))
    work, entrant = scenario.workload, POLICIES[name]
    fleets = [
        Fleet(scenario, draw_flights(World(scenario), 60 / scenario.tasks_per_s, [seed]), policy, entrant.mechanisms)
        for policy in (entrant.make(None, seed), entrant.make(None, seed))
    ]
    first, second = (fleet.run() for fleet in fleets)
    assert np.array_equal(first.cost, second.cost)
    for task in (task for drone in fleets[0].drones for task in drone.tasks):
        assert task.submitted_at >= WARM_UP_S and task.latency_s <= work.deadline_s + 1e-9
        if task.status == "ok" and task.route != LOCAL:
            assert task.latency_s > 0.8 * work.edge_s and task.radio_j > 0
