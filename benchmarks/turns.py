"""What uplink turns gain: python -m benchmarks.turns TRACES [--real] [--cell-capacity DRONES] [--runs N]

The shipped actor flies the same flights under each scheduler: in the simulator, or with `--real` as four real daemons
behind one emulated access point and one emulated cell.
"""

import argparse

import numpy as np
from msgspec.structs import replace

from benchmarks.replaying import link_traces, with_cell
from benchmarks.sim_vs_real import fly_for_real
from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.cost import missed_latency_s
from uav_runtime.system.shipped import shipped_model
from uav_training.evaluation.evaluate import EVALUATION_STREAM
from uav_training.papers.claims import gain_pct
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import MISSED, Fleet
from uav_training.sim.mechanisms import PRODUCT
from uav_training.sim.scenario import SCENARIOS

SCHEDULERS = ("none", "shortest-first", "dpg")


def simulate(scenario, flights):
    """Cost, latency, misses, and the cost if a radio drew its watts only for its share of the airtime."""
    fleet = Fleet(scenario, flights, load_actor(shipped_model("actor.onnx")), PRODUCT)
    outcome = fleet.run()
    tasks = [task for drone in fleet.drones for task in drone.tasks]
    spared_j = [
        min(sum(watts * task.context.yielded_s[route] for route, watts in fleet.watts.items()), task.radio_j)
        for task in tasks
    ]
    cost = outcome.cost.mean()
    missed_pct = 100 * np.mean(outcome.route == MISSED)
    return cost, outcome.latency_s.mean(), missed_pct, cost - scenario.cost.energy * np.mean(spared_j)


def fly(scenario, flights):
    cost, latency_s = fly_for_real(scenario, flights, {"scheduler": scenario.scheduler}).T
    return cost.mean(), latency_s.mean(), 100 * np.mean(latency_s == missed_latency_s(scenario.workload.deadline_s))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", help="a folder with wifi/ and lte/")
    parser.add_argument("--runs", type=int, default=35)
    parser.add_argument("--seconds", type=int, default=600, help="of each run")
    parser.add_argument("--cell-capacity", type=float, help="in place of the scenario's; inf is unshared")
    parser.add_argument("--real", action="store_true", help="real daemons, in real time")
    parser.add_argument("--scenarios", nargs="+", default=["survey", "search"], choices=list(SCENARIOS))
    parser.add_argument("--schedulers", nargs="+", default=SCHEDULERS[1:], choices=SCHEDULERS[1:])
    options = parser.parse_args()
    traces = link_traces(options.traces)
    print(
        "| | Scheduler | Cost | Mean latency s | Missed % | Gain % | With watts by airtime share |"
        + "\n"
        + "|---" * 7
        + "|"
    )
    for name in options.scenarios:
        world = World(with_cell(SCENARIOS[name], options.cell_capacity), traces)
        runs = [draw_flights(world, options.seconds, (0, EVALUATION_STREAM, run)) for run in range(options.runs)]
        results = {}
        for scheduler in ("none", *options.schedulers):
            scenario = replace(world.scenario, scheduler=scheduler)
            rows = results[scheduler] = np.array([(fly if options.real else simulate)(scenario, run) for run in runs])
            cells = [f"{value:.3f}" for value in rows.mean(axis=0)[:3]]
            if scheduler != "none":
                cells += [str(gain_pct(rows[:, at], results["none"][:, at])) for at in range(0, rows.shape[1], 3)]
            print(f"| `{name}` | {scheduler} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
