"""Puts a baseline's agents in charge of a simulated fleet's first decisions."""

from collections.abc import Sequence

from uav_runtime.routing.policy import Policy
from uav_runtime.routing.senses import MBPS
from uav_runtime.routing.task import Task
from uav_training.papers.baselines.learners import Agents, Decision, LinkReadings
from uav_training.sim.drone import SimulatedDrone
from uav_training.sim.fleet import BaseFleet


def readings(drone: SimulatedDrone, now: float) -> LinkReadings:
    """From the drone's sensors and the router's own estimates."""
    senses = drone.flight.senses[int(now)]
    wifi, lte = (
        (link.rate.bps(now) / MBPS, link.rtt_s, link.loss) if link and link.up else (0.0, 1.0, 1.0)
        for link in drone.router.by_route[1:]
    )
    rates, rtts, losses = (wifi[0], lte[0]), (wifi[1], lte[1]), (wifi[2], lte[2])
    return LinkReadings(senses.distance_m, senses.rsrq_db, senses.rssi_dbm, rates, rtts, losses)


def put_in_charge(agents: Agents, fleet: BaseFleet) -> None:
    under_way: list[tuple[Task, Decision]] = []

    class AgentPolicy(Policy):
        def __init__(self, drone: SimulatedDrone) -> None:
            self.drone = drone

        def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
            task = next(reversed(self.drone.router.tasks.values()))  # the newest
            decision = agents.decide(self.drone.number, readings(self.drone, task.submitted_at), mask)
            under_way.append((task, decision))
            return 1 << decision.route, "baseline"

    def end_interval(now: float) -> None:
        for task, decision in under_way:
            if task.status is not None:
                agents.finished(decision, task.cost)
        under_way[:] = [pair for pair in under_way if pair[0].status is None]
        agents.end_interval()
        if now < fleet.ends_at:
            fleet.clock.at(min(now + agents.settings.interval_s, fleet.ends_at), end_interval)

    for drone in fleet.drones:
        drone.router.policy = AgentPolicy(drone)
    fleet.clock.at(0.0, end_interval)
