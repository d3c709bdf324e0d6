"""One round of the campaign, with every kind of fault. `python -m benchmarks.campaign` is the long form."""

import pytest

from tests.faults.campaign import Campaign


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return Campaign(tmp_path_factory.mktemp("campaign"), seed=1, say=print).run()


@pytest.mark.timeout(900)
def test_no_fault_loses_doubles_or_mixes_up_a_task_and_everything_recovers(outcome):
    assert not outcome.problems, "\n".join(outcome.problems)
    assert all(outcome.answers[route] for route in ("local", "wifi", "lte"))
    assert outcome.finds


@pytest.mark.timeout(900)
def test_every_kind_of_fault_was_caused(outcome):
    if outcome.left_out:
        pytest.skip("left out: " + ", ".join(f"{name} (needs {need})" for name, need in outcome.left_out.items()))
    assert len(outcome.faults) == outcome.kinds
