"""Flies an actor's weights through the simulator and turns its decisions into training samples."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray

from uav_runtime.learning.network import Floats, Network
from uav_runtime.learning.update import allowed_routes
from uav_runtime.routing.forecast import MISS_AVERSION
from uav_runtime.routing.policy import Policy
from uav_runtime.routing.routes import LOCAL, LTE, WIFI, best_route
from uav_runtime.routing.steering import Steering
from uav_runtime.routing.task import Task
from uav_training.sim.conditions import Conditions, World, draw_flights
from uav_training.sim.fleet import MISSED, Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.randomise import TYPICAL_MBPS, missing_sensors, random_scenario
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array, Trace

TASKS_PER_EPISODE = 200  # short episodes: the links differ more between flights than within one
LONGEST_EPISODE_S = 400.0
# Each second that a task shares the air costs every rival up to a second; some would have switched route instead.
CROWDING_SHARE = 0.7
HINDSIGHT_FEATURES = 15
WORST_LOG_COST = 3.0  # what the critic is told of a link that is absent or dead


class ArrayPolicy:
    """An actor's weights in numpy. With a seed it samples from the scores' softmax; without, it takes the best."""

    def __init__(self, layers: Mapping[str, Floats], steering: dict[str, Floats], seed: int | None = None) -> None:
        self.layers, self.steering = layers, Steering(steering)
        self._network = Network(layers)
        self._random = None if seed is None else random.Random(seed)

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        scores = self._network(np.array(observation, np.float32)).tolist()
        if self._random:
            scores = [score - log(self._random.expovariate(1) + 1e-300) for score in scores]  # Gumbel noise
        return 1 << best_route(scores, mask), "actor"


@dataclass(frozen=True)
class Episode:
    """One short run of a fleet, with all that chance decides already drawn."""

    scenario: Scenario
    flights: list[Conditions]

    @property
    def cost_scale(self) -> float:
        """About what a task costs here, so that every fleet counts alike in training."""
        work, board, weights = self.scenario.workload, self.scenario.board, self.scenario.cost
        upload_s = 2 * work.payload_mb * 8 / TYPICAL_MBPS + 0.05
        by_radio = weights.of(upload_s + work.edge_s, upload_s * (board.wifi_w + board.lte_w) / 2)
        on_board = weights.of(work.local_s, self.scenario.local_j)
        return min(by_radio, on_board) + 1e-6

    def fly(self, policy: Policy, miss_weight: float = MISS_AVERSION) -> tuple[Fleet, Array]:
        """The landed fleet, and each task's scaled cost. By default a miss weighs as it does in the router."""
        fleet = Fleet(self.scenario, self.flights, policy, PRODUCT)
        outcome = fleet.run()
        return fleet, outcome.cost * np.where(outcome.route == MISSED, miss_weight, 1.0) / self.cost_scale

    def mean_cost(self, policy: Policy, miss_weight: float = MISS_AVERSION) -> float:
        return float(self.fly(policy, miss_weight)[1].mean()) + 1e-9


def draw_episodes(
    scenario: Scenario | None, traces: Mapping[int, Sequence[Trace]], tasks: int, seed: Sequence[int]
) -> Iterator[Episode]:
    """Episodes that hold at least `tasks` tasks in all. Without a scenario, each has a random one."""
    rng = np.random.default_rng(seed)
    while tasks > 0:
        fleet = scenario or random_scenario(rng)
        duration_s = max(min(TASKS_PER_EPISODE / fleet.tasks_per_s, LONGEST_EPISODE_S), 10 * fleet.workload.gap_s[1])
        flights = draw_flights(World(fleet, traces, missing_sensors(rng)), duration_s, (*seed, tasks))
        tasks -= sum(len(flight.arrivals_s) for flight in flights)
        yield Episode(fleet, flights)


@dataclass(frozen=True)
class TrainingSettings:
    command: str  # all the options that shape the result
    seed: int
    updates: int
    batch: int  # tasks flown for each update
    scenario: Scenario | None  # None: a random one for each episode
    traces: Mapping[int, Sequence[Trace]]

    def episodes(self, tasks: int, stream: int, *place: int) -> Iterator[Episode]:
        return draw_episodes(self.scenario, self.traces, tasks, (self.seed, stream, *place))


@dataclass(frozen=True)
class Trajectory:
    """One drone's decisions, in order."""

    observation: Array
    hindsight: Array  # for the critic alone
    mask: NDArray[np.bool_]
    route: NDArray[np.int64]
    cost: Array  # scaled, with what the task cost other drones


def trajectories(episode: Episode, policy: Policy) -> Iterator[Trajectory]:
    fleet, costs = episode.fly(policy)
    weights = episode.scenario.cost
    crowding = np.array([CROWDING_SHARE * weights.of(1.0, fleet.watts.get(route, 0.0)) for route in (LOCAL, WIFI, LTE)])
    everyone = [task for drone in fleet.drones for task in drone.tasks]
    for drone in fleet.drones:
        own, costs = costs[: len(drone.tasks)], costs[len(drone.tasks) :]
        harm = [crowding.dot(task.context.crowded_s) + weights.time * task.context.blocked_s for task in drone.tasks]
        decided = [index for index, task in enumerate(drone.tasks) if task.choice]
        tasks = [drone.tasks[index] for index in decided]
        if len(tasks) > 1:
            yield Trajectory(
                np.array([task.observation for task in tasks]),
                _hindsight(episode, drone.flight, np.array([task.submitted_at for task in tasks]), everyone),
                allowed_routes(np.array([task.mask for task in tasks])),
                np.array([task.choice.bit_length() - 1 for task in tasks]),
                (own + np.array(harm) / episode.cost_scale)[decided],
            )


def _hindsight(episode: Episode, flight: Conditions, times_s: Array, everyone: Sequence[Task]) -> Array:
    """What the links went on to carry, and how busy the fleet was.

    The choice affects none of it, so a critic that knows it takes luck out of the advantages without biasing them.
    """
    scenario, scale = episode.scenario, episode.cost_scale
    work, board, weights = scenario.workload, scenario.board, scenario.cost
    columns: list[Array | float] = [
        log(scenario.drones),
        log(weights.of(work.local_s, scenario.local_j) / scale + 1e-3),
        log(weights.of_miss(work.deadline_s, 0.0, scenario.local_j) / scale + 1e-3) / 2,
    ]
    for route, watts in ((WIFI, board.wifi_w), (LTE, board.lte_w)):
        if route not in flight.links:
            columns += [WORST_LOG_COST] * 4 + [0.0] * 2
            continue
        carried = flight.links[route].carried()
        for span_s in (work.deadline_s / 8, work.deadline_s / 2, work.deadline_s, 3 * sum(work.gap_s)):
            span_mb = (np.interp(times_s + span_s, *carried) - np.interp(times_s, *carried)) / 1e6
            upload_s = work.payload_mb * span_s / (span_mb + 1e-9)
            columns.append(np.minimum(np.log(upload_s * weights.of(1.0, watts) / scale + 1e-3), WORST_LOG_COST))
        rivals = [task for task in everyone if task.choice >> route & 1]
        begun = np.searchsorted(np.sort([task.submitted_at for task in rivals]), times_s - 1e-9)
        ended = np.searchsorted(np.sort([task.submitted_at + task.latency_s for task in rivals]), times_s)
        columns += [np.log1p(np.maximum(begun - ended, 0)), log(1 + scenario.tasks_per_s * work.payload_mb)]
    return np.column_stack(np.broadcast_arrays(*columns))
