"""The simulator's connections lose acknowledgements as real ones do."""

from dataclasses import replace

from tests.training.test_simulator import LONE, steady
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import LTE
from uav_runtime.routing.task import Redial
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet


def test_a_payload_whose_last_acknowledgement_was_lost_leaves_the_queue_and_runs_once():
    (flight,) = draw_flights(World(LONE), 30, [1])
    flight = replace(flight, links={LTE: steady(16)}, loss={}, arrivals_s=[3.0], edge_s=[2.0])
    fleet = Fleet(LONE, [flight], RULES["wifi-first"], Mechanisms(rescue=False))
    (drone,), now = fleet.drones, 3.0
    while not (drone.tasks and drone.tasks[0].context.transfer.whole):
        fleet.clock.run_until(now := now + 0.01)
    drone.catch_up(now)
    drone.router.commands.append(Redial(LTE))
    drone.obey(now)
    fleet.clock.run_until(now + 1.0)
    assert not drone.router.link(LTE).queue and drone.router.link(LTE).up
    assert not fleet.air.edge.queue.waiting
    fleet.run()
    assert drone.tasks[0].status == "ok"
