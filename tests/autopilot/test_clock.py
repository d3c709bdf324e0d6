"""GPS time is right or unknown."""

from datetime import UTC, datetime

import pytest
from pytest import approx

from tests.autopilot.bench import ScriptedConversation, clock, frame, gps, heartbeat, home, position

TRUE_S = 1_800_000_000  # the time at boot
ROLL_OVER_S = 1024 * 7 * 86400
YEAR_S = 365 * 86400


def says(boot_unix_s, t, fix=3, receiver_s=0):
    return b"".join(map(frame, [heartbeat(), home(), gps(fix, receiver_s), clock(t, boot_unix_s), position(t)]))


def gps_time_s(talk, at_s=None):
    return talk.conversation.position_at(at_s or talk.now_s).gps_time_s


@pytest.mark.parametrize(
    "boot_unix_s", [datetime(2908, 1, 1, tzinfo=UTC).timestamp(), TRUE_S - ROLL_OVER_S, TRUE_S + ROLL_OVER_S, 1.8e13]
)
def test_an_impossible_date_is_unknown(boot_unix_s):
    talk = ScriptedConversation()
    talk.run(30, lambda t: says(boot_unix_s, t))
    assert (gps_time_s(talk), talk.fault()) == (None, "autopilot.clock")


def test_a_clock_that_jumps_about_is_never_believed():
    talk = ScriptedConversation()
    talk.run(2, lambda t: says(TRUE_S + 60 * (t * 4 % 2), t))
    for _ in range(100):
        talk.run(1, lambda t: says(TRUE_S + 60 * (t // 15 % 2), t))
        assert gps_time_s(talk) is None
    assert talk.fault() == "autopilot.clock"


def test_a_computers_time_that_the_gps_corrects_is_taken_back():
    talk = ScriptedConversation()
    talk.run(3, lambda t: says(TRUE_S - YEAR_S, t))
    talk.run(5, lambda t: says(TRUE_S, t))
    assert (gps_time_s(talk, 2), gps_time_s(talk)) == (None, None)
    talk.run(10, lambda t: says(TRUE_S, t))
    assert (gps_time_s(talk, 2), gps_time_s(talk), talk.fault()) == (None, approx(TRUE_S + 18, abs=0.01), None)


def test_a_computers_time_from_before_the_fix_is_never_used():
    talk = ScriptedConversation()
    talk.run(20, lambda t: says(TRUE_S - YEAR_S, t, fix=1))
    talk.run(1, lambda t: says(TRUE_S, t))
    assert (gps_time_s(talk, 20.3), gps_time_s(talk)) == (None, approx(TRUE_S + 21, abs=0.01))


@pytest.mark.parametrize(("error_s", "believed"), [(0.3, True), (20, False), (-YEAR_S, False)])
def test_the_clock_must_agree_with_the_receiver(error_s, believed):
    talk = ScriptedConversation()
    talk.run(30, lambda t: says(TRUE_S + error_s, t, receiver_s=TRUE_S + t))
    assert (gps_time_s(talk) is not None, talk.fault()) == (believed, None if believed else "autopilot.clock")


def test_a_reboot_is_no_jump():
    talk = ScriptedConversation()
    talk.run(100, lambda t: says(TRUE_S, t))
    talk.run(10, lambda t: frame(heartbeat()) + frame(gps(3)) + frame(clock(t - 100, TRUE_S + 100)))
    talk.run(2, lambda t: says(TRUE_S + 100, t - 100))
    assert (gps_time_s(talk, 50), gps_time_s(talk)) == approx((TRUE_S + 50, TRUE_S + 112), abs=0.01)
