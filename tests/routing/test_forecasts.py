"""What the forecasts learn from results and from the board."""

import pytest

from tests.routing.test_router import SIZE, make_router, submit, tick_until
from uav_runtime.routing.ahead import STEPS, Ahead
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_LTE, ON_WIFI, WAIT, WIFI


def answered_after(router, now, delay_s):
    task = submit(router, now, pinned=LTE)
    router.acked(LTE, task.id, SIZE, now + 0.15)
    router.edge_done(LTE, task.id, 0.025, 0.0, now + 0.175 + delay_s)


@pytest.mark.parametrize(("delay_s", "later_s", "plan"), [(0.0, 0, ON_LTE), (0.95, 0, ON_BOARD), (0.95, 200, ON_LTE)])
def test_a_radio_whose_results_come_late_is_left_for_a_while(delay_s, later_s, plan):
    router = make_router(routes=(LTE,))
    for second in range(10):
        answered_after(router, second, delay_s)
    assert submit(router, 10.0 + later_s).choice == plan


def test_a_slowed_board_is_expected_to_be_slow_at_once_and_quick_again_after():
    router = make_router(routes=())
    router.board_slowed(2.0)
    task = submit(router)
    assert task.run_s == pytest.approx(0.9)
    router.local_done(0.9, 2.0, 0.9)
    router.board_slowed(1.0)
    assert task.run_s == pytest.approx(0.45)


def expecting_wifi():
    """Wi-Fi is down, and the link map expects it back in 2 s. A local run takes 6 s."""
    router = make_router(routes=(WIFI,), local_s=6.0)
    router.link_down(WIFI, 0.0)
    router.link(WIFI).ahead = Ahead(0.0, [0.0] + [1.0] * (STEPS - 1), [3e6] * STEPS, [1.0] * STEPS)
    return router


def test_a_task_waits_for_wifi_that_is_about_to_return():
    router = expecting_wifi()
    task = submit(router, deadline_s=15.0)
    tick_until(router, 1.9)
    assert (task.choice, task.plan) == (WAIT, WAIT)
    router.link_up(WIFI, "edge", ["detect"], 0.01, 2.0)
    tick_until(router, 2.0)
    assert task.plan == ON_WIFI


def test_a_vain_wait_ends_in_time_for_the_board():
    router = expecting_wifi()
    task = submit(router, deadline_s=15.0)
    tick_until(router, 8.0)
    assert (task.choice, task.plan) == (WAIT, ON_BOARD)
    assert submit(expecting_wifi(), deadline_s=8.0).choice == ON_BOARD
