"""Fits the critics that ship with an actor: µ, the differential V and R, all under that actor.

PPO's own critic will not do: it is discounted, and knows things that no drone does.
"""

import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from uav_runtime.learning.experience import reward_of, teaches
from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import ROUTES, Critics, critic_rows
from uav_runtime.routing.routes import routes_in
from uav_training.actor.rollout import ArrayPolicy, Episode
from uav_training.sim.fleet import Fleet

STREAM = 3  # of random flights, apart from those of evaluation and training
HIDDEN = 64
HORIZON = 8  # tasks; by then a drone's queues have forgotten a decision
STRAY_CHANCE = 0.08  # R must also know the routes that the actor shuns
ALONE_CHANCE = 0.3
EPOCHS, BATCH = 25, 256


class _Straying(ArrayPolicy):
    def __init__(self, actor: ArrayPolicy, seed: int) -> None:
        super().__init__(actor.layers, actor.steering.weights)
        self._chance = random.Random(seed)

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        if self._chance.random() < STRAY_CHANCE:
            mask = 1 << self._chance.choice(routes_in(mask))
        return super().choose(observation, mask)


def fit_critics(actor: ArrayPolicy, episodes: Iterable[Episode], seed: int) -> Critics:
    torch.set_num_threads(1)
    rng, policy = np.random.default_rng(seed), _Straying(actor, seed)
    trajectories = [trajectory for episode in episodes for trajectory in _trajectories(episode.fly(policy)[0], rng)]
    rows, taken, rewards, values = (
        np.concatenate(column, dtype=np.float32) for column in zip(*trajectories, strict=True)
    )
    # An error matters in proportion to the cost, and cheap routes are the usual ones.
    rough = _regress(rows, taken, rewards, rng)
    emphasis = 1 / (np.maximum(-rough(rows), 0) + 0.3) ** 2
    value = _regress(rows, np.ones((len(rows), 1), np.float32), values, rng)
    return Critics(float(rewards.mean()), value, _regress(rows, taken * emphasis, rewards, rng))


def _trajectories(fleet: Fleet, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """For each drone: the critics' rows, routes and rewards, and by how much the next rewards beat their mean."""
    flown = [tasks for drone in fleet.drones if (tasks := list(filter(teaches, drone.tasks)))]
    taken = [np.eye(ROUTES)[[task.choice.bit_length() - 1 for task in tasks]] for tasks in flown]
    for drone, tasks in enumerate(flown):
        others = [routes.mean(0) for other, routes in enumerate(taken) if other != drone]
        shares = np.mean(others, 0) if others and rng.random() > ALONE_CHANCE else np.zeros(ROUTES)
        rewards = np.array([reward_of(task, fleet.scenario.cost) for task in tasks])
        surplus = np.convolve(rewards - rewards.mean(), np.ones(HORIZON))[HORIZON - 1 :]
        yield critic_rows(np.array([task.observation for task in tasks]), shares), taken[drone], rewards, surplus


def _regress(rows: Floats, emphasis: Floats, targets: Floats, rng: np.random.Generator) -> Network:
    """Least squares, with a weight for each row and output."""
    network = Network.random(rows.shape[1], HIDDEN, emphasis.shape[1], rng, skip=True)
    vector = torch.from_numpy(network.vector)
    optimiser = torch.optim.AdamW([vector], weight_decay=0.05)
    for epoch in range(EPOCHS):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(rows)), len(rows) // BATCH + 1):
            errors = (network(rows[batch]) - targets[batch, None]) * emphasis[batch]
            vector.grad = torch.from_numpy(network.gradient(rows[batch], errors / len(batch)))
            optimiser.step()
    return network
