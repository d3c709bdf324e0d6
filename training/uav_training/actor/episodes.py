"""The short simulated flights on which an actor is trained and judged: of clients' tasks, and of sweeps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from uav_runtime.routing.cost import TINY
from uav_runtime.routing.forecast import MISS_AVERSION
from uav_runtime.routing.policy import Policy
from uav_training.sim.conditions import Conditions, World, draw_flights
from uav_training.sim.fleet import MISSED, Fleet
from uav_training.sim.fleet_learning import attach
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.randomise import missing_sensors, random_scenario, random_sweep
from uav_training.sim.scenario import Scenario
from uav_training.sim.sweep.conditions import SweepConditions, draw_sweep
from uav_training.sim.sweep.fleet import SweepFleet
from uav_training.sim.traces import Trace

TASKS_PER_EPISODE = 200  # short episodes: the links differ more between flights than within one
LONGEST_EPISODE_S = 400.0
SWEEP_LANES = 4  # out and back twice, so that the link map has something to tell
LONGEST_SWEEP_S = 1200.0
SWEEP_SHARE = 0.6  # of random episodes
# Added to a sweep's cost, so that a few megabytes on a flight that needs next to none do not count as a large share.
LEAST_MB_PER_H = 200.0

Kind = Literal["tasks", "sweeps"]


class Outcome(NamedTuple):
    cost: float  # what training keeps low
    missed_pct: float  # of the tasks' deadlines, or of a sweep's ground
    lte_mb_per_h: float


@dataclass(frozen=True)
class TaskEpisode:
    """One short run of a fleet, with all that chance decides already drawn."""

    kind: ClassVar[Kind] = "tasks"
    scenario: Scenario
    flights: list[Conditions]

    def fleet(self, policy: Policy) -> Fleet:
        return Fleet(self.scenario, self.flights, policy, PRODUCT)

    def fly(self, policy: Policy) -> Outcome:
        """The cost is a task's, on average. A miss weighs as it does in the router."""
        scores = self.fleet(policy).run()
        missed = scores.route == MISSED
        cost = float(np.mean(scores.cost * np.where(missed, MISS_AVERSION, 1.0))) + TINY
        return Outcome(cost, 100 * float(missed.mean()), scores.lte_mb_per_h)


@dataclass(frozen=True)
class SweepEpisode:
    kind: ClassVar[Kind] = "sweeps"
    scenario: Scenario
    flights: list[SweepConditions]

    def fly(self, policy: Policy) -> Outcome:
        """Every policy gets the link map, so that only the choices differ."""
        fleet = SweepFleet(self.scenario, self.flights, policy, PRODUCT)
        attach(fleet, None, 0, consensus=False)
        scores = fleet.run()
        return Outcome(scores.cost + LEAST_MB_PER_H, scores.late_pct, scores.lte_mb_per_h)


Episode = TaskEpisode | SweepEpisode


def draw_episodes(
    scenario: Scenario | None,
    traces: Mapping[int, Sequence[Trace]],
    pictures: int,
    seed: Sequence[int],
    sweep_share: float = SWEEP_SHARE,
) -> Iterator[Episode]:
    """Episodes that hold at least so many pictures in all. Without a scenario, each has a random one."""
    rng = np.random.default_rng(seed)
    while pictures > 0:
        fleet = scenario or (random_sweep if rng.random() < sweep_share else random_scenario)(rng)
        episode: Episode
        if sweep := fleet.sweep:
            duration_s = min(SWEEP_LANES * (sweep.lane_m + sweep.spacing_m) / sweep.speed_mps, LONGEST_SWEEP_S)
            duration_s = max(duration_s, 10 * fleet.workload.gap_s[1])
            episode = SweepEpisode(fleet, draw_sweep(World(fleet, traces), duration_s, (*seed, pictures), ground_s=0))
        else:
            duration_s = min(TASKS_PER_EPISODE / fleet.tasks_per_s, LONGEST_EPISODE_S)
            duration_s = max(duration_s, 10 * fleet.workload.gap_s[1])
            world = World(fleet, traces, missing_sensors(rng))
            episode = TaskEpisode(fleet, draw_flights(world, duration_s, (*seed, pictures)))
        pictures -= sum(len(flight.arrivals_s) for flight in episode.flights)
        yield episode


@dataclass(frozen=True)
class TrainingSettings:
    command: str  # all the options that shape the result
    seed: int
    updates: int
    batch: int  # pictures flown for each update
    scenario: Scenario | None  # None: a random one for each episode
    traces: Mapping[int, Sequence[Trace]]

    def episodes(self, pictures: int, stream: int, *place: int) -> Iterator[Episode]:
        return draw_episodes(self.scenario, self.traces, pictures, (self.seed, stream, *place))

    def task_episodes(self, pictures: int, stream: int) -> Iterator[TaskEpisode]:
        """A fleet that sweeps may have clients too, of which nothing is known."""
        scenario = None if self.scenario and self.scenario.sweep else self.scenario
        episodes = draw_episodes(scenario, self.traces, pictures, (self.seed, stream), sweep_share=0.0)
        return (episode for episode in episodes if isinstance(episode, TaskEpisode))
