import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.config.files import LinkConfig
from uav_runtime.drone.links.budget import Budget, period_at


def at(day):
    return datetime.datetime.fromisoformat(day + "T12:00Z").timestamp()


def link(**settings):
    return LinkConfig(edge="127.0.0.1:1", budget_mb=100, **settings)


@pytest.mark.parametrize(
    ("settings", "day", "period"),
    [
        ({}, "2027-03-31", "2027-03-01"),
        ({"budget_reset_day": 15}, "2027-01-14", "2026-12-15"),
        ({"budget_reset_day": 15}, "2027-01-15", "2027-01-15"),
        ({"budget_reset": "day"}, "2027-01-14", "2027-01-14"),
        ({"budget_reset": "never"}, "1970-01-01", "all"),
        ({}, "1970-01-01", None),
    ],
)
def test_periods(settings, day, period):
    assert period_at(link(**settings), at(day)) == period


def test_only_time_moving_on_resets_the_budget():
    budget = Budget(link(), None)
    used = []
    for day in ("1970-01-01", "2027-01-05", "1970-01-01", "2026-06-01", "2027-01-06", "2027-02-01"):
        budget.follow_clock(at(day))
        budget.spend(10)
        used.append(budget.used)
    assert used == [10, 20, 30, 40, 50, 10]


def test_a_clock_that_jumps_ahead_and_back_loses_no_count():
    budget = Budget(link(), None)
    for day in ("2027-01-05", "2031-01-01", "2027-01-06"):
        budget.follow_clock(at(day))
        budget.spend(10)
    assert budget.used == 30


@given(st.lists(st.integers(1, 500_000), min_size=1))
def test_what_is_saved_never_undercounts(sizes):
    budget, saved = Budget(link(), None), None
    for size in sizes:
        budget.spend(size)
        saved = budget.to_save() or saved
        assert sum(sizes) + 200_000 >= Budget(link(), saved).used >= budget.used
