"""Gives a simulated fleet the daemon's in-flight learning."""

from collections.abc import Sequence

from uav_runtime.config.files import LearningConfig
from uav_runtime.drone.peers.neighbours import dial_order, to_dial
from uav_runtime.learning.acting import Acting
from uav_runtime.learning.actor import Actor
from uav_runtime.learning.agent import Agent
from uav_runtime.routing.routes import LTE, WIFI
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.fleet import BaseFleet

INTERVAL_S = LearningConfig().interval_s


def attach(fleet: BaseFleet, actor: Actor, seed: int, consensus: bool = True) -> list[Agent]:
    """Call before `fleet.run`. Messages need a link that is up and count as data, but take no airtime or energy."""
    if actor.critics is None:
        return []
    count = len(fleet.drones)
    members = [
        _Member(drone, Agent(Acting(actor, seed * count + drone.number), fleet.scenario.cost)) for drone in fleet.drones
    ]
    for number, (member, others) in enumerate(zip(members, neighbours(count), strict=True)):
        member.neighbours = [members[other] for other in others] if consensus else []
        fleet.clock.at(INTERVAL_S * (1 + number / count), member.interval)  # drones keep no common time
    return [member.agent for member in members]


def neighbours(count: int) -> Sequence[Sequence[int]]:
    """Whom each drone dials or is dialled by."""
    names = [f"{number:04d}" for number in range(count)]
    dialled = [{int(other) for other in to_dial(dial_order(names, name), ())} for name in names]
    return [sorted(dialled[own] | {other for other in range(count) if own in dialled[other]}) for own in range(count)]


class _Member:
    def __init__(self, drone: SimulatedDrone, agent: Agent) -> None:
        self.agent = agent
        self.neighbours: list[_Member] = []
        self.name, self.message = str(drone.number), b""
        self._drone = drone
        self._reported = 0
        drone.router.policy = agent.acting

    def on(self, route: int) -> bool:
        link = self._drone.router.by_route[route]
        return link is not None and link.up

    def interval(self, now: float) -> None:
        tasks = self._drone.tasks
        while self._reported < len(tasks) and tasks[self._reported].status:
            if tasks[self._reported].observation:  # A try that the backlog routed has none.
                self.agent.finished(tasks[self._reported])
            self._reported += 1
        if self.on(WIFI):
            reached = [other for other in self.neighbours if other.on(WIFI)]
        elif self.on(LTE):  # Over LTE the edge gives it one neighbour's message in return for its own.
            reached = [other for other in self.neighbours if other.message and (other.on(WIFI) or other.on(LTE))][:1]
            for other in reached:
                self.agent.inbox.put(other.name, other.message, 0.0)
        else:
            reached = []
        self.message = self.agent.interval(len(reached))
        for other in reached:
            other.agent.inbox.put(self.name, self.message, 0.0)
        if self.on(LTE) and not self.on(WIFI):
            for message in (self.message, *(other.message for other in reached)):
                self._drone.connections[LTE].usage.note(len(message))
        if self._drone.on:
            self._drone.clock.at(now + INTERVAL_S, self.interval)
