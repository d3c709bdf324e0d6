"""Times a warm routing decision and the fleet simulator, on one core: python benchmarks/core.py"""

import platform
import statistics
import time

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.learning.actor import Actor
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.router import MAX_TASKS, Router
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.system.shipped import shipped_model
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import SCENARIOS

DECISIONS = 20_000
SIZE = 300_000


def time_decisions(actor: Actor) -> None:
    router = Router(actor, {WIFI: 1.0, LTE: 2.5}, 4.6, Weights())
    router.run_times["bench", size_class(SIZE)] = RunTimes(4.6, local_s=0.45)
    for route, rtt_s in ((WIFI, 0.01), (LTE, 0.06)):
        router.link_up(route, "edge", ["bench"], rtt_s, 0.0)
    whole_ns, actor_ns = [], []
    for index in range(DECISIONS):
        now = index * 0.5
        began = time.perf_counter_ns()
        task = router.submit("bench", SIZE, 1.0, now)
        decided = time.perf_counter_ns()
        actor.choose(task.observation, task.mask)
        actor_ns.append(time.perf_counter_ns() - decided)
        whole_ns.append(decided - began)
        route = task.choice.bit_length() - 1
        router.acked(route, task.id, SIZE, now + 0.1)
        router.edge_done(route, task.id, 0.025, 0.0, now + 0.13)
        router.commands.clear()
    for name, samples in (("Router.submit with the ONNX actor", whole_ns), ("The actor alone", actor_ns)):
        centiles = statistics.quantiles(samples[DECISIONS // 10 :], n=100)
        print(f"{name}: median {centiles[49] / 1e3:.1f} µs, p99 {centiles[98] / 1e3:.1f} µs")


def time_reviews(actor: Actor) -> None:
    router = Router(actor, {WIFI: 1.0, LTE: 2.5}, 4.6, Weights())
    for route in (WIFI, LTE):
        router.link_up(route, "edge", ["bench"], 5.0, 0.0)  # so long a round trip that neither goes silent
    for _ in range(MAX_TASKS):
        router.submit("bench", SIZE, 1000.0, 0.0)
    began = time.process_time()
    for _ in range(100):
        router.tick(router.wake_at)
    print(f"A look at {len(router.tasks)} live tasks: {(time.process_time() - began) * 10:.2f} ms")


def time_simulator(actor: Actor) -> None:
    for name, scenario in SCENARIOS.items():
        began = time.process_time()
        tasks = 0
        for run in range(5):
            flights = draw_flights(World(scenario), 600, [run])
            tasks += len(Fleet(scenario, flights, actor, PRODUCT).run().cost)
        rate = tasks / (time.process_time() - began)
        print(
            f"Simulator, {name}, ONNX actor: {rate:,.0f} tasks a CPU second, {rate / scenario.tasks_per_s:,.0f}× life"
        )


if __name__ == "__main__":
    print(f"{platform.machine()}, Python {platform.python_version()}")
    shipped = load_actor(shipped_model("actor.onnx"))
    time_decisions(shipped)
    time_reviews(shipped)
    time_simulator(shipped)
