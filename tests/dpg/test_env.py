from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.scheduling.shortest import ShortestFirst
from uav_runtime.scheduling.state import ACTIONS, HORIZON, JOB_SLOTS, LOCAL, OFFLOAD, WAIT
from uav_training.papers.dpg.baselines import all_local, all_offloaded, by_coin, by_scheduler
from uav_training.papers.dpg.env import Halves, Shares, Turns
from uav_training.papers.dpg.jobs import READINGS, Point


def job_set(*jobs):
    """Each job is (arrival, upload, edge, local)."""
    return np.array(jobs, np.float32).T


def finishes(station_type, policy, *jobs):
    return station_type([job_set(*jobs)]).play(policy).finish[0].tolist()


def test_turns_overlap_one_upload_with_the_run_before():
    assert finishes(Turns, all_offloaded, (0, 2, 3, 9), (0, 2, 3, 9), (20, 1, 1, 3)) == [5, 8, 22]


def test_shares_slow_both_jobs():
    assert finishes(Shares, all_offloaded, (0, 2, 3, 9), (0, 2, 3, 9), (20, 1, 1, 3)) == [10, 10, 22]


def test_a_finishing_job_leaves_its_share_to_the_others():
    # The uploads end at 5, 3 and 4 slots, with none of the uplink unused; each then runs for a slot.
    assert finishes(Shares, all_offloaded, (0, 3, 1, 9), (0, 1, 1, 9), (1, 1, 1, 9)) == [6, 4, 5]


def test_a_fixed_half_is_slow_even_for_a_lone_job_and_a_third_job_waits():
    jobs = (0, 2, 3, 30), (0, 2, 3, 30), (0, 1, 1, 30), (20, 1, 1, 30)
    assert finishes(Halves, all_offloaded, *jobs) == [10, 10, 12, 24]


def test_the_learner_with_half_shares_is_spared_the_offloads_that_can_only_lose():
    station = Halves([job_set((0, 2, 3, 9), (0, 2, 3, 11))])
    assert station.allowed[0, OFFLOAD : OFFLOAD + 2].tolist() == [False, True]


def test_steady_arrivals_put_all_local_the_papers_30_percent_under_random():
    rng = np.random.default_rng(0)
    job_sets = [READINGS["steady"].point(users=50).draw(rng) for _ in range(300)]
    coin = partial(by_coin, rng.random((300, 50)) < 0.5)
    local, random = (Turns(job_sets).play(policy).latency().mean() for policy in (all_local, coin))
    assert 1 - local / random == pytest.approx(0.3, abs=0.03)


def test_baselines_place_jobs_as_named():
    jobs = (0, 4, 1, 30), (0, 1, 1, 30), (0, 8, 1, 3)
    assert finishes(Turns, all_local, *jobs) == [30, 30, 3]
    assert finishes(Turns, partial(by_coin, np.array([[False, True, True]])), *jobs) == [30, 2, 10]
    assert finishes(Turns, partial(by_scheduler, ShortestFirst()), *jobs) == [6, 2, 3]


def test_time_moves_only_on_a_wait_or_an_invalid_action():
    station = Turns([job_set((0, 9, 1, 9), (0, 1, 1, 9), (0, HORIZON - 2, 1, 9))])
    too_long, empty_slot = OFFLOAD, LOCAL + 3
    for action, now in (OFFLOAD, 0), (LOCAL, 0), (WAIT, 1), (too_long, 2), (empty_slot, 3):
        station.step(np.array([action]))
        assert station.now[0] == now
    assert station.state.waiting[0] == 1


def test_the_backlog_refills_the_job_slots_in_order():
    station = Turns([job_set(*((0, upload, 1, 9) for upload in range(1, JOB_SLOTS + 3)))])
    station.step(np.array([LOCAL + 1]))
    assert station.state.jobs[0, 0].tolist() == [1, 3, 4, 5, 6]


@pytest.mark.parametrize("station_type", [Turns, Shares, Halves])
@given(st.integers(0, 1000))
def test_any_play_ends_and_its_rewards_add_up_to_its_latency(station_type, seed):
    rng = np.random.default_rng(seed)
    station = station_type([Point(users, window=8).draw(rng) for users in (1, 7)], rollouts=2)
    station.play(lambda station: rng.integers(ACTIONS, size=len(station.rows)))
    upload, edge, local = station.times
    assert (station.finish - station.arrival >= np.minimum(upload + edge, local)).all()
    assert station.rewards().sum(axis=1).tolist() == (-station.latency()).tolist()


@pytest.mark.parametrize("station_type", [Turns, Shares])
def test_episodes_in_a_batch_do_not_affect_each_other(station_type):
    job_sets = [Point(users).draw(np.random.default_rng(users)) for users in (3, 12, 7)]
    alone = [station_type([jobs]).play(all_offloaded).latency()[0] for jobs in job_sets]
    assert station_type(job_sets).play(all_offloaded).latency().tolist() == alone


def test_job_sets_follow_the_paper():
    _, upload, edge, local = Point(users=5000).draw(np.random.default_rng(0))
    assert set(upload) == set(edge) == set(range(1, 9))
    assert np.mean(edge <= 3) == pytest.approx(0.2, abs=0.02)
    _, slow_upload, slow_edge, same_local = Point(5000, cpu_ratio=1, bandwidth_mhz=10).draw(np.random.default_rng(0))
    assert (slow_upload == 2 * upload).all() and (slow_edge == local).all() and (same_local == 3 * edge).all()
