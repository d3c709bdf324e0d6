"""Kingma and Ba's optimiser, so that the baselines learn in flight without torch."""

import numpy as np

from uav_runtime.learning.network import Floats


class Adam:
    def __init__(self, vector: Floats) -> None:
        self.vector = vector
        self.steps = 0
        self._mean, self._square = np.zeros_like(vector), np.zeros_like(vector)

    def climb(self, direction: Floats, step: float) -> None:
        """Changes `vector` in place."""
        self.steps += 1
        direction = direction + 1e-15  # or a dead unit's moments would decay into denormals, which are slow
        self._mean += 0.1 * (direction - self._mean)
        self._square += 0.001 * (direction * direction - self._square)
        step *= (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        self.vector += step * self._mean / (np.sqrt(self._square) + 1e-8)
