"""Frames arrive by a script, and each must get the time at which it was taken, or none."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.ground.frame_clock import ArrivalClock, TimestampClock


def arrivals(count, fps=30, delay=lambda taken_s: 0.0, hiccup=(0.0, 0.0)):
    """Frames keep their order. Those that are due during the hiccup all come at its end."""
    now = 0.0
    for number in range(count):
        due = number / fps + delay(number / fps)
        now = max(now + 0.0002, hiccup[1] if hiccup[0] <= due < hiccup[1] else due)
        yield number, now


def errors_s(clock, frames, fps=30, timestamp=lambda taken_s: taken_s + 1000):
    stamps = (clock.arrived(number, timestamp(number / fps), now) for number, now in frames)
    return {number: at - number / fps for number, at in itertools.chain.from_iterable(stamps)}


@given(st.sampled_from([2, 10, 30, 60]), st.floats(0, 8), st.floats(0.4, 2.5), st.randoms(use_true_random=True))
def test_neither_jitter_nor_a_hiccup_nor_the_probe_at_opening_misplaces_a_frame(fps, start_s, length_s, random):
    def frames():
        hiccup = (start_s, start_s + length_s)
        return arrivals(15 * fps, fps, lambda _: random.uniform(0, 0.008), hiccup)

    timed, untimed = errors_s(TimestampClock(), frames(), fps), errors_s(ArrivalClock(), frames(), fps)
    assert len(timed) == 15 * fps
    if start_s == 0 or start_s > 1:  # Otherwise too little came before it to tell a hiccup from a slow start.
        assert max(map(abs, timed.values())) < 0.06
    assert len(untimed) > 6 * fps and max(map(abs, untimed.values())) < 0.02 + 1 / fps


def test_a_backlog_that_drains_slowly_is_not_taken_for_the_present():
    frames = arrivals(300, delay=lambda taken_s: max(0.0, 3 - taken_s * 0.75))
    errors = errors_s(TimestampClock(), frames)
    assert len(errors) == 300 and max(errors.values()) < 0.05


@pytest.mark.parametrize("rate", [0.99, 1.001, 1.2])
def test_a_camera_whose_clock_drifts_is_followed(rate):
    errors = errors_s(TimestampClock(), arrivals(30_000), timestamp=lambda taken_s: taken_s * rate)
    assert len(errors) == 30_000 and max(abs(errors[number]) for number in range(30, 30_000)) < 0.01


@pytest.mark.parametrize("jump_s", [-50.0, -1.0, 1.0, 50.0])
def test_timestamps_that_jump_misplace_nothing(jump_s):
    clock = TimestampClock()
    errors = errors_s(clock, arrivals(300), timestamp=lambda taken_s: taken_s + jump_s * (taken_s >= 5))
    assert max(map(abs, errors.values())) < 0.01
    assert (len(errors), clock.unsure_since) == ((150, 5.0) if jump_s < 0 else (300, None))


def test_a_link_that_falls_ever_further_behind_gives_no_more_times():
    clock = TimestampClock()
    errors = errors_s(clock, arrivals(300, delay=lambda taken_s: max(0.0, taken_s - 5) / 2))
    assert max(errors.values()) < 0.05 and clock.unsure_since < 6.1
