import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.learning.actor import INPUTS, Actor
from uav_runtime.learning.network import Network
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.system.shipped import shipped_model
from uav_training.actor.episodes import TrainingSettings
from uav_training.actor.evolve import PARTS, descent
from uav_training.actor.network import ArrayPolicy, greedy_layers
from uav_training.cli import main
from uav_training.sim.scenario import SCENARIOS, SWEEPS, Scenario, Sweep
from uav_training.sim.traces import Trace

torch = pytest.importorskip("torch", reason="needs the train extra")

from uav_training.actor.checkpoint import load_checkpoint  # noqa: E402
from uav_training.actor.export import serialise  # noqa: E402
from uav_training.actor.train import train  # noqa: E402

ROWS = np.random.default_rng(0).uniform(-1, 1, (50, len(INPUTS))).astype(np.float32)
SHORT_SWEEP = replace(SWEEPS["sweep"], drones=1, sweep=Sweep(lane_m=200, wifi_range_m=100))


def test_the_untrained_actor_is_the_greedy_rule():
    policy = ArrayPolicy(greedy_layers(None, 0))
    assert all(policy.choose(row, 7)[0] == RULES["greedy"].choose(row, 7)[0] for row in ROWS[:, : len(FEATURES)])
    (sweep,) = TrainingSettings("", 0, 1, 1, SHORT_SWEEP, {}).episodes(1, 0)
    assert sweep.fly(policy) == sweep.fly(RULES["greedy"])


def test_evolution_undoes_a_liking_for_lte():
    scenario = Scenario(1, SCENARIOS["search"].workload)
    links = {route: [Trace(np.array([1e4]), np.array([15.0]))] for route in (WIFI, LTE)}
    settings, layers = TrainingSettings("", 0, 1, 500 * PARTS, scenario, links), greedy_layers(None, 0)
    layers["skip"][INPUTS.index("lte_allowed"), LTE] = 3.5
    episodes = list(settings.episodes(300, 0))
    before = sum(episode.fly(ArrayPolicy(layers)).cost for episode in episodes)
    for update in range(4):
        layers["skip"] += descent(settings, layers, update, 0)
    assert sum(episode.fly(ArrayPolicy(layers)).cost for episode in episodes) < 0.97 * before


def test_the_exported_model_scores_batches_and_takes_weights_as_inputs():
    import onnxruntime

    network = Network(greedy_layers(None, 0))
    session = onnxruntime.InferenceSession(serialise(network.layers, INPUTS, {}))
    network.vector[:] = np.random.default_rng(0).normal(size=network.vector.size)
    (scores,) = session.run(["scores"], {"observation": ROWS, **network.layers})
    assert scores.shape == (50, 4) and scores == pytest.approx(network(ROWS), abs=1e-3)


@pytest.mark.parametrize(
    ("provenance", "worse"), [({}, False), ({"verdict": "No better"}, False), ({"verdict": "WORSE than"}, True)]
)
def test_a_card_tells_whether_training_judged_its_actor_worse(provenance, worse):
    assert Actor(serialise(greedy_layers(None, 0), INPUTS, provenance), "").card.judged_worse == worse


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    settings = TrainingSettings("uav-train train", seed=3, updates=2, batch=100, scenario=SHORT_SWEEP, traces={})
    *_, whole = train(settings, tmp_path / "whole", resume=False)
    next(state for state in train(settings, tmp_path / "broken", resume=False) if state.updates == 1)
    *_, resumed = train(settings, tmp_path / "broken", resume=True, processes=2)
    assert all(torch.equal(weight, resumed.layers[name]) for name, weight in whole.layers.items())
    assert resumed.ratios == whole.ratios and list(whole.ratios) == ["sweeps"]


def test_train_then_export_gives_a_model_that_says_how_it_was_made(tmp_path):
    run = CliRunner().invoke
    words = ["train", "--scenario", "search", "--updates", "1", "--batch", "100", "--seed", "7", "--out", str(tmp_path)]
    said = run(main, [*words, "--jobs", "1"]).output
    assert "1 of 1 rounds flown" in said and "uav-train export" in said
    assert "Wrote" in run(main, ["export", str(tmp_path)]).output
    actor = load_actor(tmp_path / "actor.onnx")
    assert actor.waits and actor.critics and not actor.card.inherits
    run(main, ["export", str(tmp_path), "--inherit"])
    assert load_actor(shipped_model("actor.onnx")).hash in load_actor(tmp_path / "actor.onnx").card.inherits
    assert actor.card.verdict in said and "deadlines were missed" in actor.card.verdict
    provenance = actor.card.provenance
    assert provenance["seed"] == 7 and "--scenario search" in provenance["command"]

    assert "add --resume" in run(main, words).output
    assert "other options" in run(main, [*words, "--resume", "--seed", "8"]).output
    assert load_checkpoint(tmp_path).seed == 7
    (tmp_path / "checkpoint.pt").write_bytes(b"half a file")
    assert "is damaged" in run(main, ["export", str(tmp_path)]).output
