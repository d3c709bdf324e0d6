"""What LTE data costs, and what its price may and may not change."""

import msgspec
import pytest

from tests.routing.test_router import SIZE, submit, tick_until
from uav_runtime.config.cost import CostConfig
from uav_runtime.routing.cost import FIELD_WEIGHTS, Weights
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_LTE
from uav_runtime.routing.runtimes import RunTimes, size_class


def on_lte(weights, local_s=0.45):
    router = Router(RULES["greedy"], {LTE: 2.5}, 4.6, weights)
    router.run_times["detect", size_class(SIZE)] = RunTimes(4.6, local_s)
    router.link_up(LTE, "edge", ["detect"], 0.06, 0.0)
    return router


@pytest.mark.parametrize(
    ("table", "weights"),
    [
        ({}, (0.5, 0.0025, 1.0)),
        ({"data": 0}, (0.5, 0.0025, 0.0)),
        ({"energy": 0}, (0.5, 0.0, 1.0)),
        ({"time": 0}, (0.0, 0.5, 1.0)),  # as in release 0.1.0, the joules alone
        ({"time": 100, "energy": 1}, (100, 1, 200)),
        ({"time": 1, "data": 3}, (1, 0.0025, 3)),
    ],
)
def test_keys_that_a_config_leaves_out(table, weights):
    assert msgspec.structs.astuple(msgspec.convert(table, CostConfig)) == weights


def test_an_idle_board_is_preferred_to_lte_unless_data_is_free():
    assert submit(on_lte(FIELD_WEIGHTS)).choice == ON_BOARD
    assert submit(on_lte(Weights(0.5, 0.0025, data=0))).choice == ON_LTE


def test_data_is_dearer_as_the_budget_runs_down():
    choices = []
    for left in 1e9, 2e8:
        router = on_lte(FIELD_WEIGHTS, local_s=1.5)
        router.link(LTE).budget, router.link(LTE).allowance = 1e9, left
        choices.append(submit(router, deadline_s=3.0).choice)
    assert choices == [ON_LTE, ON_BOARD]


@pytest.mark.parametrize("data", [1.0, 1e6])
@pytest.mark.parametrize("local_s", [0.98, 5.0])
def test_no_price_of_data_gives_up_a_deadline(data, local_s):
    router = on_lte(Weights(0.5, 0.0025, data), local_s)
    router.link(LTE).budget, router.link(LTE).allowance = 1e9, 1e6
    task = submit(router)
    tick_until(router, 0.1)
    assert task.plan & ON_LTE


def test_an_abandoned_upload_is_paid_for():
    router = on_lte(Weights(1, 0, data=10))
    task = submit(router, pinned=LTE)
    router.acked(LTE, task.id, 200_000, 0.1)
    router.edge_forgot(LTE, task.id, 0.1)
    router.acked(LTE, task.id, SIZE, 0.3)
    router.edge_done(LTE, task.id, 0.02, 0.0, 0.4)
    assert task.cost == pytest.approx(0.4 + 10 * 0.5)
