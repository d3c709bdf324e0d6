"""The fleet simulator as a PettingZoo parallel environment. docs/retraining/simulator.md is its manual."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from uav_runtime.common.errors import UserError
from uav_runtime.learning.network import Floats
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import RULES, InOrder
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.routing.task import Task
from uav_training.papers import paper_channel
from uav_training.papers.baselines import learners
from uav_training.papers.baselines.in_fleet import readings
from uav_training.recordings.trace_files import load_by_route
from uav_training.sim import channel as channel_model
from uav_training.sim.conditions import WARM_UP_S, World, draw_flights
from uav_training.sim.connection import WORKLOAD
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import load_scenario

CHANNELS = {"model": channel_model.fly, "paper": paper_channel.fly}
OBSERVATIONS = {"actor": len(FEATURES), "paper": learners.FEATURES}
LIMIT = 10.0  # features are scaled to about -1..1, and clipped here
STREAM = 11  # of random numbers, apart from those of `eval` and `train`

Infos = dict[str, dict[str, Any]]


class FleetEnv(ParallelEnv):  # type: ignore[misc]
    """An action is the route for the drone's tasks of the next step. A reward is minus the cost that came due in it."""

    metadata: ClassVar = {"name": "uav_fleet_v0", "render_modes": []}
    render_mode = None

    def __init__(
        self,
        scenario: str | Path = "search",
        *,
        channel: str = "model",
        wifi_traces: str | Path | None = None,
        lte_traces: str | Path | None = None,
        observation: str = "actor",
        mechanisms: Mechanisms = PRODUCT,
        duration_s: float = 600.0,
        step_s: float | None = None,
    ) -> None:
        for name, value, known in ("channel", channel, CHANNELS), ("observation", observation, OBSERVATIONS):
            if value not in known:
                raise UserError(f"{name} must be {' or '.join(map(repr, known))}, not {value!r}")
        traces = load_by_route(wifi_traces, lte_traces)
        if traces and channel == "paper":
            raise UserError("the paper's channel has no use for traces: give one or the other")
        self.world = World(load_scenario(str(scenario)), traces, channel=CHANNELS[channel])
        self.duration_s = duration_s
        self.step_s = sum(self.world.scenario.workload.gap_s) / 2 if step_s is None else step_s
        if not (0 < self.step_s < np.inf and 0 < duration_s < np.inf):
            raise UserError("duration_s and step_s must be above 0 and finite")
        self._channel, self._observation, self._mechanisms = channel, observation, mechanisms
        self.possible_agents = [f"drone_{number}" for number in range(self.world.scenario.drones)]
        self.agents: list[str] = []
        shape = (OBSERVATIONS[observation],)
        self.observation_spaces = {agent: Box(-LIMIT, LIMIT, shape) for agent in self.possible_agents}
        self.action_spaces = {agent: Discrete(len(ROUTE_NAMES)) for agent in self.possible_agents}
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> "Discrete[Any]":
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: object = None) -> tuple[dict[str, Floats], Infos]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        flights = draw_flights(self.world, self.duration_s, (int(self._rng.integers(2**32)), STREAM))
        self.fleet = Fleet(self.world.scenario, flights, RULES["local"], self._mechanisms)
        if self._channel == "paper":
            self.fleet.air.share = paper_channel.interfere
        self.agents = list(self.possible_agents)
        self._drones = dict(zip(self.agents, self.fleet.drones, strict=True))
        self._seen = dict.fromkeys(self.agents, 0)  # tasks
        self._unbilled: dict[str, list[Task]] = {agent: [] for agent in self.agents}
        self._probe_j = dict.fromkeys(self.agents, 0.0)
        return self._advance(WARM_UP_S)

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[dict[str, Floats], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        if not self.agents:
            raise UserError("no flight is under way: call reset() first")
        for agent, drone in self._drones.items():
            if agent not in actions or not self.action_spaces[agent].contains(actions[agent]):
                raise UserError(f"{agent} needs an action: 0 (local), 1 (Wi-Fi) or 2 (LTE), not {actions.get(agent)!r}")
            drone.router.policy = InOrder("agent", int(actions[agent]))
        # The last step also waits for the tasks still under way.
        last = self._now + self.step_s >= WARM_UP_S + self.duration_s
        observations, infos = self._advance(self.fleet.ends_at if last else self._now + self.step_s)
        rewards = {agent: -self._bill(agent, drone) for agent, drone in self._drones.items()}
        if last:
            self.agents = []
        return observations, rewards, dict.fromkeys(rewards, False), dict.fromkeys(rewards, last), infos

    def _advance(self, now: float) -> tuple[dict[str, Floats], Infos]:
        self._now, work = now, self.world.scenario.workload
        self.fleet.clock.run_until(now)
        observations, infos = {}, {}
        for agent, drone in self._drones.items():
            drone.catch_up(now)
            features, mask = drone.router.preview(WORKLOAD, round(work.payload_mb * 1e6), work.deadline_s, now)
            drone.obey(now)
            seen = features if self._observation == "actor" else readings(drone, now).state()
            observations[agent] = np.clip(seen, -LIMIT, LIMIT).astype(np.float32)
            infos[agent] = {"action_mask": (mask >> np.arange(len(ROUTE_NAMES)) & 1).astype(np.int8)}
        return observations, infos

    def _bill(self, agent: str, drone: SimulatedDrone) -> float:
        """The cost of the tasks answered since the last step, and of the probes."""
        probe_j = sum(link.probe_j for link in drone.router.links)
        weights = self.world.scenario.cost
        cost, self._probe_j[agent] = weights.of(0.0, probe_j - self._probe_j[agent]), probe_j
        tasks = self._unbilled[agent] + drone.tasks[self._seen[agent] :]
        self._unbilled[agent], self._seen[agent] = [task for task in tasks if task.status is None], len(drone.tasks)
        for task in tasks:
            if task.status is not None:  # Its own cost leaves shrinking out. A miss's seconds are fixed.
                cost += task.cost + weights.of(task.shrink_s if task.status == "ok" else 0.0, task.shrink_j)
        return cost


parallel_env = FleetEnv
