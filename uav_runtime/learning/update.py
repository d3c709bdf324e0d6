"""The critic and actor steps of Sacco et al., equations 33, 35 and 36, each averaged over an interval's samples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uav_runtime.learning.network import Floats, Network

ROUTES = 3
_ONE_HOT = np.eye(ROUTES, dtype=np.float32)


@dataclass
class Critics:
    """What drones average. Both networks take `critic_rows`."""

    mean: float  # µ, the average reward
    value: Network  # V(s; v): one output
    reward: Network  # R(s, a; λ): one output for each route

    def copy(self) -> "Critics":
        return Critics(self.mean, self.value.copy(), self.reward.copy())

    def vector(self) -> Floats:
        return np.concatenate([[self.mean], self.value.vector, self.reward.vector], dtype=np.float32)

    def assign(self, vector: Floats) -> None:
        self.mean = float(vector[0])
        self.value.vector[:], self.reward.vector[:] = np.split(vector[1:], [self.value.vector.size])


@dataclass(frozen=True)
class Samples:
    """One row for each finished task."""

    state: Floats  # `critic_rows` at its first decision
    next_state: Floats  # the same at the drone's next decision
    allowed: NDArray[np.bool_]  # by route. A task with one route allowed, such as a pinned one, moves no actor
    route: NDArray[np.intp]
    reward: Floats

    def __getitem__(self, rows: slice) -> "Samples":
        return Samples(self.state[rows], self.next_state[rows], self.allowed[rows], self.route[rows], self.reward[rows])

    @property
    def observation(self) -> Floats:
        return self.state[:, :-ROUTES]

    @property
    def taken(self) -> Floats:
        return _ONE_HOT[self.route]


def critic_rows(observations: Floats, shares: Floats) -> Floats:
    """The drone's own observations, then its neighbours' share of each route (zeros for a drone alone)."""
    return np.hstack([observations, np.broadcast_to(shares, (len(observations), ROUTES))], dtype=np.float32)


def allowed_routes(masks: NDArray[np.intp]) -> NDArray[np.bool_]:
    return masks[:, None] >> np.arange(ROUTES) & 1 > 0


def probabilities(scores: Floats, allowed: NDArray[np.bool_]) -> Floats:
    masked = np.where(allowed, scores, -np.inf)
    odds: Floats = np.exp(masked - masked.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)  # type: ignore[no-any-return]


def td_errors(critics: Critics, samples: Samples, reward: Floats) -> Floats:
    return reward - critics.mean + (critics.value(samples.next_state) - critics.value(samples.state))[:, 0]


def expected_rewards(critics: Critics, samples: Samples) -> Floats:
    return critics.reward(samples.state)[np.arange(len(samples.route)), samples.route]


def value_direction(critics: Critics, samples: Samples) -> Floats:
    """Eq. 33: δ ∇V."""
    errors = td_errors(critics, samples, samples.reward)
    return critics.value.gradient(samples.state, errors[:, None] / len(errors))


def reward_direction(critics: Critics, samples: Samples) -> Floats:
    """Eq. 35: (r - R) ∇R."""
    errors = samples.reward - expected_rewards(critics, samples)
    return critics.reward.gradient(samples.state, samples.taken * errors[:, None] / len(errors))


def actor_direction(actor: Network, samples: Samples, advantages: Floats) -> Floats:
    """Eq. 36: the sum over routes of `advantages` times ∇ log π, which is masked."""
    chances = probabilities(actor(samples.observation), samples.allowed)
    weights = advantages - chances * advantages.sum(1, keepdims=True)
    return actor.gradient(samples.observation, weights / len(weights))


def step(actor: Network, critics: Critics, samples: Samples, critic_step: float, actor_step: float) -> None:
    """One interval of the paper's Algorithm 1, up to its consensus step. Changes the weights in place."""
    advantages = samples.taken * td_errors(critics, samples, expected_rewards(critics, samples))[:, None]
    value, reward = value_direction(critics, samples), reward_direction(critics, samples)
    actor.vector += actor_step * actor_direction(actor, samples, advantages)
    critics.value.vector += critic_step * value
    critics.reward.vector += critic_step * reward
    critics.mean += critic_step * (float(samples.reward.mean()) - critics.mean)
