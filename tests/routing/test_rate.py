import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.routing.rate import FLOOR_BPS, RateEstimate


def feed(rate, bps, start_s, stop_s, step_s=0.01):
    for step in range(1, round((stop_s - start_s) / step_s) + 1):
        rate.sample(bps * step_s, step_s, start_s + step * step_s)


def test_it_follows_a_fade_within_a_second():
    rate = RateEstimate(2e6)
    feed(rate, 5e6, 0, 5)
    assert rate.bps(5) == pytest.approx(5e6)
    feed(rate, 5e5, 5, 6)
    assert rate.bps(6) == pytest.approx(5e5, rel=0.1)
    assert rate.peak_bps > 4e6


def test_a_bad_link_is_avoided_at_first_and_then_worth_trying_again():
    rate = RateEstimate(2e6)
    feed(rate, 0, 0, 20)
    assert rate.bps(21) < 1e5
    assert rate.bps(50) == pytest.approx(2e6, rel=0.05)


def test_coarse_and_fine_acknowledgements_give_the_same_rate():
    fine, coarse = RateEstimate(2e6), RateEstimate(2e6)
    for rate, step_s in ((fine, 0.002), (coarse, 0.25)):
        feed(rate, 4e6, 0, 2, step_s)
        feed(rate, 1e6, 2, 2.25, step_s)
    assert coarse.bps(2.25) == pytest.approx(fine.bps(2.25), rel=0.01)


@given(st.lists(st.tuples(st.integers(0, 10**8), st.floats(0, 100), st.floats(0, 1e4))), st.floats(0, 1e6))
def test_the_estimate_is_always_usable(samples, later_s):
    rate, now = RateEstimate(2e6), 0.0
    for size, took_s, gap_s in samples:
        now += gap_s
        rate.sample(size, took_s, now)
    assert FLOOR_BPS <= rate.bps(now + later_s) < 1e13
