"""One situation at a time, with the events fed by hand."""

import pytest

from uav_runtime.routing.cost import Weights
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.router import MAX_TASKS, Router
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ON_LTE, ON_RADIOS, ON_WIFI, WIFI
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.routing.task import Probe, Redial, RunLocally, StopLocally, Upload, Withdraw

SIZE = 300_000


def make_router(routes=(WIFI, LTE), local_s=0.45):
    router = Router(RULES["greedy"], {route: {WIFI: 1.0, LTE: 2.5}[route] for route in routes}, 4.6, Weights())
    router.run_times["detect", size_class(SIZE)] = RunTimes(4.6, local_s)
    for route in routes:
        router.link_up(route, "edge", ["detect"], 0.01 if route == WIFI else 0.06, 0.0)
    return router


def submit(router, now=0.0, deadline_s=1.0, pinned=None):
    return router.submit("detect", SIZE, deadline_s, now, pinned)


def tick_until(router, end):
    while router.wake_at <= end:
        router.tick(router.wake_at)


def test_an_upload_is_billed_for_its_time_on_the_air():
    router = make_router()
    task = submit(router)
    assert router.commands == [Upload(WIFI, task)]
    router.acked(WIFI, task.id, SIZE, 0.1)
    router.edge_done(WIFI, task.id, 0.025, 0.0, 0.13)
    assert (task.status, task.route, task.latency_s) == ("ok", WIFI, 0.13)
    assert task.cost == pytest.approx(0.5 * 0.13 + 0.5 * 0.1)


def test_with_no_edge_the_drone_works_on_board():
    router = make_router(routes=())
    task = submit(router)
    assert router.commands == [RunLocally(task)]
    router.local_done(0.45, 2.0, 0.45)
    assert (task.status, task.route, task.cost) == ("ok", LOCAL, pytest.approx(0.5 * 0.45 + 0.5 * 2.0))


def test_a_rescue_overtakes_a_backlog_of_patient_tasks():
    router = make_router()
    for _ in range(3):
        submit(router, deadline_s=60.0, pinned=LTE)
    task = submit(router)
    tick_until(router, 0.1)
    assert task.choice == ON_WIFI and router.link(LTE).queue[0] is task


def test_the_other_radio_finishes_a_stalled_upload_from_where_it_stopped():
    router = make_router()
    task = submit(router)
    router.acked(WIFI, task.id, 100_000, 0.03)
    tick_until(router, 0.16)
    assert (task.plan, task.unsent(LTE), task.moves[-1].why) == (ON_LTE, 200_000, "wifi went silent")
    assert Withdraw(WIFI, task, False) in router.commands
    router.acked(LTE, task.id, 200_000, 0.3)
    router.edge_done(WIFI, task.id, 0.025, 0.0, 0.33)
    assert (task.status, task.route) == ("ok", LTE)  # the radio that carried most of it


def test_with_both_radios_dead_the_local_run_starts_in_time():
    router = make_router()
    task = submit(router)
    tick_until(router, 0.54)
    assert router.local.running is task


def test_a_frozen_edge_is_hedged_on_board_in_time():
    router = make_router()
    task = submit(router)
    router.acked(WIFI, task.id, SIZE, 0.1)
    while router.wake_at <= 0.54:  # it answers probes, but never the task
        now = router.wake_at
        router.tick(now)
        for link in router.links:
            if link.probing is not None:
                router.probed(link.route, link.rtt_s, 0.003, 0.0, now)
    assert router.local.running is task


def test_a_silent_link_is_probed_and_then_redialled():
    router = make_router()
    submit(router)
    tick_until(router, 0.3)
    assert Probe(WIFI, 0) in router.commands and Redial(WIFI) not in router.commands
    tick_until(router, 3.2)
    assert Redial(WIFI) in router.commands


def test_a_task_that_the_edge_hands_back_runs_on_board():
    router = make_router()
    task = submit(router)
    router.acked(WIFI, task.id, SIZE, 0.1)
    router.edge_refused(WIFI, task.id, "busy", 3.0, 0.11)
    assert task.plan == ON_BOARD
    assert submit(router, 0.6).choice == ON_BOARD  # and the edge's queue is now part of the decision


def test_an_upload_starts_again_at_a_restarted_edge():
    router = make_router(routes=(WIFI,))
    task = submit(router, pinned=WIFI)
    router.acked(WIFI, task.id, 100_000, 0.03)
    router.link_down(WIFI, 0.04)
    router.link_up(WIFI, "another", ["detect"], 0.01, 0.05)
    assert (task.unsent(WIFI), router.commands[-1]) == (SIZE, Upload(WIFI, task))


def test_a_new_workload_is_timed_on_board_while_it_is_uploaded():
    router = make_router(local_s=None)
    task = submit(router)
    assert task.plan == ON_BOARD | ON_WIFI
    router.edge_done(WIFI, task.id, 0.025, 0.0, 0.13)
    assert StopLocally() not in router.commands
    router.local_done(0.5, 2.0, 0.5)
    assert task.times.local_s == 0.5


def test_a_link_over_its_budget_is_masked():
    router = make_router()
    router.link(LTE).allowance = SIZE - 1
    assert submit(router).mask & ON_RADIOS == ON_WIFI
    assert "budget" in submit(router, pinned=LTE).error


def test_a_link_to_an_edge_without_the_workload_is_masked():
    router = make_router()
    router.link(WIFI).workloads = ()
    assert submit(router).mask & ON_RADIOS == ON_LTE
    assert "same 'detect' workload" in submit(router, pinned=WIFI).error


def test_a_miss_costs_twice_the_deadline_and_a_local_run():
    router = make_router()
    task = submit(router, pinned=WIFI)
    tick_until(router, 1.0)
    assert (task.status, task.error) == ("expired", "the deadline passed: wifi did not reach the edge")
    assert task.cost == pytest.approx(0.5 * 2.0 + 0.5 * (1.0 + 0.45 * 4.6))


def test_a_full_queue_drops_the_oldest_waiting_task():
    router = make_router(routes=())
    tasks = [submit(router, deadline_s=1000) for _ in range(MAX_TASKS + 2)]
    assert [index for index, task in enumerate(tasks) if task.status == "dropped"] == [1, 2]


def test_at_three_times_capacity_stale_frames_go_first_and_the_worker_stays_useful():
    router = make_router(routes=())
    tasks, most_held = [], 0
    for step in range(6000):  # of 10 ms
        now = step / 100
        tick_until(router, now)
        if router.local.running and (router.local.stopping or now >= router.local.since + 0.449):
            router.local_done(0.45, 2.0, now, "stopped" if router.local.stopping else None)
            router.worker_ready(now)
        if step % 15 == 0:
            tasks.append(submit(router, now, deadline_s=3.0))
        most_held = max(most_held, len(router.tasks))
    done = [task for task in tasks if task.status == "ok"]
    assert len(done) >= 0.97 * 60 / 0.45
    assert {task.status for task in tasks} == {"ok", "dropped", None}
    assert most_held <= 8
    assert max(task.latency_s for task in done[-30:]) <= 1.5  # the age of results, well inside the deadline
    assert all(task.latency_s > 0 for task in tasks if task.status == "dropped")  # never the newest
