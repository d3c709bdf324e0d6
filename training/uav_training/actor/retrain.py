"""For a team's own training: holds links out, and compares with the shipped actor at the end."""

from collections.abc import Iterable, Mapping, Sequence
from math import log

import msgspec
import numpy as np
import tomlkit

from uav_runtime.common.errors import UserError
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.learning.actor import WORSE, Actor
from uav_runtime.routing.policy import Policy
from uav_runtime.system.shipped import shipped_model
from uav_training.actor.episodes import Episode, Kind, Outcome
from uav_training.papers.claims import resamples
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array, Trace

VERDICT_STREAM = 4  # of random flights, used neither to train the actor nor to pick its checkpoint
VERDICT_BATCHES = 3
FEWEST_EPISODES = 5
HELD_OUT_ONE_IN = 4
MISSED: dict[Kind, str] = {"tasks": "deadlines were missed", "sweeps": "the ground was late"}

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


def shipped_actor() -> Actor | None:
    """None while it is being rebuilt for a new observation."""
    try:
        return load_actor(shipped_model("actor.onnx"))
    except UserError:
        return None


def verdict(new: Policy, episodes: Iterable[Episode]) -> str:
    """Both fly the same episodes on their installed weights, and the 95 % interval resamples whole episodes."""
    if (shipped := shipped_actor()) is None:
        return "Not compared: the shipped actor is not usable."
    flown = [(each.kind, each.fly(new), each.fly(shipped)) for each in episodes]
    sentences = [_judgement(np.array([log(ours.cost / theirs.cost) for _, ours, theirs in flown]))]
    for kind, missed in MISSED.items():
        if outcomes := [pair for its_kind, *pair in flown if its_kind == kind]:
            ours, theirs = (Outcome(*means) for means in np.mean(outcomes, axis=0))
            sentences.append(
                f"In {kind}, {ours.missed_pct:.2f} % of {missed} (shipped: {theirs.missed_pct:.2f} %), "
                f"on {ours.lte_mb_per_h:,.0f} MB of LTE an hour (shipped: {theirs.lte_mb_per_h:,.0f})."
            )
    return " ".join(sentences)


def _judgement(logs: Array) -> str:
    """From the logs of the ratios of cost."""
    low, high = np.exp(np.percentile(logs[resamples(len(logs))].mean(1), [2.5, 97.5]))
    ratio = np.exp(logs.mean())
    figure = f"it costs {ratio:.3f} times as much on {len(logs)} flights that it did not train on"
    if len(logs) < FEWEST_EPISODES:
        return f"Too few flights to compare it with the shipped actor: {figure}. Train with a larger --batch."
    figure += f" (95 % interval {low:.3f} to {high:.3f})"
    if low > 1:
        return f"{WORSE} than the shipped actor: {figure}. Do not install it."
    if high < 1:
        return f"Better than the shipped actor: {figure}."
    return f"No better than the shipped actor{', and perhaps worse' * bool(ratio > 1)}: {figure}. Keep the shipped one."


def scenario_toml(scenario: Scenario) -> str:
    table = msgspec.to_builtins(scenario, order="deterministic")
    sections = {name: part for name in ("cost", "board", "workload", "sweep", "heat") if (part := table.pop(name))}
    return tomlkit.dumps(table | sections)
