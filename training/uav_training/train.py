"""The training loop: fly, learn, and keep the actor that does best on flights it never trained on."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import torch

from uav_runtime.errors import UserError
from uav_runtime.routing.policy import RULES, Policy
from uav_training.checkpoint import FILE_NAME, Checkpoint, load_checkpoint
from uav_training.ppo import Learner
from uav_training.rollout import ArrayPolicy, Sortie, draw_sorties, tracks
from uav_training.scenario import Scenario
from uav_training.traces import Trace

TRAINING_STREAM, HELD_OUT_STREAM = 1, 2
CRITIC_ONLY_SHARE = 0.04  # of the updates: advantages mean little until the critic has learned
HELD_OUT_BATCHES = 3
CHECKS = (0.7, 0.85, 1.0)  # shares of the run; earlier, large steps make an actor good by luck and erratic elsewhere


@dataclass(frozen=True)
class Settings:
    command: str  # all the options that shape the result
    seed: int
    updates: int
    batch: int  # tasks flown for each update
    scenario: Scenario | None  # None: a random one for each sortie
    traces: Mapping[int, Sequence[Trace]]

    def sorties(self, tasks: int, stream: int, update: int = 0) -> Iterator[Sortie]:
        return draw_sorties(self.scenario, self.traces, tasks, (self.seed, stream, update))


def train(settings: Settings, folder: Path, resume: bool) -> Iterator[Checkpoint]:
    """Saves and yields after every update. A resumed run ends exactly as an unbroken one would."""
    torch.set_num_threads(1)
    torch.manual_seed(settings.seed)
    learner = Learner()
    state = _begin(settings, learner, folder, resume)
    yield state
    checked = {round(settings.updates * share) for share in CHECKS}
    for update in range(state.updates + 1, settings.updates + 1):
        torch.manual_seed(seed := settings.seed * 1_000_003 + update)
        explorer = ArrayPolicy(learner.actor.arrays(), seed)
        sorties = settings.sorties(settings.batch, TRAINING_STREAM, update)
        done = (update - 1) / settings.updates
        pace = 0.0 if update <= CRITIC_ONLY_SHARE * settings.updates else 1 - done
        learner.learn([track for sortie in sorties for track in tracks(sortie, explorer)], pace)

        if update in checked:
            state.greedy_costs = state.greedy_costs or _held_out_costs(settings, RULES["greedy"])
            costs = _held_out_costs(settings, ArrayPolicy(learner.actor.arrays()))
            # Sortie by sortie, or one overloaded fleet would decide for all.
            ratio = geometric_mean(cost / greedy for cost, greedy in zip(costs, state.greedy_costs, strict=True))
            if ratio < state.best_ratio:
                state.best, state.best_update, state.best_ratio = deepcopy(learner.actor.state_dict()), update, ratio
        state.updates, state.learner, state.optimiser = update, learner.state_dict(), learner.optimiser.state_dict()
        state.save(folder)
        yield state


def _begin(settings: Settings, learner: Learner, folder: Path, resume: bool) -> Checkpoint:
    if not resume:
        if (folder / FILE_NAME).exists():
            raise UserError(f"{folder} already holds a training run: add --resume, or give another --out")
        return Checkpoint(settings.command, settings.seed, deepcopy(learner.actor.state_dict()))
    state = load_checkpoint(folder)
    if state.command != settings.command:
        raise UserError(f"{folder} was begun with other options. Resume it with the same: {state.command}")
    learner.load_state_dict(state.learner)
    learner.optimiser.load_state_dict(state.optimiser)
    return state


def _held_out_costs(settings: Settings, policy: Policy) -> list[float]:
    sorties = settings.sorties(HELD_OUT_BATCHES * settings.batch, HELD_OUT_STREAM)
    return [float(sortie.fly(policy)[1].mean()) + 1e-9 for sortie in sorties]
