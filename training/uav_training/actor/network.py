"""The actor's weights in training, and a policy that flies them."""

from collections.abc import Mapping, Sequence

import numpy as np

from uav_runtime.learning.actor import INPUTS, Actor, Scorer
from uav_runtime.learning.network import Floats, Network
from uav_runtime.routing.observation import COST_FEATURES
from uav_runtime.routing.routes import CHOICES, ROUTE_NAMES

HIDDEN = 64
SHARPNESS = 5.0  # scores per unit of log price
LOOK_COSTS = [INPUTS.index(f"look_{name}_cost") for name in (*ROUTE_NAMES, "wait")]


def greedy_layers(shipped: Actor | None, seed: int) -> dict[str, Floats]:
    """Its best choice is exactly the greedy rule's. The hidden layer, which only learning in flight uses, is the
    shipped actor's if there is one."""
    layers = Network.random(len(INPUTS), HIDDEN, len(CHOICES), np.random.default_rng(seed), skip=True).layers
    if shipped:
        layers["w1"][:], layers["b1"][:] = 0.0, shipped.layers["b1"]
        layers["w1"][[INPUTS.index(name) for name in shipped.card.features]] = shipped.layers["w1"]
    for costs in COST_FEATURES, LOOK_COSTS:
        layers["skip"][list(costs), range(len(CHOICES))] = -SHARPNESS
    return layers


class ArrayPolicy(Scorer):
    """An actor's weights in numpy."""

    def __init__(self, layers: Mapping[str, Floats]) -> None:
        self._network = Network(layers)

    def score(self, inputs: Sequence[float]) -> list[float]:
        return self._network(np.array(inputs, np.float32)).tolist()  # type: ignore[no-any-return]
