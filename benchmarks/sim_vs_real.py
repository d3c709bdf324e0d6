"""The simulator against real daemons on the same flights: python -m benchmarks.sim_vs_real TRACES [RUNS [SECONDS]]

Four daemons and an edge run behind emulated radios on loopback. The workload sleeps for the scenario's edge time, and
the emulated board stretches that to its local time. Both scenarios run at once.
"""

import asyncio
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

from benchmarks.replaying import link_traces, replay
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.cost import missed_latency_s
from uav_runtime.system.shipped import shipped_model
from uav_sitl.bench import Bench
from uav_sitl.processes import amend_config
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import SCENARIOS


def sleep(payload):
    time.sleep(float(payload[:16]))


def fly_for_real(scenario, flights, edge=None):
    """Each task's cost and latency by the yardstick. `edge` is merged into the edge's config."""
    work, board = scenario.workload, scenario.board
    common = {"workloads": {"sleep": {"call": "benchmarks.sim_vs_real:sleep", "path": Path(__file__).parents[1]}}}
    settings = {"board": {"slowdown": work.local_s / work.edge_s, "local_w": board.local_w}}
    settings["cost"] = {name: getattr(scenario.cost, name) for name in ("time", "energy", "data")}
    payload = f"{work.edge_s:16f}".encode().ljust(round(work.payload_mb * 1e6), b"\0")

    async def fly(bench, drone, flight, warm, began):
        with drone.client() as client:

            async def task(index, route=None, deadline_s=work.deadline_s):
                result = await asyncio.wrap_future(client.submit("sleep", payload, deadline_s, route))
                if result.status == "ok":
                    return scenario.cost.of(result.latency_s, result.energy_j), result.latency_s
                return scenario.cost.of_miss(deadline_s, result.energy_j, scenario.local_j), missed_latency_s(
                    deadline_s
                )

            await asyncio.gather(task(0, "local", 60), task(0, "wifi", 60))  # simulated drones know their run times too
            await warm.wait()
            return await replay(bench, drone, flight, task, began.setdefault("at", time.monotonic()))

    async def fly_all(bench):
        warm, began = asyncio.Barrier(len(flights)), {}
        return await asyncio.gather(
            *(fly(bench, *pair, warm, began) for pair in zip(bench.drones, flights, strict=True))
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        Bench(Path(folder), len(flights), common=common, drone=settings) as bench,
    ):
        amend_config(bench.edge.config, {"workers": scenario.edge_workers, **(edge or {})})
        bench.drones[0].carriers["lte"].radio.air.capacity = scenario.cell_capacity  # all drones have the same air
        bench.start()
        return np.concatenate(asyncio.run(fly_all(bench)))


def compare(name, traces, runs, duration_s):
    scenario, real, simulated = SCENARIOS[name], [], []
    for run in range(runs):
        flights = draw_flights(World(scenario, link_traces(traces)), duration_s, [0, run])
        outcome = Fleet(scenario, flights, load_actor(shipped_model("actor.onnx")), PRODUCT).run()
        simulated.append(np.column_stack([outcome.cost, outcome.latency_s]))
        real.append(fly_for_real(scenario, flights))
    return np.concatenate(simulated), np.concatenate(real)


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True))
@click.argument("runs", default=3)
@click.argument("duration_s", metavar="[SECONDS]", default=120.0)
def main(traces, runs, duration_s):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        futures = {name: pool.submit(compare, name, traces, runs, duration_s) for name in ("search", "survey")}
        print("| | Tasks | Cost: simulated, real | Mean latency s: simulated, real |\n|---|---|---|---|")
        for name, future in futures.items():
            simulated, real = future.result()
            pairs = zip(simulated.mean(axis=0), real.mean(axis=0), strict=True)
            cells = [f"{ours:.3f}, {true:.3f} ({100 * (ours / true - 1):+.0f} %)" for ours, true in pairs]
            print(f"| `{name}` | {len(real)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
