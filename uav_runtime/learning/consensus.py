"""Averaging with neighbours."""

from collections.abc import Sequence
from math import inf

from uav_runtime.learning.network import Floats, length


def average(own: Floats, neighbours: Sequence[tuple[Floats, int]], reach: float = inf) -> Floats:
    """One round with Metropolis weights, which keep the fleet's mean on any graph.

    `neighbours` holds each one's vector and its own number of neighbours. One further away than `reach` pulls
    only as hard as if it stood at that distance.
    """
    result = own.copy()
    for vector, degree in neighbours:
        pull = vector - own
        distance = length(pull)
        result += pull * ((reach / distance if distance > reach else 1.0) / (1 + max(len(neighbours), degree)))
    return result
