"""Proximal policy optimisation of the actor, on costs: lower is better throughout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uav_runtime.routing.observation import FEATURES
from uav_training.actor.network import ActorNetwork
from uav_training.actor.rollout import HINDSIGHT_FEATURES, Trajectory

DISCOUNT = 0.8  # per task, since the effects of a choice last for a few tasks
GAE_LAMBDA = 0.6
CLIP = 0.2
EPOCHS = 4
MINIBATCH = 1024
ACTOR_STEP = 1.5e-3
CRITIC_STEP = 2e-3
ACTOR_DECAY = 0.05  # returns the actor to the greedy rule in cases that training does not meet
ENTROPY_BONUS = 0.003
CRITIC_HIDDEN = 96


class PpoLearner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor = ActorNetwork()
        self.critic = nn.Sequential(
            nn.Linear(len(FEATURES) + HINDSIGHT_FEATURES, CRITIC_HIDDEN),
            nn.ReLU(),
            nn.Linear(CRITIC_HIDDEN, CRITIC_HIDDEN),
            nn.ReLU(),
            nn.Linear(CRITIC_HIDDEN, 1),
        )
        groups: list[dict[str, Any]] = [
            {"params": [self.actor.w1, self.actor.w2], "weight_decay": ACTOR_DECAY},
            {"params": [self.actor.b1, self.actor.b2, self.actor.skip]},
            {"params": self.critic.parameters()},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=0.0)

    def learn(self, trajectories: Sequence[Trajectory], actor_pace: float) -> None:
        """One PPO update. `actor_pace` scales the actor's step size; at 0 only the critic learns."""
        for group, step in zip(self.optimiser.param_groups, [ACTOR_STEP * actor_pace] * 2 + [CRITIC_STEP], strict=True):
            group["lr"] = step
        observation, hindsight, mask, route, cost = (
            torch.from_numpy(np.concatenate([getattr(trajectory, name) for trajectory in trajectories]))
            for name in ("observation", "hindsight", "mask", "route", "cost")
        )
        observation, state = observation.float(), torch.cat([observation, hindsight], 1).float()
        last = np.cumsum([len(trajectory.cost) for trajectory in trajectories]) - 1
        with torch.no_grad():
            value = self._value(state)
            old_log_p = self._log_p(observation, mask).gather(1, route[:, None])[:, 0]
        regret = _regrets(cost.tolist(), value.tolist(), set(last.tolist()))
        target = value + regret
        # A flight is cut off and does not end, so its last task only gives a value to the one before it.
        rows = torch.from_numpy(np.delete(np.arange(len(cost)), last))
        regret = (regret - regret[rows].mean()) / (regret[rows].std(correction=0) + 1e-8)

        for _ in range(EPOCHS):
            for batch in rows[torch.randperm(len(rows))].tensor_split(max(len(rows) // MINIBATCH, 1)):
                log_p = self._log_p(observation[batch], mask[batch])
                ratio = (log_p.gather(1, route[batch, None])[:, 0] - old_log_p[batch]).exp()
                surrogate = torch.maximum(ratio * regret[batch], ratio.clamp(1 - CLIP, 1 + CLIP) * regret[batch])
                entropy = -(log_p.exp() * log_p).sum(1)
                error = (self._value(state[batch]) - target[batch]).square()
                self.optimiser.zero_grad()
                (surrogate - ENTROPY_BONUS * entropy + error).mean().backward()  # type: ignore[no-untyped-call]
                nn.utils.clip_grad_norm_(self.actor.parameters(), 0.5)
                nn.utils.clip_grad_norm_(self.critic.parameters(), 20.0)
                self.optimiser.step()

    def _value(self, state: Tensor) -> Tensor:
        per_task: Tensor = self.critic(state)[:, 0]
        return per_task / (1 - DISCOUNT)

    def _log_p(self, observation: Tensor, mask: Tensor) -> Tensor:
        return torch.log_softmax(self.actor(observation).masked_fill(~mask, -1e4), 1)


def _regrets(costs: list[float], values: list[float], last: set[int]) -> Tensor:
    """Generalised advantage estimates: how much more each choice led to than the critic expected."""
    regrets = [0.0] * len(costs)
    for index in reversed(range(len(costs))):
        if index not in last:
            surprise = costs[index] + DISCOUNT * values[index + 1] - values[index]
            regrets[index] = surprise + DISCOUNT * GAE_LAMBDA * regrets[index + 1]
    return torch.tensor(regrets)
