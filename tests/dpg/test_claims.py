import json

import numpy as np
import pytest
from rich.console import Console

from uav_training.papers.claims import Estimate, PaperClaim, claims_table, gain_pct, weakest


def claim(low, high, **bounds):
    return PaperClaim("4", "Faster [by far]", Estimate((low + high) / 2, low, high), **bounds)


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (claim(11, 12, above=10), "holds"),
        (claim(9, 12, above=10), "inconclusive"),
        (claim(1, 9, above=10), "fails"),
        (claim(0, 0), "fails"),
        (claim(0, 0, above=-1, below=1), "holds"),
        (claim(2, 3, above=-1, below=1), "fails"),
    ],
)
def test_the_verdict_follows_the_interval(case, verdict):
    assert json.loads(json.dumps(case.to_json(), allow_nan=False))["verdict"] == verdict
    console = Console(record=True, width=120)
    console.print(claims_table([case]))
    text = console.export_text()
    assert verdict in text and "[by far]" in text


def test_one_failing_case_outweighs_a_wide_interval():
    assert weakest([claim(5, 6), claim(-9, 9), claim(-2, -1)]).verdict == "fails"


def test_pairing_removes_the_spread_between_runs():
    theirs = np.random.default_rng(0).uniform(1, 100, 50)
    gain = gain_pct(0.9 * theirs, theirs)
    assert (gain.low, gain.value, gain.high) == pytest.approx((10, 10, 10))


def test_the_spread_between_seeds_widens_the_interval():
    theirs = np.ones(50)
    gain = gain_pct([0.8 * theirs, theirs], theirs)
    assert (gain.low, gain.value, gain.high) == pytest.approx((0, 10, 20))
