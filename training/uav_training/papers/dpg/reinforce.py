"""The paper's trainer (section 4.2): REINFORCE, with the mean return of a job set's rollouts as the baseline."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from uav_runtime.scheduling.state import Ints
from uav_training.papers.dpg.env import BaseStation
from uav_training.papers.dpg.jobs import JobSet


@dataclass(frozen=True)
class DpgSettings:
    iterations: int
    seed: int = 0
    job_sets: int = 24  # drawn afresh for each iteration
    rollouts: int = 12  # the paper's N
    learning_rate: float = 0.005  # falls linearly to 0
    hidden: int = 32


class DpgNetwork(nn.Module):
    """Scores every job slot with the same weights, given a summary of all of them."""

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features, hidden)
        self.own = nn.Linear(hidden, hidden)
        self.others = nn.Linear(hidden, hidden)
        self.place = nn.Linear(hidden, 2)  # offload, or run locally
        self.wait = nn.Linear(hidden, 1)

    def forward(self, features: Tensor) -> Tensor:
        jobs = self.embed(features).relu() * features[:, :, :1]
        summary = self.others(jobs.mean(dim=1))
        place = self.place((self.own(jobs) + summary[:, None]).relu())
        return torch.cat([self.wait(summary.relu()), place.transpose(1, 2).flatten(1)], dim=1)

    @torch.no_grad()
    def act(self, station: BaseStation, rng: np.random.Generator | None = None) -> Ints:
        """Samples an allowed action, or without `rng` takes the likeliest."""
        scores = self(torch.from_numpy(station.features)).numpy()
        if rng is not None:
            scores = scores + rng.gumbel(size=scores.shape)  # the argmax is then a draw from the softmax
        actions: Ints = np.where(station.allowed, scores, -np.inf).argmax(axis=1)
        return actions


def train(
    station_type: type[BaseStation],
    draw: Callable[[np.random.Generator], JobSet],
    settings: DpgSettings,
    watch: Callable[[int, DpgNetwork], None] = lambda iteration, policy: None,
) -> DpgNetwork:
    """`watch` sees the policy after 0, 1, ... `settings.iterations` updates."""
    torch.set_num_threads(1)  # the networks are too small to gain from more, and a seed then repeats exactly
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    policy = DpgNetwork(station_type.feature_count, settings.hidden)
    optimiser = torch.optim.Adam(policy.parameters(), settings.learning_rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, settings.iterations)
    watch(0, policy)

    for iteration in range(1, settings.iterations + 1):
        # Play each job set N times.
        station = station_type([draw(rng) for _ in range(settings.job_sets)], settings.rollouts)
        steps = []
        while len(station.rows):
            actions = policy.act(station, rng)
            slot = station.now[station.rows].astype(int)
            steps.append((station.rows, slot, station.features, station.allowed, actions))
            station.step(actions)
        episode, slot, features, allowed, actions = (np.concatenate(column) for column in zip(*steps, strict=True))

        # The return from each time slot on (γ = 1), less its mean over the rollouts of the same job set.
        returns = station.rewards()[:, ::-1].cumsum(axis=1)[:, ::-1].reshape(settings.job_sets, settings.rollouts, -1)
        advantages = returns - returns.mean(axis=1, keepdims=True)
        advantages /= advantages[:, :, :1].std(axis=1, keepdims=True) + 1  # or crowded job sets drown out the rest
        advantage = torch.from_numpy(advantages.reshape(len(station.now), -1)[episode, slot])

        # Equation 9.
        scores = policy(torch.from_numpy(features)).masked_fill(torch.from_numpy(~allowed), -torch.inf)
        loss = (nn.functional.cross_entropy(scores, torch.from_numpy(actions), reduction="none") * advantage).mean()
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        watch(iteration, policy)
    return policy
