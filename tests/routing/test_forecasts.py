"""What the forecasts learn from results and from the board."""

import pytest

from tests.routing.test_router import SIZE, make_router, submit
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_LTE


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
