"""Trains the actor by evolution strategies, on whole fleets' costs.

A picture that waits is asked about again and again, and a task's route is revised, so a policy gradient would give any
one choice next to no credit. Instead each episode is flown twice, with the weights nudged one way and then the other.
The difference in cost holds all of the nudge's effects, including those on other drones.
"""

from collections.abc import Mapping, Sequence
from math import log

import numpy as np

from uav_runtime.learning.actor import INPUTS
from uav_runtime.learning.network import Floats
from uav_runtime.routing.backlog.choice import LOOK_FEATURES
from uav_runtime.routing.routes import CHOICES, LOCAL, LTE, WIFI
from uav_training.actor.episodes import Kind, TrainingSettings
from uav_training.actor.network import ArrayPolicy

EPISODE_STREAM, NUDGE_STREAM = 5, 6
PARTS = 4  # of each update's batch, which processes share
NUDGE = 0.3
STEP = 2.0  # nudges, per episode and per unit of log cost
MOST_STEPS = 15  # for one part; the episodes of a larger one share them, or it would overshoot
LARGEST_EFFECT = 0.15  # of a nudge on an episode's log cost; a larger one is put down to luck


def _weights_from(inputs: Mapping[int, Sequence[str]]) -> Floats:
    chosen = np.zeros((len(INPUTS), len(CHOICES)), np.float32)
    for choice, names in inputs.items():
        chosen[[INPUTS.index(name) for name in names], choice] = 1.0
    return chosen


# The weights of `skip` that each kind of episode trains. They are few, since an episode gives only one number.
_OF_RADIO = ("allowed", "risk", "crowding", "outage", "signal_trend")
TRAINED: dict[Kind, Floats] = {
    "tasks": _weights_from(
        {
            LOCAL: ("local_allowed", "local_risk", "local_time", "pace", "time_share"),
            WIFI: [f"wifi_{name}" for name in _OF_RADIO],
            LTE: [f"lte_{name}" for name in _OF_RADIO],
        }
    ),
    "sweeps": _weights_from({LTE: ["look", *LOOK_FEATURES[len(CHOICES) :]]}),  # all but the prices
}


def descent(settings: TrainingSettings, layers: Mapping[str, Floats], update: int, part: int) -> Floats:
    """The change to `skip` that one part of an update's episodes asks for."""
    rng, skip = np.random.default_rng([settings.seed, NUDGE_STREAM, update, part]), layers["skip"]
    change, flown = np.zeros_like(skip), 0
    for episode in settings.episodes(settings.batch // PARTS, EPISODE_STREAM, update, part):
        flown += 1
        nudge = TRAINED[episode.kind] * rng.choice([-NUDGE, NUDGE], skip.shape)
        up, down = (episode.fly(ArrayPolicy({**layers, "skip": skip + sign * nudge})).cost for sign in (1, -1))
        change -= STEP * min(max(log(up / down) / 2, -LARGEST_EFFECT), LARGEST_EFFECT) * nudge
    return change * min(MOST_STEPS / flown, 1.0)
