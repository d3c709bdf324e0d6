"""When the router has a picture shrunk before it routes it."""

import pytest

from tests.routing.test_router import tick_until
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LOCAL, LTE
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.routing.shrinking import MEASURE_AGAIN_S, SMALLEST_BYTES
from uav_runtime.routing.task import Answer, RunLocally, Shrink, StopLocally, Upload

SIZE, SMALL = 3_000_000, 200_000


@pytest.fixture
def router():
    router = Router(RULES["greedy"], {LTE: 2.5}, 4.6, Weights(), shrinkable={"detect"})
    for size in (SIZE, SMALL):
        router.run_times["detect", size_class(size)] = RunTimes(4.6, 6.0)
    router.link_up(LTE, "edge", ["detect", "other"], 0.06, 0.0)
    return router


def submit(router, now=0.0, workload="detect", size=SIZE, pinned=None):
    router.commands.clear()
    return router.submit(workload, size, 10.0, now, pinned)


def finish_shrinking(router, size, run_s, failed=False):
    """Of a task that was submitted at 0 s. Says whether the driver is to use the new payload."""
    router.commands.clear()
    replaced = router.shrunk(size, run_s, 4.6 * run_s, run_s, failed)
    router.worker_ready(run_s)
    tick_until(router, run_s)
    return replaced


def shrinks_again(router, now):
    router.abandon_all("done", now)
    task = submit(router, now)
    return router.commands == [Shrink(task)]


def test_a_shrunk_picture_is_routed_by_its_new_size_and_keeps_its_deadline(router):
    task = submit(router)
    assert router.commands == [Shrink(task)]
    assert finish_shrinking(router, SMALL, 0.25)
    assert router.commands == [Upload(LTE, task)]
    assert (task.size, task.due_at, task.deadline_s) == (SMALL, 10.0, 9.75)
    assert (task.shrink_s, task.shrink_j) == (0.25, 4.6 * 0.25)
    assert task.times is router.run_times["detect", size_class(SMALL)]


@pytest.mark.parametrize("size", [None, 0, SIZE + 1])
def test_a_picture_that_came_out_no_smaller_is_sent_as_it_is(router, size):
    task = submit(router)
    assert not finish_shrinking(router, size, 0.25)
    assert task.size == SIZE and Upload(LTE, task) in router.commands


@pytest.mark.parametrize("change", [{"workload": "other"}, {"size": SMALLEST_BYTES - 1}, {"pinned": LOCAL}])
def test_a_picture_with_nothing_to_gain_is_routed_at_once(router, change):
    task = submit(router, **change)
    assert task.plan and Shrink(task) not in router.commands


def test_nothing_is_shrunk_while_no_link_is_up(router):
    router.link_down(LTE, 0.0)
    task = submit(router)
    assert router.commands == [RunLocally(task)]


def test_a_picture_does_not_wait_for_a_worker_that_is_shrinking_another(router):
    submit(router)
    task = submit(router, 0.1)
    assert router.commands == [Upload(LTE, task)]


def test_a_local_run_waits_until_the_worker_has_finished_shrinking(router):
    submit(router)
    task = submit(router, 0.1, pinned=LOCAL)
    assert not router.commands
    finish_shrinking(router, SMALL, 0.25)
    assert RunLocally(task) in router.commands


def test_shrinking_goes_on_while_it_costs_less_than_the_bytes_that_it_saves(router):
    submit(router)
    finish_shrinking(router, SMALL, 0.25)
    assert shrinks_again(router, 0.3)


def test_shrinking_that_did_not_pay_is_left_out_until_it_is_measured_again(router):
    submit(router)
    finish_shrinking(router, SMALL, 2.0)
    assert not shrinks_again(router, 2.0)
    router.abandon_all("done", 2.0)
    router.heard(LTE, MEASURE_AGAIN_S)
    assert shrinks_again(router, MEASURE_AGAIN_S + 0.01)


def test_a_bad_picture_does_not_keep_the_next_from_being_shrunk(router):
    submit(router)
    finish_shrinking(router, None, 0.25, failed=True)
    assert shrinks_again(router, 0.3)


def test_shrinking_is_stopped_at_half_the_deadline_and_its_late_payload_is_not_used(router):
    task = submit(router)
    router.commands.clear()
    assert router.wake_at <= 5.0
    router.heard(LTE, 5.0)
    router.tick(5.0)
    assert router.commands[:2] == [StopLocally(), Upload(LTE, task)]
    assert not router.shrunk(SMALL, 5.1, 20.0, 5.1)
    assert (task.size, task.deadline_s) == (SIZE, 5.0)


def test_a_picture_that_is_abandoned_while_it_is_shrunk_gets_one_answer(router):
    task = submit(router)
    router.abandon_all("shutting down", 0.1)
    assert StopLocally() in router.commands and router.commands.count(Answer(task)) == 1
    finish_shrinking(router, None, 0.2)
    assert (task.status, router.commands.count(Answer(task))) == ("dropped", 0)
