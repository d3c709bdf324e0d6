"""The campaign's first round, in which one fleet suffers every kind of fault, several at a time.

A fault's test passes if the fault was caused and the part that it struck worked again afterwards. The round stops at
its first problem: that test fails, and those not yet reached are skipped.
`python -m benchmarks.campaign` is the long form.
"""

import pytest

from benchmarks.campaign import rounds
from benchmarks.campaign.catalogue import FAULTS

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    return rounds.Campaign(tmp_path_factory.mktemp("campaign"), seed=1, frames_per_s=20, say=print).run()


def require(outcome, name):
    assert name not in outcome.problems, "\n".join(outcome.problems[name])
    if name in outcome.left_out:
        pytest.skip(f"needs {outcome.left_out[name]}")
    if outcome.problems and name not in outcome.passed:
        pytest.skip(f"the round stopped at {next(iter(outcome.problems))}")
    assert name in outcome.passed, "the round left it out"


def test_the_fleet_starts_with_no_fault(outcome):
    require(outcome, rounds.START)


@pytest.mark.parametrize("fault", [fault.name for faults in FAULTS.values() for fault in faults])
def test_it_recovers_from(outcome, fault):
    require(outcome, fault)


def test_no_fault_is_left_once_all_have_been_lifted(outcome):
    require(outcome, rounds.RECOVERY)


def test_each_task_gets_one_answer_which_is_its_own(outcome):
    require(outcome, rounds.ANSWERS)
    assert all(outcome.answers[route] for route in ("local", "wifi", "lte"))


def test_each_drone_empties_its_outbox(outcome):
    require(outcome, rounds.DELIVERY)


def test_each_drone_meets_a_peer_again(outcome):
    require(outcome, rounds.PEERS)


def test_every_find_reaches_the_edge(outcome):
    require(outcome, rounds.LOST_FINDS)
    assert outcome.finds


def test_no_find_is_shown_twice(outcome):
    require(outcome, rounds.DOUBLED_FINDS)


def test_no_picture_is_recorded_twice(outcome):
    require(outcome, rounds.DOUBLED_RECORDS)


def test_no_process_prints_a_traceback(outcome):
    require(outcome, rounds.TRACEBACKS)
