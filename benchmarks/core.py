"""Times a warm routing decision and the fleet simulator, on one core: python benchmarks/core.py"""

import platform
import statistics
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from math import inf

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.ground.footprint import Footprint
from uav_runtime.learning.actor import Actor
from uav_runtime.routing.cost import FIELD_WEIGHTS, Weights
from uav_runtime.routing.router import MAX_TASKS, Router
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.runtimes import RunTimes, size_class
from uav_runtime.routing.task import Load, Probe, RunLocally, Shrink, StopLocally, Upload
from uav_runtime.system.shipped import shipped_model
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import SCENARIOS

DECISIONS = 20_000
SIZE = 300_000
WAITING, STILL, LIGHT = 10_000, 3_500_000, 1_400_000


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
        _print_centiles(name, samples)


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


def time_backlog(actor: Actor) -> None:
    """A sweep beyond Wi-Fi's range, so that each free moment of the board brings a choice about LTE."""
    router = Router(actor, {WIFI: 1.0, LTE: 2.5}, 4.6, FIELD_WEIGHTS, light=["bench"])
    for size in (STILL, LIGHT):
        router.run_times["bench", size_class(size)] = RunTimes(4.6, local_s=6.0, edge_s=0.3, best_edge_s=0.3)
    router.link_up(LTE, "edge", ["bench"], 0.06, 0.0)
    tracemalloc.start()
    for index in range(WAITING):
        router.add("bench", STILL, 0.0, 2.0 * (index - WAITING) - 600, _still(index - WAITING))
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    took_ns: dict[str, list[int]] = defaultdict(list)

    def timed(name: str, event: Callable[..., object], *args: object) -> None:
        began = time.thread_time_ns()
        event(*args)
        took_ns[name].append(time.thread_time_ns() - began)

    advance = router.backlog.advance
    router.backlog.advance = lambda now: timed("A decision", advance, now)  # type: ignore[method-assign]
    ends_at, shrinking = inf, False
    for step in range(DECISIONS):
        now = step / 2
        if step % 4 == 0:
            timed("Adding a picture, with its decision", router.add, "bench", STILL, now, now, _still(step // 4))
        if now >= ends_at:
            ends_at = inf
            router.shrunk(LIGHT, 0.5, 2.0, now) if shrinking else router.local_done(6.0, 28.0, now)
            timed("A decision for a free board", router.worker_ready, now)
        router.tick(now)
        while router.commands:
            match router.commands.pop(0):
                case Load(picture):
                    router.loaded(picture, None, now)
                case RunLocally():
                    ends_at, shrinking = now + 6.0, False
                case Shrink():
                    ends_at, shrinking = now + 0.5, True
                case StopLocally():
                    ends_at = now
                case Upload(route, task):
                    router.edge_done(route, task.id, 0.3, 0.0, now)
                case Probe(route):
                    router.probed(route, 0.06, 0.0, 0.0, now)
    print(f"With {WAITING:,} pictures waiting, at {held_bytes / WAITING:.0f} bytes each:")
    for name, samples in took_ns.items():
        _print_centiles(f"  {name}", samples)


def _still(index: int) -> Footprint:
    north_m = 24.0 * index
    return Footprint([(-40, north_m - 30), (40, north_m - 30), (40, north_m + 30), (-40, north_m + 30)], 0.02, 4.0)


def _print_centiles(name: str, samples_ns: list[int]) -> None:
    centiles = statistics.quantiles(samples_ns[len(samples_ns) // 10 :], n=100)
    print(f"{name}: median {centiles[49] / 1e3:.1f} µs, p99 {centiles[98] / 1e3:.1f} µs")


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
    time_backlog(shipped)
    time_simulator(shipped)
