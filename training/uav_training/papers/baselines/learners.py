"""What the baselines have in common: the paper's state and reward, and a fleet's decisions turned into samples."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import log1p
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from uav_runtime.learning.network import Floats
from uav_runtime.learning.update import ROUTES, Samples, allowed_routes, critic_rows
from uav_training.papers.baselines.baseline import AgentSettings, Baseline
from uav_training.sim.scenario import Scenario

FEATURES = 9


class LinkReadings(NamedTuple):
    """Sacco et al., table I. Pairs are Wi-Fi, then LTE; None is unknown."""

    distance_m: float | None
    rsrq_db: float | None
    rssi_dbm: float | None
    rate_mbps: tuple[float, float]  # 0 for a link that is down
    rtt_s: tuple[float, float]
    loss: tuple[float | None, float | None]

    def state(self) -> Floats:
        """Centred and scaled. The state has no flag for an unknown reading, which shows as a middling one."""
        return np.array(
            [
                0.0 if self.distance_m is None else log1p(max(self.distance_m, 0)) - 5,
                0.0 if self.rsrq_db is None else (self.rsrq_db + 14) / 8,
                0.0 if self.rssi_dbm is None else (self.rssi_dbm + 65) / 15,
                *(rate_feature(mbps) for mbps in self.rate_mbps),
                *(min(rtt_s * 8, 2.0) for rtt_s in self.rtt_s),
                *(min((loss or 0.0) * 10, 2.0) for loss in self.loss),
            ],
            np.float32,
        )


def rate_feature(mbps: float) -> float:
    return 1.5 * (log1p(mbps) - 2.3)


def joined(parts: Iterable[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(slots=True)
class Decision:
    drone: int
    state: Floats
    mask: int
    route: int
    next_state: Floats | None = None  # at the drone's next decision
    cost: float | None = None


class Agents(ABC):
    """One method's agents, one on each drone, all starting from `baseline`.

    Whatever flies them calls `decide` for each task, `finished` with its cost, and `end_interval` on time.
    In pretraining they are given `collected`: they add their samples to it, and learn nothing themselves.
    """

    def __init__(
        self, baseline: Baseline, scenario: Scenario, rng: Generator, collected: list[Samples] | None = None
    ) -> None:
        self.baseline, self.settings = baseline, baseline.settings
        self.scenario, self.rng, self.collected = scenario, rng, collected
        self._local_cost = scenario.cost.of(scenario.workload.local_s, scenario.local_j) or 1.0
        self._latest: dict[int, Decision] = {}
        self._complete: defaultdict[int, list[Decision]] = defaultdict(list)
        self._utility: dict[int, float] = {}
        self.start()

    def start(self) -> None:  # noqa: B027
        """Give each drone its agent, if the method has any."""

    @abstractmethod
    def choose(self, drone: int, readings: LinkReadings, state: Floats, mask: int) -> int:
        """A route within `mask`."""

    def learn(self, samples: dict[int, Samples]) -> None:  # noqa: B027
        """Take one interval's steps for the drones that have samples, if the method learns from real costs."""

    def shares(self, drone: int) -> Floats:
        """What the drone knows of its neighbours' choices."""
        return np.zeros(ROUTES, np.float32)

    def decide(self, drone: int, readings: LinkReadings, mask: int) -> Decision:
        state = readings.state()
        if before := self._latest.get(drone):
            before.next_state = state
            if before.cost is not None:
                self._complete[drone].append(before)
        decision = self._latest[drone] = Decision(drone, state, mask, self.choose(drone, readings, state, mask))
        return decision

    def finished(self, decision: Decision, cost: float) -> None:
        decision.cost = cost
        if decision.next_state is not None:
            self._complete[decision.drone].append(decision)

    def end_interval(self) -> None:
        if self._complete:
            samples = {drone: self._samples(drone, decisions) for drone, decisions in self._complete.items()}
            self._complete.clear()
            if self.collected is None:
                self.learn(samples)
            else:
                self.collected += samples.values()

    def _samples(self, drone: int, decisions: list[Decision]) -> Samples:
        states = np.array([*(each.state for each in decisions), *(each.next_state for each in decisions)])
        rows, count = critic_rows(states, self.shares(drone)), len(decisions)
        return Samples(
            rows[:count],
            rows[count:],
            allowed_routes(np.array([each.mask for each in decisions])),
            np.array([each.route for each in decisions]),
            np.array(self._rewards(drone, [-(each.cost or 0.0) / self._local_cost for each in decisions]), np.float32),
        )

    def _rewards(self, drone: int, utilities: list[float]) -> list[float]:
        """Eq. 27. Pretraining compares task with task, not interval with interval, which makes credit less noisy."""
        tolerance = self.settings.tolerance
        if tolerance is None:
            return utilities
        rewards = []
        for group in [utilities] if self.collected is None else [[utility] for utility in utilities]:
            utility = sum(group) / len(group)
            change, self._utility[drone] = utility - self._utility.get(drone, utility), utility
            rewards += [float((change > tolerance) - (change < -tolerance))] * len(group)
        return rewards


class Pretrainer(ABC):
    """Trains one set of weights for a whole fleet before it flies. At first, `baseline` holds random weights."""

    baseline: Baseline

    @abstractmethod
    def __init__(self, settings: AgentSettings, scenario: Scenario, rng: Generator) -> None: ...

    @abstractmethod
    def learn(self, samples: Samples, remaining: float) -> None:
        """Learn from a round of flights. `remaining` falls from 1 to 0 over the training."""

    def to_fly(self, remaining: float) -> Baseline:
        """What the next round flies."""
        return self.baseline
