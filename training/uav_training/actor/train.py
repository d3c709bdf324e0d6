"""The training loop: fly, learn, and keep the actor that does best on flights it never trained on.

PPO trains the first choice in this process, while others fly the steering's trials.
"""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import torch

from uav_runtime.common.errors import UserError
from uav_runtime.routing.policy import RULES, Policy
from uav_training.actor import evolve
from uav_training.actor.checkpoint import FILE_NAME, Checkpoint, arrays, load_checkpoint, tensors
from uav_training.actor.ppo import PpoLearner
from uav_training.actor.rollout import ArrayPolicy, TrainingSettings, trajectories
from uav_training.sim.parallel import mapping

TRAINING_STREAM, HELD_OUT_STREAM = 1, 2
CRITIC_ONLY_SHARE = 0.04  # of the updates: advantages mean little until the critic has learned
HELD_OUT_BATCHES = 3
CHECKS = (0.7, 0.85, 1.0)  # shares of the run; before these, the steps are so large that a good result is luck


def train(settings: TrainingSettings, folder: Path, resume: bool, processes: int = 1) -> Iterator[Checkpoint]:
    """Saves and yields after every update. A resumed run ends exactly as an unbroken one would, on any `processes`."""
    torch.set_num_threads(1)
    torch.manual_seed(settings.seed)
    learner = PpoLearner()
    state = _begin(settings, learner, folder, resume)
    yield state
    checked = {round(settings.updates * share) for share in CHECKS}
    with mapping(min(processes, evolve.BATCHES)) as spread:
        for update in range(state.updates + 1, settings.updates + 1):
            torch.manual_seed(seed := settings.seed * 1_000_003 + update)
            layers, steering = learner.actor.arrays(), arrays(state.steering)
            changes = spread(partial(evolve.descent, settings, layers, steering, update), range(evolve.BATCHES))

            explorer = ArrayPolicy(layers, steering, seed)
            episodes = settings.episodes(settings.batch, TRAINING_STREAM, update)
            pace = 1 - (update - 1) / settings.updates
            actor_pace = 0.0 if update <= CRITIC_ONLY_SHARE * settings.updates else pace
            learner.learn(
                [trajectory for episode in episodes for trajectory in trajectories(episode, explorer)], actor_pace
            )
            for change in changes:
                steering = {name: steering[name] + pace * change[name] for name in steering}
            state.steering = tensors(steering)

            if update in checked:
                ratio = held_out_ratio(settings, ArrayPolicy(learner.actor.arrays(), steering), state)
                if ratio < state.best_ratio:
                    state.best, state.best_steering = deepcopy(learner.actor.state_dict()), state.steering
                    state.best_update, state.best_ratio = update, ratio
            state.updates, state.learner, state.optimiser = update, learner.state_dict(), learner.optimiser.state_dict()
            state.save(folder)
            yield state


def _begin(settings: TrainingSettings, learner: PpoLearner, folder: Path, resume: bool) -> Checkpoint:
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


def held_out_ratio(settings: TrainingSettings, policy: Policy, state: Checkpoint) -> float:
    """Its cost over the greedy rule's. Each episode counts equally, so that one overloaded fleet cannot dominate."""

    def costs(policy: Policy) -> list[float]:
        return [
            each.mean_cost(policy) for each in settings.episodes(HELD_OUT_BATCHES * settings.batch, HELD_OUT_STREAM)
        ]

    state.greedy_costs = state.greedy_costs or costs(RULES["greedy"])
    return geometric_mean(cost / greedy for cost, greedy in zip(costs(policy), state.greedy_costs, strict=True))
