"""Real daemons fly the `sweep` scenario in real time, beside release 0.1.0, Gabriel and the simulator.

python -m benchmarks.sweep WORKLOAD_JSON TRACES STILLS RELEASE OUT

Needs root and the `bench` extra. WORKLOAD_JSON is a `[workloads]` table, STILLS a folder of JPEGs, and RELEASE a
checkout of 0.1.0. Each flight has one drone, its own edge and namespaces, and the links and poses of a simulated run.
Flights that OUT already holds are not flown again.
"""

import asyncio
import dataclasses
import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median

import click
import msgspec
import numpy as np
from msgspec.structs import replace

from benchmarks.real_sweep import GABRIELS, PRODUCT, RELEASE, Flown, Setup, copy_cost, fly
from benchmarks.replaying import link_traces
from uav_runtime.routing.cost import Weights
from uav_runtime.system.shipped import shipped_model
from uav_sitl.flights.pictures import find_pictures
from uav_training.policies import POLICIES, PolicyInputs
from uav_training.sim.conditions import World
from uav_training.sim.scenario import SWEEPS, Shrinking
from uav_training.sim.sweep.conditions import draw_sweep
from uav_training.sim.sweep.ground import late_and_photographed_m2

SYSTEMS = (PRODUCT, RELEASE, *GABRIELS)
SIMULATED_AS = {PRODUCT: "actor", RELEASE: "every-picture"}
SCENARIO = replace(SWEEPS["sweep"], drones=1, heat=None)  # The emulated board never throttles.
OUT_AND_BACK_S = 250.0
LONGEST_ON_THE_GROUND_S = 900


def conditions(traces, duration_s, run, scenario=SCENARIO):
    """The links and poses depend on the run alone, and not on the workload's times or sizes."""
    return draw_sweep(World(scenario, link_traces(traces)), duration_s, (0, 0, run), 0, LONGEST_ON_THE_GROUND_S)[0]


def flown(system, setup, traces, duration_s, run, out):
    folder = out / f"{system}-{run}"
    if not (kept := folder.with_name(f"{folder.name}.json")).exists():
        shutil.rmtree(folder, ignore_errors=True)
        kept.write_bytes(
            msgspec.json.encode(asyncio.run(fly(system, setup, conditions(traces, duration_s, run), folder)))
        )
    return msgspec.json.decode(kept.read_bytes(), type=Flown)


def real_figures(flight, real):
    """Late %, LTE MB, stills never examined, and seconds after landing."""
    looked_at = np.array([real.looked_at.get(still, np.inf) for still in range(len(flight.arrivals_s))])
    within_s = SCENARIO.workload.deadline_s
    late_m2, all_m2 = late_and_photographed_m2(flight.true_boxes, np.array(flight.arrivals_s), looked_at, within_s)
    after_s = max(0.0, *(at - flight.lanes.lands_at for at in real.examined_at.values()))
    return 100 * late_m2 / all_m2, real.lte_mb, len(looked_at) - len(real.examined_at), after_s


def as_measured(real, stills_mb, light):
    times = {"local_s": median(real.local_s), "edge_s": median(real.edge_s)}
    workload = replace(SCENARIO.workload, payload_mb=stills_mb, **times)
    return replace(SCENARIO, workload=workload, sweep=replace(SCENARIO.sweep, light=light))


def simulated_figures(policy, scenario, flight):
    inputs = PolicyInputs(shipped_model("actor.onnx"), Path(), 0)
    recipe = POLICIES[policy]
    if policy == SIMULATED_AS[RELEASE]:  # That release prices joules too, and so takes Wi-Fi more than the quickest.
        recipe = dataclasses.replace(recipe, weights=Weights())
    scores = recipe.sweep_fleet(scenario, [flight], inputs).run()
    return scores.late_pct, scores.lte_mb, scores.unexamined, scores.after_landing_s[0]


def show(rows, flown_h):
    print("| | Late %, by run | LTE MB, by run | MB an hour | Never examined | After landing, s |")
    print("|---" * 6 + "|")
    for name, runs in rows.items():
        late_pct, lte_mb, unexamined, after_s = zip(*runs, strict=True)
        by_run = " | ".join(", ".join(f"{each:.1f}" for each in column) for column in (late_pct, lte_mb))
        print(f"| {name} | {by_run} | {fmean(lte_mb) / flown_h:,.0f} | {sum(unexamined)} | {fmean(after_s):.0f} |")
    lte_mb = {name: sum(run[1] for run in runs) for name, runs in rows.items()}
    ours, theirs = f"{PRODUCT}, simulated", f"{RELEASE}, simulated"
    for name, other in ((PRODUCT, RELEASE), (ours, theirs), (ours, PRODUCT), (theirs, RELEASE)):
        if name in rows and other in rows:
            print(f"LTE data of {name} ÷ {other}: {lte_mb[name] / lte_mb[other]:.3f}")


@click.command(help=__doc__)
@click.argument("table")
@click.argument("traces", type=click.Path(exists=True))
@click.argument("stills", type=click.Path(exists=True, path_type=Path))
@click.argument("release", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("out", type=click.Path(resolve_path=True, path_type=Path))
@click.option("--runs", default=3, show_default=True)
@click.option("--seconds", "duration_s", default=OUT_AND_BACK_S, show_default=True, help="Of each flight.")
@click.option("--slowdown", default=20.0, show_default=True, help="Of the board, against one core of this machine.")
@click.option("--system", "systems", multiple=True, type=click.Choice(SYSTEMS), default=SYSTEMS, help="Repeatable.")
@click.option("--jobs", default=len(SYSTEMS), show_default=True, help="Flights at once.")
def main(table, traces, stills, release, out, runs, duration_s, slowdown, systems, jobs):
    setup = Setup(json.loads(table), find_pictures(stills), release, slowdown)
    out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = {
            (system, run): pool.submit(flown, system, setup, traces, duration_s, run, out)
            for run in range(runs)
            for system in systems
        }
    stills_mb, light = fmean(path.stat().st_size for path in setup.stills) / 1e6, Shrinking(*copy_cost(setup))
    print(f"Stills of {stills_mb:.2f} MB. A light copy keeps {light.kept:.2f} and takes the board {light.run_s:.2f} s.")
    rows = {}
    for (system, run), future in futures.items():
        real, flight = future.result(), conditions(traces, duration_s, run)
        rows.setdefault(system, []).append(real_figures(flight, real))
        if policy := SIMULATED_AS.get(system):
            scenario = as_measured(real, stills_mb, light)
            work = scenario.workload
            print(f"{system}, run {run}: {work.local_s:.1f} s on board, {work.edge_s:.2f} s at the edge")
            figures = simulated_figures(policy, scenario, conditions(traces, duration_s, run, scenario))
            rows.setdefault(f"{system}, simulated", []).append(figures)
    show(rows, (flight.lanes.lands_at - flight.lanes.takes_off_at) / 3600)


if __name__ == "__main__":
    main()
