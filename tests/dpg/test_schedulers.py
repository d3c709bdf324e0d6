import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.scheduling.base import Grant, HandBack, Job, book
from uav_runtime.scheduling.dpg import DpgScheduler
from uav_runtime.scheduling.shortest import ShortestFirst
from uav_runtime.system.shipped import shipped_model
from uav_training.papers.dpg.live_check import mean_latency_s, survey_jobs

seconds = st.just(0.0) | st.floats(1e-3, 1e3)
queues = st.lists(st.builds(Job, seconds, seconds, seconds | st.just(math.inf)), max_size=12)


@pytest.fixture(scope="module", params=[ShortestFirst, DpgScheduler])
def scheduler(request):
    return request.param()


@given(queues, seconds, seconds)
def test_every_answer_keeps_the_contract(scheduler, jobs, uplink_s, server_s):
    match scheduler.decide(jobs, uplink_s, server_s):
        case Grant(index):
            assert uplink_s == 0
            assert book(jobs[index], 0, server_s)[1] <= jobs[index].local_s * (1 + 1e-5)
        case HandBack(index):
            assert jobs[index].local_s < math.inf
        case None:
            assert uplink_s > 0 or not jobs


@given(queues, seconds, seconds, st.sampled_from([1 / 256, 64]))
def test_the_time_scale_does_not_matter(scheduler, jobs, uplink_s, server_s, scale):
    scaled = [Job(job.upload_s * scale, job.edge_s * scale, job.local_s * scale) for job in jobs]
    assert scheduler.decide(scaled, uplink_s * scale, server_s * scale) == scheduler.decide(jobs, uplink_s, server_s)


@pytest.mark.parametrize(
    ("jobs", "uplink_s", "server_s", "expected"),
    [
        ([Job(1, 0.3, 6)], 0, 0, Grant(0)),
        ([Job(0.06, 0.025, 0.45)], 0, 0, Grant(0)),
        ([Job(8, 0.3, 6)], 0, 0, HandBack(0)),
        ([Job(0.5, 0.3, 6)], 0.2, 0.5, None),
        ([Job(1, 0.3, 6)], 9, 9.3, HandBack(0)),
        ([Job(1, 0.3, 6)], 0, 30, HandBack(0)),
        ([Job(50, 0.3, math.inf)], 100, 100, None),
    ],
)
def test_plain_cases(scheduler, jobs, uplink_s, server_s, expected):
    assert scheduler.decide(jobs, uplink_s, server_s) == expected


def test_the_short_job_gets_the_uplink_from_behind_a_long_backlog(scheduler):
    jobs = [Job(4, 0.3, 6)] * 100 + [Job(0.5, 0.3, 6)]
    while isinstance(decision := scheduler.decide(jobs, 0, 0), HandBack):
        del jobs[decision.index]
    assert jobs[decision.index].upload_s == 0.5


@pytest.mark.parametrize(("drones", "bound_s"), [(2, 4.2), (10, 5.0), (50, 5.8)])
def test_a_survey_finishes_sooner_than_its_six_seconds_on_board(scheduler, drones, bound_s):
    assert mean_latency_s(scheduler, survey_jobs(drones, 600, np.random.default_rng(5))) < bound_s


def test_the_live_check_counts_waiting_upload_and_server_time():
    arrivals = [(0, Job(1, 2, 100)), (0.5, Job(1, 2, 100)), (0.7, Job(9, 2, 4))]
    assert mean_latency_s(ShortestFirst(), arrivals) == pytest.approx((3 + 4.5 + 4) / 3)


@pytest.mark.parametrize("times", [(-1, 1, 1), (math.inf, 1, 1), (1, math.nan, 1), (1, 1, math.nan)])
def test_impossible_times_are_refused(times):
    with pytest.raises(ValueError, match="0 or more"):
        Job(*times)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda model: b"", "not a usable"),
        (lambda model: model[: len(model) // 2], "not a usable"),
        (lambda model: model.replace(b'"state_version":1', b'"state_version":9'), "state v9"),
        (lambda model: model.replace(b"uav_runtime.scheduler", b"uav_runtime.something"), "not written by"),
    ],
)
def test_a_damaged_model_is_a_user_error(tmp_path, damage, cause):
    path = tmp_path / "damaged.onnx"
    path.write_bytes(damage(shipped_model("scheduler.onnx").read_bytes()))
    with pytest.raises(UserError, match=f"damaged.onnx.*{cause}"):
        DpgScheduler(path)


def test_a_missing_model_is_a_user_error(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        DpgScheduler(tmp_path / "absent.onnx")


def test_heavy_libraries_load_on_use():
    code = "import sys, uav_runtime.scheduling.dpg, uav_training.papers.dpg.command; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "onnxruntime", "matplotlib"} & set(loaded)
