"""The paper's system model, equations 10 to 24, with nothing of the product in it.

It has no probes, acknowledgements or outages, which makes it fast enough for the hundreds of trainings that the
figures need. A test holds it to the fleet simulator on the same channel.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import NamedTuple

import numpy as np
from msgspec import structs

from uav_runtime.routing.cost import missed_latency_s
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ON_RADIOS, WIFI
from uav_training.papers import paper_channel
from uav_training.papers.baselines.learners import Agents, Decision, LinkReadings
from uav_training.sim.clock import Clock
from uav_training.sim.scenario import SCENARIOS, Scenario
from uav_training.sim.traces import Array
from uav_training.sim.true_link import DEFAULT_RTT_MS

PAPER = SCENARIOS["paper"]
RTT_S = (DEFAULT_RTT_MS[WIFI] / 1e3, DEFAULT_RTT_MS[LTE] / 1e3)


@dataclass(frozen=True)
class Setting:
    drones: int = PAPER.drones
    distance_m: float = paper_channel.DISTANCE_M  # the mean
    gigacycles: float = 25.0

    def __str__(self) -> str:
        return f"{self.drones} drones, {self.distance_m:g} m, {self.gigacycles:g} Gcycles"

    @property
    def scenario(self) -> Scenario:
        work, scale = PAPER.workload, self.gigacycles / Setting.gigacycles
        work = structs.replace(work, local_s=work.local_s * scale, edge_s=work.edge_s * scale)
        return structs.replace(PAPER, drones=self.drones, workload=work)


class TaskCosts(NamedTuple):
    """By drone and task."""

    cost: Array
    time_s: Array
    energy_j: Array


@dataclass(slots=True, eq=False)
class _PaperTask:
    decision: Decision
    index: int
    submitted_at: float
    unsent_mbit: float
    snr: float = 0.0  # quasi-static: fixed when its upload begins
    mbps: float = 0.0
    energy_j: float = 0.0


class PaperEpisode:
    def __init__(self, setting: Setting, agents: Agents, tasks: int, seed: Sequence[int], interference: bool) -> None:
        """`tasks` for each drone. The seed alone decides their arrivals and the channel.

        Without `interference`, each drone has its own links, as in the paper's testbed (section VI-A).
        """
        self.agents, self.scenario, self.clock, self._interference = agents, agents.scenario, Clock(), interference
        work, rng = self.scenario.workload, np.random.default_rng(seed)
        gaps_s = rng.uniform(*work.gap_s, (setting.drones, tasks))
        arrivals_s = gaps_s.cumsum(1) - gaps_s[:, :1] * rng.random((setting.drones, 1))
        blocks = ceil((arrivals_s.max() + work.deadline_s) / paper_channel.BLOCK_S) + 1
        self._places = [paper_channel.draw_snr(blocks, rng, setting.distance_m) for _ in range(setting.drones)]
        self._results = np.full((3, setting.drones, tasks), np.nan)
        self._unanswered = setting.drones * tasks
        self._free_at = [0.0] * setting.drones
        self._queues: dict[int, dict[int, deque[_PaperTask]]] = {WIFI: {}, LTE: {}}  # by route and drone; none is empty
        self._shared_at, self._due_at = {WIFI: 0.0, LTE: 0.0}, {WIFI: inf, LTE: inf}
        self._end_interval(0.0)
        for (drone, index), at in np.ndenumerate(arrivals_s):
            self.clock.at(float(at), self._submit, drone, index)

    def run(self) -> TaskCosts:
        self.clock.run_until(inf)
        return TaskCosts(*self._results)

    def _end_interval(self, now: float) -> None:
        """The state is collected once an interval (Algorithm 1, line 14)."""
        self.agents.end_interval()
        self._sensed_at = now
        self._senders = {
            route: {drone: queue[0].snr for drone, queue in queues.items()} for route, queues in self._queues.items()
        }
        if self._unanswered:
            self.clock.at(now + self.agents.settings.interval_s, self._end_interval)

    def _snr(self, drone: int, route: int, at: float) -> float:
        return float(self._places[drone][1][route][int(at / paper_channel.BLOCK_S)])

    def _readings(self, drone: int) -> LinkReadings:
        wifi, lte = (
            (
                self._snr(drone, route, self._sensed_at),
                self._interference * (sum(senders.values()) - senders.get(drone, 0.0)),
            )
            for route, senders in self._senders.items()
        )
        rates = (paper_channel.rate_mbps(WIFI, *wifi), paper_channel.rate_mbps(LTE, *lte))
        signals = (paper_channel.rsrq_db(*lte), paper_channel.rssi_dbm(wifi[0]))
        return LinkReadings(self._places[drone][0], *signals, rates, RTT_S, (0.0, 0.0))

    def _submit(self, now: float, drone: int, index: int) -> None:
        work = self.scenario.workload
        decision = self.agents.decide(drone, self._readings(drone), ON_BOARD | ON_RADIOS)
        task = _PaperTask(decision, index, now, 8 * work.payload_mb)
        if decision.route == LOCAL:
            done_at = max(self._free_at[drone], now) + work.local_s
            if done_at <= now + work.deadline_s:
                self._free_at[drone], task.energy_j = done_at, self.scenario.local_j
            self.clock.at(min(done_at, now + work.deadline_s), self._answer, task, done_at)
        else:
            self._advance(now, decision.route)
            self._queues[decision.route].setdefault(drone, deque()).append(task)
            self._share(now, decision.route)

    def _advance(self, now: float, route: int) -> None:
        took_s, self._shared_at[route] = now - self._shared_at[route], now
        for queue in self._queues[route].values():
            queue[0].unsent_mbit -= took_s * queue[0].mbps
            queue[0].energy_j += took_s * paper_channel.WATTS[route]

    def _share(self, now: float, route: int) -> None:
        """End the uploads that are whole or too late, and set the others' rates."""
        work, queues = self.scenario.workload, self._queues[route]
        for drone, queue in list(queues.items()):
            while queue and (queue[0].unsent_mbit < 1e-6 or now >= queue[0].submitted_at + work.deadline_s):
                task = queue.popleft()
                done_at = now + work.edge_s if task.unsent_mbit < 1e-6 else inf
                self.clock.at(max(now, min(done_at, task.submitted_at + work.deadline_s)), self._answer, task, done_at)
            if not queue:
                del queues[drone]
            elif not queue[0].snr:
                queue[0].snr = self._snr(drone, route, now)
        total, due_at = sum(queue[0].snr for queue in queues.values()), inf
        for task, *_ in queues.values():
            task.mbps = paper_channel.rate_mbps(route, task.snr, self._interference * (total - task.snr)) + 1e-12
            due_at = min(due_at, now + task.unsent_mbit / task.mbps, task.submitted_at + work.deadline_s)
        self._due_at[route] = due_at
        if queues:
            self.clock.at(due_at, self._on_time, route)

    def _on_time(self, now: float, route: int) -> None:
        if now == self._due_at[route]:
            self._advance(now, route)
            self._share(now, route)

    def _answer(self, now: float, task: _PaperTask, done_at: float) -> None:
        """A task that breaks its deadline (eq. 30) counts as it does in `eval`."""
        scenario, time_s = self.scenario, done_at - task.submitted_at
        cost, deadline_s = scenario.cost.of(time_s, task.energy_j), scenario.workload.deadline_s
        if time_s > deadline_s:
            cost, time_s = (
                scenario.cost.of_miss(deadline_s, task.energy_j, scenario.local_j),
                missed_latency_s(deadline_s),
            )
        self._results[:, task.decision.drone, task.index] = cost, time_s, task.energy_j
        self._unanswered -= 1
        self.agents.finished(task.decision, cost)
