"""Tunes and trains every learned baseline for one scenario, in the fleet simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from uav_runtime.routing.policy import RULES
from uav_training.papers.baselines.baseline import save
from uav_training.papers.baselines.in_fleet import put_in_charge
from uav_training.papers.baselines.learners import Agents
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.pretraining import Pretraining
from uav_training.papers.baselines.shipped import baseline_path
from uav_training.sim.conditions import Conditions, World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PUBLISHED
from uav_training.sim.randomise import missing_sensors
from uav_training.sim.sweep.conditions import draw_sweep
from uav_training.sim.traces import Array

SEEDS = {"paper-marl": 5}  # the others get two
THINNED_STEP = 0.75  # of a footprint


def _one_lane(world: World, seed: Sequence[int]) -> Sequence[Conditions]:
    """A sweep's links, with about the stills that thinning would keep. Flying them as tasks is far quicker."""
    work, sweep = world.scenario.workload, world.scenario.sweep
    assert sweep
    gap_s = max(THINNED_STEP * sweep.footprint_m[1] / sweep.speed_mps, sum(work.gap_s) / 2)
    thinned = structs.replace(world.scenario, workload=structs.replace(work, gap_s=(gap_s, gap_s)))
    return draw_sweep(replace(world, scenario=thinned), sweep.lane_m / sweep.speed_mps + gap_s, seed, ground_s=0)


def train_all(world: World, tasks: int, seed: int, folder: Path, command: str) -> Iterator[tuple[str, list[float]]]:
    """Saves each method's best training in `folder`, and yields its name and learning curve."""
    scenario = world.scenario

    def fly(agents: Agents, each: int, stream: Sequence[int]) -> Array:
        equipped = replace(world, missing_sensors=missing_sensors(np.random.default_rng(stream)))
        if scenario.sweep:
            flights: Sequence[Conditions] = _one_lane(equipped, stream)
        else:
            flights = draw_flights(equipped, each * sum(scenario.workload.gap_s) / 2, stream)
        fleet = Fleet(scenario, flights, RULES["local"], PUBLISHED)
        put_in_charge(agents, fleet)
        return fleet.run().cost

    for name in dict.fromkeys(method.weights for method in METHODS.values()):
        pretraining = Pretraining(METHODS[name], scenario, fly, tasks, seed)
        trials = pretraining.trials()
        attempts = [pretraining.train(next(iter(trials)), attempt + 1) for attempt in range(SEEDS.get(name, 2))]
        costs = [pretraining.cost(stages[-1]) for stages in attempts]
        best = attempts[int(np.argmin(costs))]
        curve = [*map(pretraining.cost, best[:-1]), min(costs)]
        provenance = {
            "command": command,
            "seed": seed,
            "trials": [{"settings": settings, "cost": cost} for settings, cost in trials.items()],
            "cost_by_training_seed": costs,
            "cost_by_quarter": curve,
        }
        save(baseline_path(folder, name), best[-1], scenario, provenance)
        yield name, curve
