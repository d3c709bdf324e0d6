import json

import numpy as np
import pytest
from click.testing import CliRunner

from uav_runtime.common.errors import UserError
from uav_runtime.scheduling.dpg import DpgScheduler

torch = pytest.importorskip("torch")

from uav_training.papers.dpg import command, experiment, live_check  # noqa: E402
from uav_training.papers.dpg.env import Shares, Turns  # noqa: E402
from uav_training.papers.dpg.reinforce import DpgSettings, train  # noqa: E402


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def toy(rng):
    """The first two jobs belong at the edge, the short one first. The third would gain there only if alone."""
    return rng.permutation(np.array([(0, 4, 1, 20), (0, 8, 1, 20), (0, 8, 1, 10)], np.float32)).T


@pytest.mark.parametrize(("station_type", "goal"), [(Turns, 5 + 13 + 10), (Shares, 9 + 13 + 10)])
def test_it_learns_a_toy_task(station_type, goal):
    rng = np.random.default_rng(1)
    job_sets = [toy(rng) for _ in range(20)]
    latencies = []

    def watch(iteration, policy):
        if iteration in (0, 80):
            latencies.append(station_type(job_sets).play(policy.act).latency())

    train(station_type, toy, DpgSettings(80, job_sets=8), watch)
    assert latencies[0].min() > goal >= latencies[1].max()


def test_a_seed_repeats():
    first, again, other = (train(Turns, toy, DpgSettings(3, seed)).embed.weight for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_train_scheduler_writes_a_model_that_says_how_it_was_made(tmp_path, monkeypatch):
    monkeypatch.setattr(live_check, "RUNS", 2)
    path = tmp_path / "new" / "scheduler.onnx"
    result = CliRunner().invoke(command.train_scheduler, ["--out", str(path), "--iterations", "2", "--seed", "7"])
    assert result.exit_code == 0, result.exception
    assert DpgScheduler(path).card.provenance["command"] == "uav-train train-scheduler --iterations 2 --seed 7"


def test_a_model_that_differs_from_torch_is_not_written(tmp_path, monkeypatch):
    from uav_training.papers.dpg import export

    monkeypatch.setattr(export, "GRAPH", export.GRAPH.replace("Relu(g)", "Tanh(g)"))
    with pytest.raises(AssertionError):
        export.export(train(Turns, toy, DpgSettings(1)), tmp_path / "scheduler.onnx", {})
    assert not list(tmp_path.iterdir())


def test_reproduce_reports_what_it_measured_and_draws_the_figures(tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "QUICK", experiment.DpgEffort(seeds=1, iterations=1, test_sets=4))
    result = CliRunner().invoke(command.dpg, ["--quick", "--json", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.exception
    report = json.loads((tmp_path / "results.json").read_text())
    assert json.dumps(report, indent=2) in result.stdout
    steady = report["other_readings"]["steady"]
    for results, folder, window in (report, tmp_path, 50), (steady, tmp_path / "steady", 120):
        rows = results["total_latency_slots"]
        crowd = next(row["policies"] for row in rows if (row["users"], row["window"]) == (50, window))
        for key, rival in ("dpgm", "DPGM"), ("dpgm_halves", "DPGM-halves"), ("shortest_first", "shortest-first"):
            gain_pct = 100 * (1 - crowd["DPG"][0] / crowd[rival][0])
            assert results[f"gain_over_{key}_pct"]["users_50"] == pytest.approx(gain_pct)
        assert results["claims"][0]["verdict"] == "fails"  # one iteration does not converge
        assert {f"figure-{number}.png" for number in (3, 4, 5, 6)} <= {path.name for path in folder.iterdir()}


def test_an_unusable_folder_is_refused_before_training(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(command.dpg, ["--out", str(tmp_path / "file" / "figures")])
    assert isinstance(result.exception, UserError) and "Cannot write" in str(result.exception)
