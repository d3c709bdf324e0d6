"""Each radio reaches an edge of its own, so what one edge says is not true of the other."""

import pytest

from tests.routing.test_router import SIZE, make_router, submit
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_LTE, ON_WIFI, WIFI
from uav_runtime.routing.task import Withdraw


@pytest.fixture
def router():
    router = make_router(local_s=0.8)
    router.link_down(LTE, 0.0)
    router.link_up(LTE, "another", ["detect"], 0.06, 0.0)
    return router


@pytest.mark.parametrize("sent", [0, SIZE // 2, SIZE])
def test_a_task_that_one_edge_refuses_goes_whole_to_the_other(router, sent):
    task = submit(router)
    router.acked(WIFI, task.id, sent, 0.05)
    router.edge_refused(WIFI, task.id, "busy", 3.0, 0.06)
    assert (task.plan, task.unsent(LTE)) == (ON_LTE, SIZE)
    router.acked(LTE, task.id, SIZE, 0.25)
    assert task.edge_due_at > 0.25
    router.edge_done(LTE, task.id, 0.025, 0.0, 0.3)
    assert (task.status, task.route) == ("ok", LTE)


def test_a_task_that_both_edges_refuse_runs_on_board(router):
    task = submit(router)
    router.edge_refused(WIFI, task.id, "busy", 3.0, 0.01)
    assert task.plan == ON_LTE
    router.edge_refused(LTE, task.id, "busy", 3.0, 0.08)
    assert task.plan == ON_BOARD


@pytest.mark.parametrize("order", [(WIFI, LTE), (LTE, WIFI)])
def test_one_edges_queue_is_not_taken_for_the_others(router, order):
    for route in order:
        router.heard(route, 0.0, 3.0 if route == WIFI else 0.0)
    assert submit(router).choice == ON_LTE


def test_a_slow_edge_does_not_keep_work_from_a_quick_one(router):
    for route, run_s in [(LTE, 0.02), *[(WIFI, 5.0)] * 9]:
        router.edge_done(route, submit(router, pinned=route).id, run_s, 0.0, 0.0)
    assert submit(router).choice == ON_LTE


def test_an_edge_that_restarts_does_not_restart_an_upload_to_the_other(router):
    task = submit(router, pinned=LTE)
    router.acked(LTE, task.id, SIZE, 0.2)
    router.link_down(WIFI, 0.2)
    router.link_up(WIFI, "restarted", ["detect"], 0.01, 0.21)
    router.edge_forgot(WIFI, task.id, 0.22)
    assert task.unsent(LTE) == 0


def test_an_edge_is_told_to_drop_a_whole_task_that_has_moved_to_the_other(router):
    task = submit(router, deadline_s=1.2)
    assert task.plan == ON_WIFI
    router.acked(WIFI, task.id, SIZE, 0.05)
    router.link_down(WIFI, 0.06)
    router.tick(0.06)
    assert task.plan == ON_LTE and Withdraw(WIFI, task, True) in router.commands


def test_one_edges_reply_does_not_erase_the_claims_that_the_other_told_of():
    router = Router(RULES["greedy"], {WIFI: 1.0, LTE: 2.5}, 4.6, Weights(), shared=(WIFI, LTE))
    for route in (WIFI, LTE):
        router.link_up(route, route, ["detect"], 0.01, 0.0)
    router.others_claim(LTE, (0.0, 2.0), 0.0)
    router.others_claim(WIFI, (1.0, 0.0), 0.0)
    assert [link.others_until for link in router.links] == [1.0, 2.0]
