import numpy as np
import pytest

from tests.routing.test_router import make_router, submit, tick_until
from uav_runtime.routing.policy import RULES, Greedy
from uav_runtime.routing.routes import LTE, ON_LTE, ON_WIFI, WIFI
from uav_runtime.routing.steering import SHAPES, LinkCues, Steering

RATE = 0  # that factor's column
METERED = LinkCues.__struct_fields__.index("metered")  # the row of the cue that is positive for LTE alone


class Steered(Greedy):
    steering = None  # in place of the read-only property

    def __init__(self, weight=0.0):
        weights = {name: np.zeros(shape) for name, shape in SHAPES.items()}
        weights["link"][METERED, RATE] = weight
        self.steering = Steering(weights)


def routed_by(policy, **options):
    router = make_router(**options)
    router.policy = policy
    return router


def test_zero_weights_change_nothing():
    assert submit(routed_by(Steered())).observation == submit(make_router()).observation


def test_a_radio_that_is_expected_to_be_faster_gets_the_task():
    assert submit(make_router()).choice == ON_WIFI
    assert submit(routed_by(Steered(2.0))).choice == ON_LTE


def test_revisions_are_steered_by_the_policy_that_made_the_first_choice():
    def moves(policy):
        """Wi-Fi delivers at 4 Mbit/s, and the policy is replaced once the task is under way."""
        router = routed_by(policy)
        task = submit(router)
        router.policy = RULES["greedy"]
        for step in range(1, 21):
            tick_until(router, step / 100)
            if task.moves:
                break
            router.acked(WIFI, task.id, step * 5_000, step / 100)
        return task.choice, [plan for _, plan, _ in task.moves]

    choice, plans = moves(Steered())
    assert choice == ON_WIFI and plans[0] & ON_LTE
    assert moves(Steered(-2.0)) == (ON_WIFI, [])


def test_a_board_as_cheap_as_the_radios_is_not_steered():
    steered, plain = routed_by(Steered(2.0), local_s=0.04), make_router(local_s=0.04)
    assert submit(steered).observation == submit(plain).observation


def test_an_adviser_is_heard_with_its_own_steering_and_changes_nothing():
    router = make_router()
    router.adviser = lambda: Steered(2.0)
    task = submit(router)
    assert (task.advice, task.choice, task.steering) == (1 << LTE, ON_WIFI, None)
    assert task.observation == submit(make_router()).observation


@pytest.mark.parametrize("link", [np.zeros((3, 2)), np.full(SHAPES["link"], np.nan)])
def test_unusable_weights_are_refused(link):
    with pytest.raises(ValueError, match="steering weights"):
        Steering({"link": link, "task": np.zeros(SHAPES["task"])})
