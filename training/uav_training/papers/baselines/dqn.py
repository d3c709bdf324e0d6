"""Deep Q-learning with a replay memory and a target network: alone, or averaged across the fleet."""

import msgspec
import numpy as np
from numpy.random import Generator

from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import ROUTES, Samples
from uav_runtime.routing.routes import best_route
from uav_training.papers.baselines.adam import Adam
from uav_training.papers.baselines.baseline import AgentSettings, Baseline, arrays_of
from uav_training.papers.baselines.learners import FEATURES, Agents, LinkReadings, Pretrainer
from uav_training.sim.scenario import Scenario

BATCH = 64
TARGET_EVERY = 50  # steps
FLIGHT_MEMORY, GROUND_MEMORY = 2000, 40_000  # samples
HOTBOOT_MEMORY = 500  # samples from the ground that each drone takes off with
EXPLORATION_HALF_LIFE = 40  # samples in memory
SAMPLES_PER_GROUND_STEP = 16
COLUMNS = 2 * FEATURES + 2  # of a memory: state, next state, route, reward


class QLearner:
    def __init__(self, q: Network, memory: Floats, capacity: int, discount: float, rng: Generator) -> None:
        self.q, self.memory, self._capacity, self._discount, self._rng = q, memory, capacity, discount, rng
        self._target = q.copy()
        self._optimiser = Adam(q.vector)

    def remember(self, samples: Samples) -> None:
        columns = [samples.observation, samples.next_state[:, :FEATURES], samples.route, samples.reward]
        self.memory = np.vstack([self.memory[-self._capacity :], np.column_stack(columns)], dtype=np.float32)

    def replay(self, step: float) -> None:
        batch = self.memory[self._rng.integers(len(self.memory), size=BATCH)]
        states, taken = batch[:, :FEATURES], batch[:, -2:-1] == np.arange(ROUTES)
        targets = batch[:, -1] + self._discount * self._target(batch[:, FEATURES:-2]).max(1)
        self._optimiser.climb(self.q.gradient(states, taken * (targets[:, None] - self.q(states)) / BATCH), step)
        if self._optimiser.steps % TARGET_EVERY == 0:
            self._target.vector[:] = self.q.vector


class SingleDqn(Agents):
    def start(self) -> None:
        memory, discount = self.baseline.arrays["memory"], self.settings.discount
        self.learners = [
            QLearner(self.baseline.network("q"), memory, FLIGHT_MEMORY, discount, self.rng)
            for _ in range(self.scenario.drones)
        ]

    def choose(self, drone: int, readings: LinkReadings, state: Floats, mask: int) -> int:
        learner = self.learners[drone]
        exploring = self.rng.random() < max(self.settings.explore, 0.5 ** (len(learner.memory) / EXPLORATION_HALF_LIFE))
        scores = (self.rng.random(ROUTES) if exploring else learner.q(state)).tolist()
        return best_route(scores, mask)

    def learn(self, samples: dict[int, Samples]) -> None:
        for drone, own in samples.items():
            self.learners[drone].remember(own)
            self.learners[drone].replay(self.settings.q_step)


class MarlDqn(SingleDqn):
    """The drones share their Q-values, by averaging their networks each interval."""

    def learn(self, samples: dict[int, Samples]) -> None:
        super().learn(samples)
        mean = np.mean([learner.q.vector for learner in self.learners], axis=0)
        for learner in self.learners:
            learner.q.vector[:] = mean


class DqnPretrainer(Pretrainer):
    def __init__(self, settings: AgentSettings, scenario: Scenario, rng: Generator) -> None:
        self.rng = rng
        q, memory = Network.random(FEATURES, settings.hidden, ROUTES, rng), np.zeros((0, COLUMNS), np.float32)
        self.learner = QLearner(q, memory, GROUND_MEMORY, settings.discount, rng)
        self.baseline = Baseline(settings, {"memory": memory, **arrays_of(q=q)})

    def to_fly(self, remaining: float) -> Baseline:
        explore = 0.02 + 0.3 * remaining**3
        return Baseline(msgspec.structs.replace(self.baseline.settings, explore=explore), self.baseline.arrays)

    def learn(self, samples: Samples, remaining: float) -> None:
        self.learner.remember(samples)
        for _ in range(1 + len(samples.route) // SAMPLES_PER_GROUND_STEP):
            self.learner.replay(self.baseline.settings.ground_step * remaining)
        memory = self.learner.memory
        self.baseline.arrays["memory"] = memory[self.rng.integers(len(memory), size=HOTBOOT_MEMORY)]
