"""The turn-keeper, with claims and time fed by hand."""

from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.edge.schedulers import load_scheduler
from uav_runtime.scheduling.sharing import Sharing
from uav_runtime.scheduling.turns import LEASE_S, MAX_HOLD_S, RENEW_S, Claim, TurnKeeper, Verdict


@pytest.fixture(params=["shortest-first", "dpg"], scope="module")
def scheduler(request):
    return load_scheduler(request.param)


class Known(Sharing):
    """A radio whose room needs no measuring."""

    def __init__(self, room=1):
        self._known = room
        super().__init__()

    room = property(lambda self: self._known, lambda self, measured: None)


def claim(upload_s, number=1, slack_s=100.0, local_s=inf):
    return Claim(number, upload_s, 0.1, local_s, slack_s, 0.0, 0.01)


def test_a_lone_drone_hears_nothing(scheduler):
    keeper = TurnKeeper(scheduler, Known())
    assert not keeper.claim("a", claim(5.0, local_s=0.1), 0, 0.0, 0.0)
    assert not keeper.claim("a", claim(4.8, local_s=0.1), 0, 0.0, 0.2)
    assert keeper.wake_at == inf and keeper.others_s("a", 0.2) == 0 and keeper.others_s("b", 0.3) == pytest.approx(4.7)


def test_a_short_upload_overtakes_and_the_long_one_goes_on_after_it(scheduler):
    keeper = TurnKeeper(scheduler, Known())
    keeper.claim("long", claim(5.0), 0, 0.0, 0.0)
    assert keeper.claim("short", claim(0.4), 0, 0.0, 0.1) == [Verdict("long", 1, pytest.approx(0.39))]
    assert keeper.claim("short", Claim(2, 0.0), 0, 0.0, 0.3) == [Verdict("long", 1, 0.0)]


def test_a_dead_holder_loses_its_turn_when_its_lease_ends(scheduler):
    keeper = TurnKeeper(scheduler, Known())
    keeper.claim("dead", claim(3.0), 0, 0.0, 0.0)
    assert keeper.claim("next", claim(9.0), 0, 0.0, 0.1)[0].wait_s > 2
    assert keeper.wake_at < LEASE_S + 0.02
    assert keeper.tick(0.0, keeper.wake_at) == [Verdict("next", 1, 0.0)]


def test_a_task_that_is_better_off_on_board_is_handed_back(scheduler):
    keeper = TurnKeeper(scheduler, Known())
    keeper.claim("a", claim(2.0), 0, 0.0, 0.0)
    assert keeper.claim("b", claim(3.0, local_s=3.5), 0, 0.0, 0.1) == [Verdict("b", 1, None)]


def test_a_task_with_no_other_way_is_not_overtaken_near_its_deadline(scheduler):
    keeper = TurnKeeper(scheduler, Known())
    keeper.claim("urgent", claim(3.0, slack_s=3.6), 0, 0.0, 0.0)
    assert [verdict.drone for verdict in keeper.claim("short", claim(0.5), 0, 0.0, 0.1)] == ["short"]


@pytest.mark.parametrize("honest", [True, False])
def test_endless_short_claims_starve_nobody(scheduler, honest):
    keeper = TurnKeeper(scheduler, Known())
    keeper.claim("long", claim(2.0), 0, 0.0, 0.0)
    for step in range(1, round(MAX_HOLD_S / RENEW_S) + 2):
        rival = step if honest else "liar"
        if Verdict("long", 1, 0.0) in keeper.claim(rival, claim(0.3, step), 0, 0.0, step * RENEW_S):
            break
    else:
        pytest.fail("it never got the air")


def test_a_radio_with_room_for_two_holds_only_the_third_until_the_first_is_through(scheduler):
    keeper = TurnKeeper(scheduler, Known(2))
    assert not keeper.claim("a", claim(1.0), 0, 0.0, 0.0)
    assert keeper.others_s("b", 0.0) == 0
    assert not keeper.claim("b", claim(2.0), 0, 0.0, 0.0)
    assert keeper.others_s("c", 0.0) == 1.0
    assert keeper.claim("c", claim(3.0), 0, 0.0, 0.0) == [Verdict("c", 1, pytest.approx(0.99))]
    assert keeper.claim("a", Claim(2, 0.0), 0, 0.0, 0.2) == [Verdict("c", 1, 0.0)]


STEP = st.tuples(st.integers(0, 5), st.sampled_from([0.0, 0.005, 0.4, 6.0]), st.sampled_from([0, 0.1, 0.7]))


@given(st.lists(STEP), st.integers(1, 3))
def test_somebody_always_sends_and_every_hold_ends(steps, room):
    keeper, now, held = TurnKeeper(load_scheduler("shortest-first"), Known(room)), 0.0, set()

    def obey(verdicts):
        for drone, _, wait_s in verdicts:
            (held.add if wait_s else held.discard)(drone)
        assert keeper.wake_at > now and (not held or (keeper.wake_at < inf and set(keeper.turns) > held))

    for number, (drone, upload_s, pause_s) in enumerate([*steps, (9, 0.0, 2 * MAX_HOLD_S)]):
        until = now + pause_s
        while keeper.wake_at <= until:
            now = keeper.wake_at
            obey(keeper.tick(0.0, now))
        now = until
        held.discard(drone)
        obey(keeper.claim(drone, claim(upload_s, number, slack_s=8.0, local_s=9.0), 0, 0.0, now))
    assert not held
