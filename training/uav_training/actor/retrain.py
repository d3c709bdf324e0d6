"""For a team's own training: holds links out, starts from the shipped actor, and compares with it at the end."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import tomlkit
import torch

from uav_runtime.common.errors import UserError
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.policy import Policy
from uav_runtime.system.shipped import shipped_model
from uav_training.actor.checkpoint import Checkpoint, tensors
from uav_training.actor.ppo import PpoLearner
from uav_training.actor.rollout import Episode, TrainingSettings
from uav_training.actor.train import held_out_ratio
from uav_training.papers.claims import resamples
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Trace

VERDICT_STREAM = 4  # of random flights, used neither to train the actor nor to pick its checkpoint
VERDICT_BATCHES = 3
FEWEST_EPISODES = 5
HELD_OUT_ONE_IN = 4

Traces = Mapping[int, Sequence[Trace]]


def hold_out(traces: Traces) -> tuple[Traces, Traces]:
    """Those to train on, and those for the verdict: every fourth, or with fewer, the last quarter of each."""
    kept, held = {}, {}
    for route, each in traces.items():
        if len(each) >= HELD_OUT_ONE_IN:
            held[route] = each[1::HELD_OUT_ONE_IN]
            kept[route] = [trace for number, trace in enumerate(each) if number % HELD_OUT_ONE_IN != 1]
        else:
            cuts = [(trace, trace.duration_s * (1 - 1 / HELD_OUT_ONE_IN)) for trace in each]
            kept[route] = [trace.stretch(0.0, 0.999 * cut_s) for trace, cut_s in cuts]
            held[route] = [trace.stretch(cut_s, 0.999 * (trace.duration_s - cut_s)) for trace, cut_s in cuts]
    return kept, held


def start_from_shipped(settings: TrainingSettings, folder: Path) -> bool:
    """If the shipped actor beats the greedy rule on this team's flights, save it as a run to resume."""
    shipped = load_actor(shipped_model("actor.onnx"))
    if shipped.network is None or shipped.card.features != list(FEATURES):
        return False
    state = Checkpoint(settings.command, settings.seed, tensors(shipped.network.layers), started_from=shipped.hash)
    state.best_ratio = held_out_ratio(settings, shipped, state)
    if state.best_ratio >= 1:
        return False
    if shipped.steering:
        state.steering = state.best_steering = tensors(shipped.steering.weights)
    torch.manual_seed(settings.seed)
    learner = PpoLearner()
    learner.actor.load_state_dict(state.best)
    state.learner, state.optimiser = learner.state_dict(), learner.optimiser.state_dict()
    state.save(folder)
    return True


def verdict(new: Policy, episodes: Iterable[Episode]) -> str:
    """Both fly the same episodes on their installed weights, and the 95 % interval resamples whole episodes."""
    try:
        shipped = load_actor(shipped_model("actor.onnx"))
    except UserError as error:  # as when it is being rebuilt for a new observation
        return f"Not compared: {error}."
    costs = np.array([[each.mean_cost(policy, miss_weight=1.0) for policy in (new, shipped)] for each in episodes])
    picks = resamples(len(costs))
    low, high = np.percentile(np.divide(*costs[picks].sum(1).T), [2.5, 97.5])
    ratio = np.divide(*costs.sum(0))
    figure = f"it costs {ratio:.3f} times as much on {len(costs)} flights that it did not train on"
    if len(costs) < FEWEST_EPISODES:
        return f"Too few flights to compare it with the shipped actor: {figure}. Train with a larger --batch."
    figure += f" (95 % interval {low:.3f} to {high:.3f})"
    if low > 1:
        return f"WORSE than the shipped actor: {figure}. Do not install it."
    if high < 1:
        return f"Better than the shipped actor: {figure}."
    return f"No better than the shipped actor{', and perhaps worse' * bool(ratio > 1)}: {figure}. Keep the shipped one."


def scenario_toml(scenario: Scenario) -> str:
    table = msgspec.to_builtins(scenario, order="deterministic")
    sections = {name: part for name in ("cost", "board", "workload", "sweep", "heat") if (part := table.pop(name))}
    return tomlkit.dumps(table | sections)
