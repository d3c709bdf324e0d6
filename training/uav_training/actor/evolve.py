"""Trains the steering by evolution strategies, on whole fleets' costs.

The router revises a task's plan many times a second, so a policy gradient would give any one revision next to no
credit. Instead each episode is flown twice, with the weights nudged one way and then the other. The difference in cost
holds all of the nudge's effects, including those on other drones.
"""

from collections.abc import Mapping
from math import log

import numpy as np

from uav_runtime.learning.network import Floats
from uav_runtime.routing.steering import SHAPES
from uav_training.actor.rollout import ArrayPolicy, TrainingSettings

EPISODE_STREAM, NUDGE_STREAM = 5, 6
BATCHES = 4  # in each update
NUDGE = 0.15
STEP = 0.55  # nudges, per episode and per unit of log cost
DECAY = 9e-4  # per unit of step: weights that the flights say nothing about go back to zero
MOST_STEPS = 60  # for one batch; the episodes of a larger one share them, or it would overshoot
LARGEST_EFFECT = 0.15  # of a nudge on an episode's log cost; a larger one is put down to luck

Arrays = dict[str, Floats]


def no_steering() -> Arrays:
    return {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}


def descent(
    settings: TrainingSettings, layers: Mapping[str, Floats], weights: Arrays, update: int, batch: int
) -> Arrays:
    """The change to `weights` that one batch of episodes asks for, under the actor with these `layers`."""
    rng, change = np.random.default_rng([settings.seed, NUDGE_STREAM, update, batch]), no_steering()
    flown = 0
    for episode in settings.episodes(settings.batch, EPISODE_STREAM, update, batch):
        flown += 1
        nudges = {name: rng.choice([-NUDGE, NUDGE], shape) for name, shape in SHAPES.items()}
        up, down = (
            episode.mean_cost(ArrayPolicy(layers, {name: weights[name] + sign * nudges[name] for name in SHAPES}))
            for sign in (1, -1)
        )
        effect = min(max(log(up / down) / 2, -LARGEST_EFFECT), LARGEST_EFFECT)
        for name in SHAPES:
            change[name] -= STEP * (effect * nudges[name] + DECAY * weights[name])
    return {name: each * min(MOST_STEPS / flown, 1.0) for name, each in change.items()}
