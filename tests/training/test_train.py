from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import LTE, WIFI
from uav_training.actor.evolve import descent, no_steering
from uav_training.actor.rollout import HINDSIGHT_FEATURES, ArrayPolicy, TrainingSettings, Trajectory
from uav_training.cli import main
from uav_training.sim.scenario import SCENARIOS, Scenario
from uav_training.sim.traces import Trace

torch = pytest.importorskip("torch", reason="needs the train extra")

from uav_training.actor.checkpoint import load_checkpoint  # noqa: E402
from uav_training.actor.export import export  # noqa: E402
from uav_training.actor.network import ActorNetwork  # noqa: E402
from uav_training.actor.ppo import PpoLearner  # noqa: E402
from uav_training.actor.train import train  # noqa: E402

ROWS = np.random.default_rng(0).uniform(-1, 1, (50, len(FEATURES))).astype(np.float32)


def test_the_untrained_actor_is_the_greedy_rule():
    policy = ArrayPolicy(ActorNetwork().arrays(), no_steering())
    assert all(policy.choose(row, 7)[0] == RULES["greedy"].choose(row, 7)[0] for row in ROWS)


def test_ppo_learns_a_cost_that_falls_on_the_next_task():
    """LTE is cheapest now, but dearer for the task after it."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    learner, observation = PpoLearner(), np.zeros((500, len(FEATURES)))
    for update in range(15):
        policy = ArrayPolicy(learner.actor.arrays(), no_steering(), update)
        route = np.array([policy.choose(row, 7)[0].bit_length() - 1 for row in observation])
        cost = np.array([2.0, 1.0, 0.5])[route] + 3.0 * np.roll(route == 2, 1)
        learner.learn(
            [Trajectory(observation, np.zeros((500, HINDSIGHT_FEATURES)), np.ones((500, 3), bool), route, cost)], 1
        )
    assert ArrayPolicy(learner.actor.arrays(), no_steering()).choose(observation[0], 7)[0] == 1 << 1


def test_evolution_undoes_a_steering_that_shuns_the_better_radio():
    links = {route: [Trace(np.array([1e4]), np.array([15.0]))] for route in (WIFI, LTE)}
    settings = TrainingSettings("", 0, 1, 800, Scenario(1, SCENARIOS["search"].workload), links)
    layers, steering = ActorNetwork().arrays(), no_steering()
    steering["link"][1, 0] = 0.7  # LTE, which draws more power, is taken to be far faster
    (episode,) = settings.episodes(1, 0)
    before = episode.mean_cost(ArrayPolicy(layers, steering))
    for update in range(6):
        change = descent(settings, layers, steering, update, 0)
        steering = {name: steering[name] + change[name] for name in steering}
    assert episode.mean_cost(ArrayPolicy(layers, steering)) < 1.02 * episode.mean_cost(RULES["greedy"]) < 0.9 * before


def test_a_huge_batch_moves_the_steering_no_further_than_a_large_one(monkeypatch):
    alike = SimpleNamespace(mean_cost=lambda policy: 1.0)
    monkeypatch.setattr(TrainingSettings, "episodes", lambda self, tasks, *_: [alike] * tasks)
    layers, steering = ActorNetwork().arrays(), {name: each + 1 for name, each in no_steering().items()}
    large, huge = (
        descent(TrainingSettings("", 0, 1, batch, None, {}), layers, steering, 1, 0) for batch in (100, 2000)
    )
    assert huge["link"] == pytest.approx(large["link"], rel=1e-3) and (large["link"] < 0).all()


def test_the_exported_model_matches_torch_in_batches_and_takes_weights_as_inputs(tmp_path):
    import onnxruntime

    network = ActorNetwork()
    export(network, {}, tmp_path / "actor.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "actor.onnx")
    for weight in network.parameters():
        torch.nn.init.normal_(weight)
    (scores,) = session.run(["scores"], {"observation": ROWS, **network.arrays()})
    assert scores == pytest.approx(network(torch.from_numpy(ROWS)).detach().numpy(), abs=1e-3)


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    settings = TrainingSettings("uav-train train", seed=3, updates=2, batch=100, scenario=None, traces={})
    *_, whole = train(settings, tmp_path / "whole", resume=False)
    next(state for state in train(settings, tmp_path / "broken", resume=False) if state.updates == 1)
    *_, resumed = train(settings, tmp_path / "broken", resume=True, processes=2)
    assert all(torch.equal(weight, resumed.steering[name]) and weight.any() for name, weight in whole.steering.items())
    assert all(torch.equal(weight, resumed.learner[name]) for name, weight in whole.learner.items())
    assert resumed.best_ratio == whole.best_ratio


def test_train_then_export_gives_a_model_that_says_how_it_was_made(tmp_path):
    run = CliRunner().invoke
    words = ["train", "--scenario", "search", "--updates", "1", "--batch", "100", "--seed", "7", "--out", str(tmp_path)]
    assert "uav-train export" in run(main, words).output
    assert "Wrote" in run(main, ["export", str(tmp_path)]).output
    actor = load_actor(tmp_path / "actor.onnx")
    assert (actor.steering.weights["link"] == load_checkpoint(tmp_path).best_steering["link"].numpy()).all()
    provenance = actor.card.provenance
    assert provenance["seed"] == 7 and "--scenario search" in provenance["command"]

    assert "add --resume" in run(main, words).output
    assert "other options" in run(main, [*words, "--resume", "--seed", "8"]).output
    assert load_checkpoint(tmp_path).seed == 7
    (tmp_path / "checkpoint.pt").write_bytes(b"half a file")
    assert "is damaged" in run(main, ["export", str(tmp_path)]).output
