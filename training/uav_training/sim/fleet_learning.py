"""Gives a simulated fleet the daemon's in-flight learning."""

from collections.abc import Sequence

from uav_runtime.config.files import LearningConfig
from uav_runtime.drone.peers.neighbours import dial_order, to_dial
from uav_runtime.learning.acting import Acting
from uav_runtime.learning.actor import Actor
from uav_runtime.learning.agent import Agent
from uav_runtime.learning.messages import map_in, with_map
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.routes import LTE, WIFI
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.fleet import BaseFleet
from uav_training.sim.sweep.drone import SweepDrone
from uav_training.sim.sweep.fleet import SweepFleet

INTERVAL_S = LearningConfig().interval_s


def attach(
    fleet: BaseFleet, actor: Actor | None, seed: int, consensus: bool = True, earlier: Sequence[bytes] = ()
) -> list[Agent]:
    """Call before `fleet.run`. Messages need a link that is up, and count as LTE data, but take no airtime or energy.

    In a sweep the drones get link maps, which begin as `earlier` if it is given. With no `actor` they learn only those.
    """
    count, members = len(fleet.drones), []
    for drone in fleet.drones:
        member = _Member(drone)
        if actor and actor.critics:
            member.agent = Agent(Acting(actor, seed * count + drone.number), fleet.scenario.cost)
            drone.router.policy = member.agent.acting
        if isinstance(drone, SweepDrone):
            drone.link_map = member.link_map = LinkMap()
            member.link_map.restore(earlier[drone.number] if earlier else b"", 0.0)
        members.append(member)
    for number, (member, others) in enumerate(zip(members, neighbours(count), strict=True)):
        member.neighbours = [members[other] for other in others] if consensus else []
        if member.agent or (member.link_map and consensus):
            fleet.clock.at(INTERVAL_S * (1 + number / count), member.interval)  # drones keep no common time
    return [member.agent for member in members if member.agent]


def saved_maps(fleet: SweepFleet) -> list[bytes]:
    """After `fleet.run`: what each drone would have on its card."""
    return [drone.link_map.saved(fleet.ends_at) if drone.link_map else b"" for drone in fleet.drones]


def neighbours(count: int) -> Sequence[Sequence[int]]:
    """Whom each drone dials or is dialled by."""
    names = [f"{number:04d}" for number in range(count)]
    dialled = [{int(other) for other in to_dial(dial_order(names, name), ())} for name in names]
    return [sorted(dialled[own] | {other for other in range(count) if own in dialled[other]}) for own in range(count)]


class _Member:
    def __init__(self, drone: SimulatedDrone) -> None:
        self.agent: Agent | None = None
        self.link_map: LinkMap | None = None
        self.neighbours: list[_Member] = []
        self.name, self.message = str(drone.number), b""
        self._drone = drone
        self._reported = self._relays = 0

    def on(self, route: int) -> bool:
        link = self._drone.router.by_route[route]
        return link is not None and link.up and self._drone.on

    def hear(self, other: "_Member", now: float) -> None:
        if self.link_map and (news := map_in(other.message)):
            self.link_map.hear(other.name, news, 0.0, now)
        if self.agent:
            self.agent.inbox.put(other.name, other.message, 0.0)

    def interval(self, now: float) -> None:
        tasks, reached = self._drone.tasks, []
        while self.agent and self._reported < len(tasks) and tasks[self._reported].status:
            self.agent.finished(tasks[self._reported])
            self._reported += 1
        if self.on(WIFI):
            reached = [other for other in self.neighbours if other.on(WIFI)]
        elif self.on(LTE):  # Over LTE the edge gives it one neighbour's message in return for its own.
            heard = [other for other in self.neighbours if other.message and (other.on(WIFI) or other.on(LTE))]
            if heard:
                reached = [heard[self._relays % len(heard)]]
                self._relays += bool(self.link_map)  # Any neighbour's critics will do, but each has its own places.
                self.hear(reached[0], now)
        critics = self.agent.interval(len(reached)) if self.agent else None
        self.message = with_map(critics, self.link_map.news(now) if self.link_map and self.neighbours else b"")
        for other in reached:
            other.hear(self, now)
        if self.on(LTE) and not self.on(WIFI) and self.neighbours:
            for message in (self.message, *(other.message for other in reached)):
                self._drone.connections[LTE].usage.note(len(message))
        if self._drone.on:
            self._drone.clock.at(now + INTERVAL_S, self.interval)
