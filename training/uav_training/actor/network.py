"""The actor as torch trains it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from uav_runtime.routing.observation import COST_FEATURES, FEATURES

HIDDEN = 64
GREEDY_SHARPNESS = 5.0  # at the start, a route predicted to cost a fifth more is tried 0.4 times as often


class ActorNetwork(nn.Module):
    """One hidden layer and a linear skip. Untrained, its best route is exactly the greedy rule's."""

    def __init__(self) -> None:
        super().__init__()
        inputs = len(FEATURES)
        skip = torch.zeros(inputs, 3)
        skip[list(COST_FEATURES), [0, 1, 2]] = -GREEDY_SHARPNESS
        self.w1 = nn.Parameter(torch.randn(inputs, HIDDEN) / inputs**0.5)
        self.b1 = nn.Parameter(torch.zeros(HIDDEN))
        self.w2 = nn.Parameter(torch.zeros(HIDDEN, 3))
        self.b2 = nn.Parameter(torch.zeros(3))
        self.skip = nn.Parameter(skip)

    def forward(self, observation: Tensor) -> Tensor:
        return torch.relu(observation @ self.w1 + self.b1) @ self.w2 + self.b2 + observation @ self.skip

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        return {name: weight.detach().numpy().copy() for name, weight in self.named_parameters()}
