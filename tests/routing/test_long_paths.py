"""Telling a path that has grown longer from one that has failed."""

import pytest

from tests.routing.test_router import make_router, submit, tick_until
from uav_runtime.routing.routes import LTE
from uav_runtime.routing.task import Redial


def answer_probes(router, delays_s, behind_data=False):
    """Each probe is answered after the next of the delays. Returns what `probed` said of each."""
    link, said = router.link(LTE), []
    for delay_s in delays_s:
        while link.probing is None:
            router.tick(max(router.wake_at, link.heard_at))
        now = link.probed_at + delay_s
        tick_until(router, now)
        if behind_data:
            router.heard(LTE, now - 0.001)
        said.append(router.probed(LTE, delay_s, 0.0, 0.0, now))
    return said


@pytest.fixture(params=["idle", "uploading"])
def router(request):
    router = make_router(routes=(LTE,))
    router.tick(0.0)
    if request.param == "uploading":
        submit(router, deadline_s=100.0, pinned=LTE)
    return router


def test_a_jump_to_a_round_trip_of_two_seconds_is_learned_from_two_probes(router):
    assert answer_probes(router, [2.0, 2.1]) == [False, True]
    assert router.link(LTE).rtt_s == 2.0


def test_outages_do_not_slow_the_noticing_of_the_next(router):
    assert not any(answer_probes(router, [2.0, 0.06, 2.0, 0.9, 0.06]))
    assert router.link(LTE).rtt_s < 0.25


def test_waiting_behind_our_own_bytes_is_not_taken_for_a_long_path(router):
    assert not any(answer_probes(router, [2.0, 2.0], behind_data=True))


def test_a_long_path_has_time_to_send_a_lost_packet_again():
    router = make_router(routes=(LTE,))
    router.link_down(LTE, 0.0)
    router.link_up(LTE, "edge", ["detect"], 4.0, 0.0)
    submit(router, deadline_s=100.0, pinned=LTE)
    tick_until(router, 16.0)  # TCP's first timeout is three round trips, and the answer takes a fourth
    assert Redial(LTE) not in router.commands
    tick_until(router, 21.0)
    assert Redial(LTE) in router.commands
