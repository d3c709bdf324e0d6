"""Training and tuning a baseline before it flies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from uav_runtime.learning.update import Samples
from uav_training.papers.baselines.baseline import AgentSettings, Baseline
from uav_training.papers.baselines.learners import Agents, joined
from uav_training.papers.baselines.methods import Method
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array

TASKS_PER_ROUND = 600
TRIAL_SHARE = 1 / 3  # of a full training, for each candidate setting
STAGES = 4
TRAINING, HELD_OUT = 12, 13  # random streams, apart from those of `eval` and `train`

# Flies the agents in the run that the seed decides, with so many tasks for each drone, and returns the tasks' costs.
Fly = Callable[[Agents, int, Sequence[int]], Array]


@dataclass(frozen=True)
class Pretraining:
    method: Method
    scenario: Scenario
    fly: Fly
    tasks: int  # in a full training. A quarter as many are held out
    seed: int

    def train(self, settings: AgentSettings, attempt: int, share: float = 1.0) -> list[Baseline]:
        """The baseline before training, and after each of `STAGES` equal parts of it."""
        rng = np.random.default_rng([self.seed, attempt])
        pretrainer = self.method.pretrainer(settings, self.scenario, rng)
        each = int(np.clip(TASKS_PER_ROUND / 3 / self.scenario.drones, 6, 25))  # short flights: many different links
        flights = ceil(TASKS_PER_ROUND / each / self.scenario.drones)
        per_stage = ceil(self.tasks * share / STAGES / (flights * each * self.scenario.drones))
        stages = [pretrainer.baseline.copy()]
        for done in range(STAGES * per_stage):
            remaining = 1 - (done + 0.5) / (STAGES * per_stage)
            collected: list[Samples] = []
            for flight in range(flights):
                agents = self.method.agents(pretrainer.to_fly(remaining), self.scenario, rng, collected)
                self.fly(agents, each, (self.seed, TRAINING, attempt, done, flight))
            pretrainer.learn(joined(collected), remaining)
            if (done + 1) % per_stage == 0:
                stages.append(pretrainer.baseline.copy())
        return stages

    def cost(self, baseline: Baseline) -> float:
        """On held-out flights, the same for every baseline, learning in flight as published."""
        each, rng = 30, np.random.default_rng(self.seed)
        costs = [
            self.fly(self.method.agents(baseline, self.scenario, rng), each, (self.seed, HELD_OUT, flight)).ravel()
            for flight in range(ceil(self.tasks / 4 / each / self.scenario.drones))
        ]
        return float(np.concatenate(costs).mean())

    def trials(self) -> dict[AgentSettings, float]:
        """Each candidate's cost after a short training, the best first."""
        costs = {settings: self.cost(self.train(settings, 0, TRIAL_SHARE)[-1]) for settings in self.method.candidates}
        return dict(sorted(costs.items(), key=lambda item: item[1]))
