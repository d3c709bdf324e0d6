"""Tunes and trains every learned baseline for one scenario, in the fleet simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from uav_runtime.routing.policy import RULES
from uav_training.papers.baselines.in_fleet import seat
from uav_training.papers.baselines.learners import Crew
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.model import save
from uav_training.papers.baselines.shipped import model_path
from uav_training.papers.baselines.tuning import Ground
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.fleet import Fleet
from uav_training.sim.mechanisms import PUBLISHED
from uav_training.sim.randomise import missing_sensors
from uav_training.sim.traces import Array

SEEDS = {"paper-marl": 5}  # the others get two


def train_all(world: World, tasks: int, seed: int, folder: Path, command: str) -> Iterator[tuple[str, list[float]]]:
    """Saves each method's best training in `folder`, and yields its name and learning curve."""
    scenario = world.scenario

    def fly(crew: Crew, each: int, stream: Sequence[int]) -> Array:
        equipped = replace(world, missing_sensors=missing_sensors(np.random.default_rng(stream)))
        flights = draw_flights(equipped, each * sum(scenario.workload.gap_s) / 2, stream)
        fleet = Fleet(scenario, flights, RULES["local"], PUBLISHED)
        seat(crew, fleet)
        return fleet.run().cost

    for name in dict.fromkeys(method.weights for method in METHODS.values()):
        ground = Ground(METHODS[name], scenario, fly, tasks, seed)
        trials = ground.trials()
        attempts = [ground.train(next(iter(trials)), attempt + 1) for attempt in range(SEEDS.get(name, 2))]
        costs = [ground.cost(stages[-1]) for stages in attempts]
        best = attempts[int(np.argmin(costs))]
        curve = [*map(ground.cost, best[:-1]), min(costs)]
        provenance = {
            "command": command,
            "seed": seed,
            "trials": [{"settings": settings, "cost": cost} for settings, cost in trials.items()],
            "cost_by_training_seed": costs,
            "cost_by_quarter": curve,
        }
        save(model_path(folder, name), best[-1], scenario, provenance)
        yield name, curve
