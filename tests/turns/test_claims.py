"""The drone's side of turns: by hand, and in the simulator."""

from math import inf

import pytest
from msgspec.structs import replace

from tests.training.test_simulator import LONE, fly, steady
from uav_runtime.routing.claims import GRACE_S
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import WIFI
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.routing.task import Announce

LARGE = 3_500_000


def start(size=LARGE, shared=(WIFI,), rescue=True, rtt_s=0.01):
    router = Router(RULES["greedy"], {WIFI: 1.0}, 4.6, Weights(), Mechanisms(rescue=rescue), shared=shared)
    router.run_times["detect", size_class(size)] = RunTimes(4.6, 6.0)
    router.link_up(WIFI, "edge", ["detect"], rtt_s, 0.0)
    task = router.submit("detect", size, 10.0, 0.0, pinned=WIFI if size > LARGE else None)
    return router, task, [command.claim for command in router.commands if isinstance(command, Announce)]


def tick_until(router, end):
    while router.wake_at <= end:
        router.tick(router.wake_at)


@pytest.mark.parametrize("options", [{"size": 100_000}, {"shared": ()}, {"rescue": False}])
def test_small_tasks_unshared_radios_and_plain_rules_claim_nothing(options):
    assert not start(**options)[2]


def test_a_path_too_long_for_a_verdict_claims_nothing():
    assert start(size=60_000_000, rtt_s=0.9)[2]
    assert not start(size=60_000_000, rtt_s=2.0)[2]


def test_the_claim_counts_a_local_runs_joules_as_seconds():
    (claim,) = start()[2]
    assert claim.local_s == pytest.approx(6.0 + 6.0 * 4.6 - claim.upload_s)


def test_a_held_radio_is_idle_and_a_lost_grant_stalls_nothing():
    router, task, (claim,) = start()
    router.turn(WIFI, claim.number, 1.0, 0.01)
    tick_until(router, 1.0)
    link = router.link(WIFI)
    assert link.held and link.up and task.radio_j < 0.1
    tick_until(router, 1.02 + GRACE_S)
    assert not link.held and task.radio_j < 0.1 and router.commands[-1].claim.number > claim.number


@pytest.mark.parametrize("wait_s", [9.5, None])
def test_a_task_in_too_long_a_line_runs_on_board_in_time(wait_s):
    router, task, (claim,) = start()
    router.turn(WIFI, claim.number, wait_s, 0.01)
    tick_until(router, 3.9)  # the last moment for a local run
    assert router.local.running is task


def volleys(scheduler, wifi_mbps, lte_mbps, **keys):
    """Four drones shoot almost at once, ten times. The mean seconds and joules of a task."""
    work = replace(LONE.workload, payload_mb=2.0, gap_s=(12.0, 12.0), deadline_s=30.0, local_s=28.0)
    four = replace(LONE, drones=4, workload=work, scheduler=scheduler, **keys)
    arrivals_s = [[3.0 + 12 * volley + 0.3 * drone for volley in range(10)] for drone in range(4)]
    outcome = fly(four, "greedy", steady(wifi_mbps), steady(lte_mbps), arrivals_s, 180)[1]
    return outcome.latency_s.mean(), outcome.energy_j.mean()


@pytest.mark.parametrize("scheduler", ["shortest-first", "dpg"])
def test_four_drones_that_shoot_at_once_finish_sooner_and_spend_less_with_turns(scheduler):
    shared, in_turn = (volleys(name, 8, 0) for name in ("none", scheduler))
    assert in_turn[0] < 0.8 * shared[0]
    assert in_turn[1] < 0.5 * shared[1]


def test_drones_on_lte_that_do_not_share_a_cell_wait_for_no_turns():
    assert volleys("shortest-first", 0, 8, cell_capacity=inf) == pytest.approx(volleys("none", 0, 8, cell_capacity=inf))


def test_turns_leave_no_room_unused_in_a_cell_that_carries_two():
    shared, in_turn = (volleys(name, 0, 8, cell_capacity=2.0) for name in ("none", "shortest-first"))
    assert in_turn[0] < shared[0]
    assert in_turn[1] < 0.85 * shared[1]
