"""Sacco et al.'s actor-critic, with consensus and without. The steps are the product's own."""

import numpy as np
from numpy.random import Generator

from uav_runtime.learning import update
from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import ROUTES, Critics, Samples
from uav_runtime.routing.routes import best_route
from uav_training.papers.baselines.adam import Adam
from uav_training.papers.baselines.baseline import AgentSettings, Baseline, arrays_of
from uav_training.papers.baselines.learners import FEATURES, Agents, LinkReadings, Pretrainer, joined
from uav_training.sim.scenario import Scenario

BATCH = 64
PASSES = 4


def _critics(baseline: Baseline) -> Critics:
    return Critics(float(baseline.arrays["mean"][0]), baseline.network("value"), baseline.network("reward"))


class SingleAc(Agents):
    """Each drone learns alone."""

    def start(self) -> None:
        self.actors = [self.baseline.network("actor") for _ in range(self.scenario.drones)]
        self.critics = [_critics(self.baseline) for _ in self.actors]

    def choose(self, drone: int, readings: LinkReadings, state: Floats, mask: int) -> int:
        scores = (self.actors[drone](state) + self.rng.gumbel(size=ROUTES)).tolist()  # the best is a softmax draw
        return best_route(scores, mask)

    def learn(self, samples: dict[int, Samples]) -> None:
        settings = self.settings
        for drone, own in samples.items():
            update.step(self.actors[drone], self.critics[drone], own, settings.critic_step, settings.actor_step)


class PaperMarl(SingleAc):
    """Every drone hears every other, as in the paper, so a round of consensus leaves all with the same critics."""

    def start(self) -> None:
        super().start()
        self.agreed = self.critics[0].vector()
        self._routes = np.zeros((self.scenario.drones, ROUTES), np.float32)  # each drone's last choice
        self._heard, self._heard_total = self._routes.copy(), self._routes.sum(0)

    def choose(self, drone: int, readings: LinkReadings, state: Floats, mask: int) -> int:
        route = super().choose(drone, readings, state, mask)
        self._routes[drone] = 0
        self._routes[drone, route] = 1
        return route

    def shares(self, drone: int) -> Floats:
        shares: Floats = (self._heard_total - self._heard[drone]) / max(self.scenario.drones - 1, 1)
        return shares

    def end_interval(self) -> None:
        super().end_interval()
        self._heard, self._heard_total = self._routes.copy(), self._routes.sum(0)

    def learn(self, samples: dict[int, Samples]) -> None:
        # On a complete graph the Metropolis average is the mean, and only drones that took a step can move it.
        for drone in samples:
            self.critics[drone].assign(self.agreed)
        super().learn(samples)
        moves = sum(self.critics[drone].vector() - self.agreed for drone in samples)
        self.agreed = self.agreed + moves / self.scenario.drones


class AcPretrainer(Pretrainer):
    """Fits the critics by eq. 33 and 35, and the actor to the routes that R prefers, ever more sharply.

    From scratch, eq. 36 gives up local runs early, since they are seldom the best, and never finds the few states
    that need them. This start is better, and the paper's own steps carry on from it in flight.
    """

    def __init__(self, settings: AgentSettings, scenario: Scenario, rng: Generator) -> None:
        self.rng = rng
        self.actor = Network.random(FEATURES, settings.hidden, ROUTES, rng)
        value, reward = (Network.random(FEATURES + ROUTES, settings.hidden, outputs, rng) for outputs in (1, ROUTES))
        self.critics = Critics(0.0, value, reward)
        arrays = arrays_of(actor=self.actor, value=value, reward=reward)
        self.baseline = Baseline(settings, {"mean": np.zeros(1), **arrays})
        self._rounds: list[Samples] = []
        self._optimisers = [Adam(network.vector) for network in (self.actor, value, reward)]

    def learn(self, samples: Samples, remaining: float) -> None:
        critics, settings = self.critics, self.baseline.settings
        critics.mean += 0.3 * (float(samples.reward.mean()) - critics.mean)
        self.baseline.arrays["mean"][0] = critics.mean
        self._rounds.append(samples)
        columns = list(vars(joined(self._rounds[len(self._rounds) // 3 :])).values())
        heat = settings.heat * (remaining**2 + 0.02)
        for rows in self.rng.integers(len(columns[0]), size=(1 + PASSES * len(samples.route) // BATCH, BATCH)):
            batch = Samples(*(column[rows] for column in columns))
            wanted = update.probabilities(critics.reward(batch.state) / heat, batch.allowed)
            directions = (
                update.actor_direction(self.actor, batch, wanted),
                update.value_direction(critics, batch),
                update.reward_direction(critics, batch),
            )
            for optimiser, direction, share in zip(self._optimisers, directions, (3.0, 0.1, 1.0), strict=True):
                optimiser.climb(direction, share * settings.ground_step * remaining)
