"""The training loop: fly, learn, and keep what does better on flights that it never trained on."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from math import log
from pathlib import Path

import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.routing.policy import RULES
from uav_training.actor import evolve
from uav_training.actor.checkpoint import FILE_NAME, Checkpoint, arrays, load_checkpoint, tensors
from uav_training.actor.episodes import Kind, TrainingSettings
from uav_training.actor.network import ArrayPolicy, greedy_layers
from uav_training.actor.retrain import shipped_actor
from uav_training.sim.parallel import mapping

HELD_OUT_STREAM = 2
HELD_OUT_SHARE = 0.2  # as many pictures as this share of the training's
SURE_ERRORS = 1.0  # a gain of fewer standard errors than this is put down to luck


def train(settings: TrainingSettings, folder: Path, resume: bool, processes: int = 1) -> Iterator[Checkpoint]:
    """Saves and yields after every update. A resumed run ends exactly as an unbroken one would, on any `processes`."""
    state = _resume(settings, folder) if resume else _begin(settings, folder)
    yield state
    with mapping(min(processes, evolve.PARTS)) as spread:
        for update in range(state.updates + 1, settings.updates + 1):
            layers, pace = arrays(state.layers), 1 - (update - 1) / settings.updates
            changes = spread(partial(evolve.descent, settings, layers, update), range(evolve.PARTS))
            state.layers, state.updates = tensors({**layers, "skip": layers["skip"] + pace * sum(changes)}), update
            if update == settings.updates:
                _keep_what_gains(settings, state)
            state.save(folder)
            yield state


def _begin(settings: TrainingSettings, folder: Path) -> Checkpoint:
    """A team's own training starts from the shipped actor, and one for any fleet from the greedy rule."""
    if (folder / FILE_NAME).exists():
        raise UserError(f"{folder} already holds a training run: add --resume, or give another --out")
    shipped = shipped_actor()
    state = Checkpoint(settings.command, settings.seed, tensors(layers := greedy_layers(shipped, settings.seed)))
    if shipped:
        state.kin = [shipped.hash, *shipped.card.inherits]
        if settings.scenario and shipped.layers["skip"].shape == layers["skip"].shape:
            state.layers, state.started_from = tensors(shipped.layers), shipped.hash
    return state


def _resume(settings: TrainingSettings, folder: Path) -> Checkpoint:
    state = load_checkpoint(folder)
    if state.command != settings.command:
        raise UserError(f"{folder} was begun with other options. Resume it with the same: {state.command}")
    return state


def _keep_what_gains(settings: TrainingSettings, state: Checkpoint) -> None:
    """For each kind of episode, go back to the greedy rule unless the actor beats it. Each episode counts equally."""
    layers = arrays(state.layers)
    policy, logs = ArrayPolicy(layers), defaultdict[Kind, list[float]](list)
    pictures = round(HELD_OUT_SHARE * settings.updates * settings.batch)
    for episode in settings.episodes(pictures, HELD_OUT_STREAM):
        logs[episode.kind].append(log(episode.fly(policy).cost / episode.fly(RULES["greedy"]).cost))
    skip, greedy = layers["skip"], greedy_layers(None, settings.seed)["skip"]
    for kind, each in logs.items():
        state.ratios[kind] = round(float(np.exp(np.mean(each))), 4)
        if len(each) > 1 and np.mean(each) + SURE_ERRORS * np.std(each, ddof=1) / len(each) ** 0.5 < 0:
            state.kept.append(kind)
        else:
            skip = np.where(evolve.TRAINED[kind], greedy, skip)
    state.layers = tensors({**layers, "skip": skip})
