import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from uav_training.cli import main
from uav_training.evaluation.evaluate import summarise
from uav_training.sim.fleet import TaskScores

QUICK = ["eval", "--runs", "2", "--duration", "20", "--policies", "actor, Local"]


def test_eval_needs_no_torch_and_gives_the_same_figures_on_any_number_of_cores():
    script = "import sys; sys.modules.update(torch=None, onnx=None); from uav_training.cli import main; main()"
    alone = subprocess.run([sys.executable, "-c", script, *QUICK, "--json", "--jobs", "1"], capture_output=True)
    report = json.loads(alone.stdout)
    assert report == json.loads(CliRunner().invoke(main, [*QUICK, "--json", "--jobs", "2"]).stdout)
    assert report["policies"]["local"]["energy_j"] == pytest.approx(0.45 * 4.6, rel=0.05)
    assert {"cost", "latency_mean_s", "latency_p95_s", "miss_pct"} < set(report["policies"]["actor"])


def test_eval_prints_a_table_and_writes_plots(tmp_path):
    result = CliRunner().invoke(main, [*QUICK, "--jobs", "1", "--plots", str(tmp_path / "plots")])
    assert "channel model" in result.output and "local" in result.output
    assert sorted(p.name for p in (tmp_path / "plots").iterdir()) == ["latency.png", "routes.png", "yardstick.png"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--scenario", "serch"], "no scenario 'serch'"),
        (["--policies", "best"], "'best' is not one of"),
        (["--model", __file__], "not a usable routing model"),
        (["--wifi-traces", __file__], "not a usable trace"),
    ],
)
def test_bad_input_is_reported_without_a_traceback(words, cause):
    result = CliRunner().invoke(main, [*QUICK, "--jobs", "1", *words])
    assert result.exit_code and isinstance(result.exception, SystemExit) and cause in result.output


def test_a_paired_interval_is_tight_however_much_the_runs_differ():
    def outcome(cost):
        return TaskScores(*[np.full(10, cost)] * 3, np.zeros(10))

    figures = summarise([{"a": outcome(cost), "b": outcome(1.1 * cost)} for cost in range(1, 11)])["policies"]["b"]
    assert figures["ci95"]["cost"][0] < figures["cost"] - 1 < figures["cost"] + 1 < figures["ci95"]["cost"][1]
    assert figures["ratio_ci95"]["cost"] == pytest.approx([1.1, 1.1])
    assert figures["ratio"]["miss_pct"] is None


def test_on_recorded_links_the_actor_halves_wifi_firsts_latency_with_a_fifth_of_its_misses(shared_data):
    links = shared_data / "links" / "tune"
    traces = ["--wifi-traces", str(links / "wifi"), "--lte-traces", str(links / "lte")]
    words = ["eval", "--runs", "12", "--duration", "20", "--jobs", "1", "--policies", "wifi-first,actor", "--json"]
    ratio = json.loads(CliRunner().invoke(main, words + traces).stdout)["policies"]["actor"]["ratio"]
    assert ratio["latency_mean_s"] < 0.5 and ratio["miss_pct"] < 0.2
