"""The actor's corrections to the forecasts, and the cues that it makes them from. `cues` measures those.

A forecast takes the present rate to last and counts only its own task. Steering is trained on whole fleets' costs, so
it prices what the forecast cannot: how a link like this one tends to go on, and the air and time left to others.

The cues' fields are in the order of the rows of a model's stored weights, so that order must not change.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray


class Steer(msgspec.Struct, frozen=True):
    """Factors by which terms of the forecasts are multiplied."""

    rate: Sequence[float] = (1.0, 1.0, 1.0)  # by route
    watts: Sequence[float] = (1.0, 1.0, 1.0)  # by route: what a second of its air is taken to cost
    stake: float = 1.0  # of running late
    local_margin: float = 1.0  # that starting or stopping a local run must win by


class LinkCues(msgspec.Struct, gc=False):
    """They give one radio's `rate` and `watts`. Both radios use the same weights."""

    bias: float
    metered: float
    worth: float  # of offloading: a local run's cost over an upload's
    deadline: float  # its length; a dip that a long task can wait out may last for the whole of a short one
    age: float  # the share of the deadline that has passed
    deadline_by_age: float
    dip: float  # how far the rate is below the link's typical one
    metered_by_dip: float
    crowding: float  # how often other drones have claimed this radio lately
    deadline_by_crowding: float
    other_crowding: float  # the same for the other radio
    claimed: float  # whether other drones fill this radio now
    freshness: float  # of the last rate sample
    last_rate: float  # that sample, over the estimate
    signal_trend: float  # since that sample
    signal_promise: float  # the rate that the signal suggests, over the estimate
    headroom: float  # the rate, over the one that the deadline needs
    in_use: float  # whether the task's plan has this radio
    no_plan: float  # whether the task is new or waiting


class TaskCues(msgspec.Struct, gc=False):
    """They give `stake` and `local_margin`. Those that are also link cues mean the same here."""

    bias: float
    worth: float
    deadline: float
    age: float
    running: float  # whether it is running on board
    deadline_by_running: float
    crowding: float  # of both radios
    unsent: float  # the share of the payload that the edge lacks
    local_lateness: float  # by how much a local run begun now would miss the deadline
    headroom: float  # of both radios together


STRAIGHT = Steer()
SHAPES = {"link": (len(LinkCues.__struct_fields__), 2), "task": (len(TaskCues.__struct_fields__), 2)}


class Steering:
    """The log of each factor is linear in the cues: `link` times `LinkCues`, and `task` times `TaskCues`."""

    def __init__(self, weights: dict[str, NDArray[np.floating[Any]]]) -> None:
        shapes = {name: each.shape for name, each in weights.items() if np.isfinite(each).all()}
        if shapes != SHAPES:
            raise ValueError("its steering weights are not finite, or have the wrong shape")
        self.weights = weights
        self.link, self.task = (np.ascontiguousarray(weights[name].T, np.float64) for name in SHAPES)
