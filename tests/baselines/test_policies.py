import json
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec import structs
from numpy.random import default_rng

from uav_runtime.common.errors import UserError
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_runtime.routing.senses import MBPS
from uav_runtime.system.shipped import shipped_model
from uav_training.cli import main
from uav_training.evaluation.evaluate import Comparison
from uav_training.papers.baselines import baseline as files
from uav_training.papers.baselines import pretraining
from uav_training.papers.baselines.learners import LinkReadings
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.shipped import baseline_path, shipped_baselines
from uav_training.policies import POLICIES, PolicyInputs
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.scenario import SCENARIOS
from uav_training.sim.traces import Trace

SEARCH = SCENARIOS["search"]
LONE = structs.replace(SEARCH, drones=1)
TEAM = "drones = 1\n[workload]\npayload_mb = 3\ngap_s = [3, 5]\ndeadline_s = 9\nlocal_s = 5\nedge_s = 0.2\n"


def fly(name, scenario=SEARCH, duration_s=60, **links):
    flights = draw_flights(World(scenario), duration_s, [3])
    if links:
        flights = [replace(flight, links={WIFI: links["wifi"], LTE: links["lte"]}) for flight in flights]
    inputs = PolicyInputs(shipped_model("actor.onnx"), shipped_baselines(scenario), 0)
    return POLICIES[name].fleet(scenario, flights, inputs).run()


def cycle(*rates_mbps):
    return Trace(np.arange(1.0, 81), np.resize(np.array(rates_mbps, float), 80))


def test_duplicate_pays_for_both_radios_and_is_as_fast_as_the_faster_alone():
    both, wifi = (fly(name, LONE, wifi=cycle(24), lte=cycle(4)) for name in ("duplicate", "wifi"))
    assert both.latency_s == pytest.approx(wifi.latency_s, rel=0.02)  # pooling would take a tenth off
    assert 3.5 * wifi.energy_j.mean() < both.energy_j.mean() < 2.5 * 0.6 / 1.5  # a whole copy takes LTE 0.6 s


def test_foresight_sidesteps_fades_that_no_estimate_can_see_coming():
    greedy, foresight = (fly(name, LONE, wifi=cycle(40, 0.5), lte=cycle(30)) for name in ("greedy", "foresight"))
    assert foresight.cost.mean() < 0.9 * greedy.cost.mean()


@pytest.mark.parametrize("name", METHODS)
def test_a_shipped_baseline_follows_the_link_that_works_and_repeats_under_its_seed(name):
    for route, links in (WIFI, {"wifi": cycle(40), "lte": cycle(0)}), (LTE, {"wifi": cycle(0), "lte": cycle(30)}):
        outcome = fly(name, LONE, 20, **links)
        assert (outcome.route == route).mean() > 0.7
    assert np.array_equal(outcome.cost, fly(name, LONE, 20, **links).cost)


def test_rescue_saves_what_a_plain_baseline_loses():
    links = {"wifi": cycle(40, 40, 0), "lte": cycle(20)}
    plain, rescued = (fly(name, LONE, **links).route < LOCAL for name in ("paper-marl", "paper-marl+rescue"))
    assert rescued.sum() < plain.sum() / 2


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_shipped_files_say_what_made_them(name):
    assert shipped_baselines(SCENARIOS[name]).name == name
    for method in METHODS:
        _, card = files.load(baseline_path(shipped_baselines(SCENARIOS[name]), method))
        assert card.trained_for == files.essentials(SCENARIOS[name])
        assert card.provenance["command"].startswith(f"uav-train train-baselines --scenario {name} ")


def test_baselines_trained_for_another_cell_are_not_passed_off_as_this_ones(tmp_path):
    def borrows(capacity, folder=None):
        world = World(structs.replace(SEARCH, cell_capacity=capacity))
        return bool(Comparison(world, ["droo"], shipped_model("actor.onnx"), 1, 0, folder).notes())

    assert [borrows(capacity) for capacity in (1, 2, inf)] == [True, False, True]
    with np.load(baseline_path(shipped_baselines(SEARCH), "droo")) as shipped:
        card = json.loads(shipped["card"].tobytes())
        del card["trained_for"]["cell_capacity"]  # as release 0.1.0 wrote it
        np.savez(tmp_path / "droo.npz", **{**shipped, "card": np.frombuffer(json.dumps(card).encode(), np.uint8)})
    assert [borrows(capacity, tmp_path) for capacity in (1, 2)] == [False, True]


def test_droo_and_foresight_expect_no_rivals_on_a_cell_with_room_for_all():
    flights = [replace(f, links={WIFI: cycle(0), LTE: cycle(8)}) for f in draw_flights(World(SEARCH), 10, [3])]
    inputs, rates, costs = PolicyInputs(shipped_model("actor.onnx"), shipped_baselines(SEARCH), 0), [], []
    for capacity in 1, 2, inf:
        scenario = structs.replace(SEARCH, cell_capacity=capacity)
        fleet = POLICIES["foresight"].fleet(scenario, flights, inputs)
        fleet.clock.run_until(1.0)
        for other in fleet.drones[1:]:
            other.router.link(LTE).queue.append(object())
        rates.append(fleet.drones[0].router.link(LTE).rate.bps(1.0) / MBPS)
        baseline, _ = files.load(baseline_path(inputs.baselines, "droo"))
        droo = METHODS["droo"].agents(
            replace(baseline, settings=files.AgentSettings(overlap=1.0)), scenario, default_rng(0)
        )
        for drone in range(4):
            droo.decide(
                drone, LinkReadings(None, None, None, (0.0, 16.0), (1.0, 0.06), (1.0, 0.0)), 1 << LOCAL | 1 << LTE
            )
        costs.append(droo._costs(np.ones((1, 4), np.float32), 0)[0])
    assert rates == pytest.approx([2, 4, 8], rel=0.01)
    assert -np.diff(costs) == pytest.approx(4 * (0.5 + 0.5 * 2.5) * np.array([0.3, 0.15]), rel=0.01)


def test_a_damaged_or_newer_file_is_refused(tmp_path, monkeypatch):
    good = baseline_path(shipped_baselines(SEARCH), "paper-marl")
    content = good.read_bytes()
    for damaged in b"", content[:2000], content[:3000] + bytes(50) + content[3050:]:
        (tmp_path / "bad.npz").write_bytes(damaged)
        with pytest.raises(UserError, match="not a usable baseline"):
            files.load(tmp_path / "bad.npz")
    monkeypatch.setattr(files, "FORMAT", 0)
    with pytest.raises(UserError, match="has format 1"):
        files.load(good)


def test_a_teams_scenario_borrows_the_nearest_baselines_until_it_trains_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "TASKS_PER_ROUND", 6)
    (tmp_path / "team.toml").write_text(TEAM)
    scenario, folder = ["--scenario", str(tmp_path / "team.toml")], str(tmp_path / "own")
    words = ["eval", *scenario, "--policies", "droo,marl-dqn", "--runs", "1", "--duration", "20", "--json"]
    (note,) = json.loads(CliRunner().invoke(main, words).stdout)["notes"]
    assert "trained for another scenario (survey)" in note
    assert "train-baselines" in CliRunner().invoke(main, [*words, "--baselines", folder]).output
    assert CliRunner().invoke(main, ["train-baselines", *scenario, "--tasks", "100", "--out", folder]).exit_code == 0
    assert json.loads(CliRunner().invoke(main, [*words, "--baselines", folder]).stdout)["notes"] == []
