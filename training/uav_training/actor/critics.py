"""Fits the critics that ship with an actor: µ, the differential V and R, all under that actor.

They keep the shipped critics' hidden layers, so that what a drone has learned in flight can still be added to them.
"""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import torch

from uav_runtime.learning.experience import reward_of, teaches
from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import ROUTES, Critics, critic_rows
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.routes import routes_in
from uav_training.actor.episodes import TaskEpisode
from uav_training.actor.network import ArrayPolicy
from uav_training.sim.fleet import Fleet

STREAM = 3  # of random flights, apart from those of evaluation and training
HIDDEN = 64
HORIZON = 8  # tasks; by then a drone's queues have forgotten a decision
STRAY_CHANCE = 0.08  # R must also know the routes that the actor shuns
ALONE_CHANCE = 0.3
EPOCHS, BATCH = 25, 256


class _Straying(ArrayPolicy):
    def __init__(self, layers: Mapping[str, Floats], seed: int) -> None:
        super().__init__(layers)
        self._chance = random.Random(seed)

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        if self._chance.random() < STRAY_CHANCE:
            mask = 1 << self._chance.choice(routes_in(mask))
        return super().choose(observation, mask)


def fit_critics(
    layers: Mapping[str, Floats], shipped: Critics | None, episodes: Iterable[TaskEpisode], seed: int
) -> Critics:
    torch.set_num_threads(1)
    rng, policy = np.random.default_rng(seed), _Straying(layers, seed)
    value, reward = (shipped.value, shipped.reward) if shipped else (_untrained(1, rng), _untrained(ROUTES, rng))
    features = len(reward.layers["w1"]) - ROUTES
    trajectories = [each for episode in episodes for each in _trajectories(episode.fleet(policy), features, rng)]
    rows, taken, rewards, values = (
        np.concatenate(column, dtype=np.float32) for column in zip(*trajectories, strict=True)
    )
    # An error matters in proportion to the cost, and cheap routes are the usual ones.
    rough = _regress(reward, rows, taken, rewards, rng)
    emphasis = 1 / (np.maximum(-rough(rows), 0) + 0.3) ** 2
    value = _regress(value, rows, np.ones((len(rows), 1), np.float32), values, rng)
    return Critics(float(rewards.mean()), value, _regress(reward, rows, taken * emphasis, rewards, rng))


def _untrained(outputs: int, rng: np.random.Generator) -> Network:
    return Network.random(len(FEATURES) + ROUTES, HIDDEN, outputs, rng, skip=True)


def _trajectories(
    fleet: Fleet, features: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """For each drone: the critics' rows, routes and rewards, and by how much the next rewards beat their mean."""
    fleet.run()
    flown = [tasks for drone in fleet.drones if (tasks := list(filter(teaches, drone.tasks)))]
    taken = [np.eye(ROUTES)[[task.choice.bit_length() - 1 for task in tasks]] for tasks in flown]
    for drone, tasks in enumerate(flown):
        others = [routes.mean(0) for other, routes in enumerate(taken) if other != drone]
        shares = np.mean(others, 0) if others and rng.random() > ALONE_CHANCE else np.zeros(ROUTES)
        rewards = np.array([reward_of(task, fleet.scenario.cost) for task in tasks])
        surplus = np.convolve(rewards - rewards.mean(), np.ones(HORIZON))[HORIZON - 1 :]
        yield (
            critic_rows(np.array([task.observation[:features] for task in tasks]), shares),
            taken[drone],
            rewards,
            surplus,
        )


def _regress(start: Network, rows: Floats, emphasis: Floats, targets: Floats, rng: np.random.Generator) -> Network:
    """Least squares on the output layer, with a weight for each row and output."""
    network = start.copy()
    head = torch.from_numpy(network.head)
    optimiser = torch.optim.AdamW([head], weight_decay=0.05)
    for epoch in range(EPOCHS):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(rows)), len(rows) // BATCH + 1):
            errors = (network(rows[batch]) - targets[batch, None]) * emphasis[batch]
            head.grad = torch.from_numpy(network.gradient(rows[batch], errors / len(batch))[-len(head) :])
            optimiser.step()
    return network
