"""The routing core decides as it did when the reference runs were written."""

import pytest

from tests.reference.runs import FOLDER, RUNS, fly
from uav_runtime.routing import revise


def decisions_and_costs(lines):
    return [line.rpartition(" ")[0] for line in lines], [float(line.rpartition(" ")[2]) for line in lines]


def reference(name):
    return decisions_and_costs((FOLDER / f"{name}.txt").read_text().splitlines())


@pytest.mark.parametrize("name", RUNS)
def test_every_task_is_decided_and_costs_as_in_the_reference(name):
    decisions, costs = decisions_and_costs(fly(name))
    assert decisions == reference(name)[0]
    assert costs == pytest.approx(reference(name)[1], abs=2e-4)


@pytest.mark.parametrize("margin", ["MARGIN", "DROP_MARGIN", "START_LOCAL_MARGIN", "STOP_LOCAL_MARGIN"])
def test_the_reference_runs_notice_a_margin_that_is_zeroed(monkeypatch, margin):
    monkeypatch.setattr(revise, margin, 0.0)
    assert any(decisions_and_costs(fly(name))[0] != reference(name)[0] for name in RUNS)
