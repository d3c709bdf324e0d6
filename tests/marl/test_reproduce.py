import json

import numpy as np
import pytest
from click.testing import CliRunner

from uav_training.cli import main
from uav_training.papers.baselines import pretraining
from uav_training.papers.marl import experiment, verdicts
from uav_training.papers.marl.system import Setting, TaskCosts

READING = experiment.READINGS["shared-air"]


def invented(marl_factor):
    """Measurements in which MARL with the paper's settings costs `marl_factor` times what all else does."""
    rng, marl = np.random.default_rng(0), experiment.MARL
    tests = {
        setting: {
            name: TaskCosts(*rng.uniform(9, 11, (3, 2, 5, 4, 30)) * (marl_factor if name == marl else 1))
            for name in READING.candidates
        }
        for sweep in experiment.SWEEPS.values()
        for setting in sweep
    }
    for metric in tests[Setting(50)][marl]:
        metric *= marl_factor
    keys = [(marl, each) for sweep in READING.variants.values() for each in sweep]
    curves = {key: rng.uniform(9, 11, (2, 30)) for key in keys + [(n, READING.published) for n in experiment.LEARNERS]}
    curves[marl, READING.published] *= marl_factor
    return experiment.MarlMeasurements(READING, tests, {}, curves)


@pytest.mark.parametrize(("factor", "verdict"), [(0.7, "holds"), (1.4, "fails")])
def test_verdicts_follow_the_measurements(factor, verdict):
    assert {claim.verdict for claim in verdicts.judge(invented(factor))} == {verdict}


def test_the_luck_of_where_drones_hover_is_not_taken_for_a_gain_from_a_larger_fleet():
    measured, rng = invented(1.0), np.random.default_rng(0)
    for setting, mean_s in (Setting(5), 10.0), (Setting(50), 9.97):
        places = rng.normal(0, 0.5, (5, 4, 1))
        measured.tests[setting][experiment.MARL].time_s[:] = mean_s + places - places.mean()
    assert next(each for each in verdicts.judge(measured) if "fleet grows" in each.text).verdict == "inconclusive"


def test_the_command_writes_four_figures_and_a_verdict_for_each_claim_under_both_readings(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib", reason="needs the train extra")
    monkeypatch.setattr(
        experiment, "QUICK", experiment.MarlEffort(seeds=1, training_tasks=40, test_tasks=40, episodes=3)
    )
    monkeypatch.setattr(experiment, "TASKS_PER_EPISODE", 4)
    monkeypatch.setattr(pretraining, "TASKS_PER_ROUND", 10)
    for reading in experiment.READINGS.values():
        for name, candidates in reading.candidates.items():
            monkeypatch.setitem(reading.candidates, name, candidates[:1])
    for name in experiment.SWEEPS:
        monkeypatch.setitem(experiment.SWEEPS, name, [Setting(2), Setting()])
    result = CliRunner().invoke(main, ["reproduce", "marl", "--quick", "--json", "--out", str(tmp_path)])
    report = json.loads(result.stdout)
    assert report == json.loads((tmp_path / "results.json").read_text())
    own = report["other_readings"]["own-links"]
    for results, folder in (report, tmp_path), (own, tmp_path / "own-links"):
        assert sorted(path.name for path in folder.glob("*.png")) == [f"figure-{n}.png" for n in (2, 3, 4, 5)]
        assert {claim["figure"] for claim in results["claims"]} == {n + panel for n in "2345" for panel in "abc"}
        assert all(each["measured"]["low"] <= each["measured"]["high"] for each in results["claims"])
    jammed, alone = (results["cost_at_15_drones"]["fixed"] for results in (report, own))
    assert alone["wifi"] < alone["local"] == jammed["local"] < jammed["wifi"]
