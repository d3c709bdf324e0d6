"""Trains the steering by evolution strategies, on whole fleets' costs.

A look changes a plan only until the next one, so a policy gradient would credit it with next to nothing. Flying each
sortie twice, with the weights nudged one way and then the other, measures all of a nudge's effects, on others too.
"""

from collections.abc import Mapping
from math import log

import numpy as np

from uav_runtime.learning.network import Floats
from uav_runtime.routing.steering import SHAPES
from uav_training.actor.rollout import ArrayPolicy, Settings

SORTIE_STREAM, NUDGE_STREAM = 5, 6
BATCHES = 4  # in each update
NUDGE = 0.15
STEP = 0.55  # nudges, per sortie and per unit of log cost
DECAY = 9e-4  # per unit of step: weights that the flights say nothing about go back to zero
MOST_STEPS = 60  # for one batch; the sorties of a larger one share them, or it would overshoot
LARGEST_EFFECT = 0.15  # of a nudge on a sortie's log cost; more is one flight's luck

Weights = dict[str, Floats]


def straight() -> Weights:
    return {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}


def descent(settings: Settings, layers: Mapping[str, Floats], weights: Weights, update: int, batch: int) -> Weights:
    """The change to `weights` that one batch of sorties asks for, under the actor with these `layers`."""
    rng, change = np.random.default_rng([settings.seed, NUDGE_STREAM, update, batch]), straight()
    flown = 0
    for sortie in settings.sorties(settings.batch, SORTIE_STREAM, update, batch):
        flown += 1
        nudges = {name: rng.choice([-NUDGE, NUDGE], shape) for name, shape in SHAPES.items()}
        up, down = (
            sortie.mean_cost(ArrayPolicy(layers, {name: weights[name] + sign * nudges[name] for name in SHAPES}))
            for sign in (1, -1)
        )
        effect = min(max(log(up / down) / 2, -LARGEST_EFFECT), LARGEST_EFFECT)
        for name in SHAPES:
            change[name] -= STEP * (effect * nudges[name] + DECAY * weights[name])
    return {name: each * min(MOST_STEPS / flown, 1.0) for name, each in change.items()}
