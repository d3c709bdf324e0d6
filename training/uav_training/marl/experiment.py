"""The trainings and flights behind the paper's figures 2 to 5."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from msgspec import structs

from uav_training.baselines.crew import Crew
from uav_training.baselines.ground import Ground
from uav_training.baselines.methods import METHODS, Method
from uav_training.baselines.model import Settings
from uav_training.marl.system import Episode, Results, Setting
from uav_training.traces import Array

MARL = "paper-marl"
RIVALS = ("droo", "hotboot-dqn")
LEARNERS = ("single-ac", "single-dqn", "marl-dqn")
SWEEPS = {
    "drones": [Setting(drones=count) for count in (5, 15, 30, 50)],
    "distance_m": [Setting(drones=50, distance_m=metres) for metres in (50, 100, 200, 400)],
    "gigacycles": [Setting(drones=50, gigacycles=cycles) for cycles in (10, 25, 40)],
}
# In this channel, offloading gains little and a collision costs much, so other settings are worth trying.
CANDIDATES = {
    MARL: tuple(Settings(tolerance=tolerance) for tolerance in (0.2, 0.5, 1.0)),
    "droo": tuple(Settings(overlap=overlap, imitation_step=0.002) for overlap in (0.15, 0.4, 1.0)),
    "hotboot-dqn": tuple(Settings(tolerance=None, discount=discount, explore=0.0) for discount in (0.0, 0.5, 0.8)),
}
PUBLISHED = Settings(q_step=0.001)
VARIANTS = {  # figure 5
    "interval_s": [structs.replace(PUBLISHED, interval_s=seconds) for seconds in (1.0, 3.0, 6.0, 12.0)],
    "hidden": [structs.replace(PUBLISHED, hidden=units) for units in (16, 32, 64, 128, 256)],
    "steps": [
        structs.replace(PUBLISHED, actor_step=actor, critic_step=critic)
        for actor, critic in ((0.001, 0.01), (0.01, 0.1), (0.01, 0.001), (0.1, 0.01))
    ],
}
TASKS_PER_EPISODE = 30  # for each drone: about 600 s
TESTING, LEARNING = 14, 15  # random streams


@dataclass(frozen=True)
class Effort:
    seeds: int
    training_tasks: int  # on the ground, for each method and point
    test_tasks: int
    episodes: int  # of learning from scratch


FULL = Effort(seeds=3, training_tasks=8000, test_tasks=4500, episodes=48)
QUICK = Effort(seeds=2, training_tasks=3600, test_tasks=2000, episodes=24)


@dataclass(frozen=True)
class Measurements:
    tests: dict[Setting, dict[str, Results]]  # by method; each array is (seeds, episodes, drones, tasks)
    chosen: dict[Setting, dict[str, Settings]]
    curves: dict[tuple[str, Settings], Array]  # mean cost, (seeds, episodes)


def measure(effort: Effort, seed: int, say: Callable[[str], None]) -> Measurements:
    measured = Measurements({}, {}, {})
    for setting in dict.fromkeys(setting for sweep in SWEEPS.values() for setting in sweep):
        say(f"Training and testing at {setting}")
        measured.tests[setting], measured.chosen[setting] = {}, {}
        for name, candidates in CANDIDATES.items():
            method = replace(METHODS[name], candidates=candidates)
            measured.chosen[setting][name], measured.tests[setting][name] = _test(method, setting, effort, seed)
    variants = [(MARL, settings) for sweep in VARIANTS.values() for settings in sweep]
    runs = dict.fromkeys([*variants, *((name, PUBLISHED) for name in LEARNERS)])
    for number, (name, settings) in enumerate(runs, 1):
        say(f"Learning from scratch, {number} of {len(runs)}")
        curves = [_learn(METHODS[name], settings, effort.episodes, (seed, each)) for each in range(effort.seeds)]
        measured.curves[name, settings] = np.array(curves)
    return measured


def _test(method: Method, setting: Setting, effort: Effort, seed: int) -> tuple[Settings, Results]:
    def fly(crew: Crew, tasks: int, stream: Sequence[int]) -> Array:
        return Episode(setting, crew, tasks, stream).run().cost

    ground = Ground(method, setting.scenario, fly, effort.training_tasks, seed)
    settings, rng = next(iter(ground.trials())), np.random.default_rng(seed)
    episodes = range(ceil(effort.test_tasks / TASKS_PER_EPISODE / setting.drones))
    results = [
        [
            Episode(setting, method.crew(model, setting.scenario, rng), TASKS_PER_EPISODE, (seed, TESTING, each)).run()
            for each in episodes
        ]
        for model in (ground.train(settings, attempt + 1)[-1] for attempt in range(effort.seeds))
    ]
    return settings, Results(*np.moveaxis(np.array(results), 2, 0))


def _learn(method: Method, settings: Settings, episodes: int, seed: Sequence[int]) -> list[float]:
    """Algorithm 1 as printed, from random weights. The drones hover at new places in each episode."""
    setting, rng = Setting(), np.random.default_rng(seed)
    crew = method.crew(method.coach(settings, setting.scenario, rng).model, setting.scenario, rng)
    flights = (Episode(setting, crew, TASKS_PER_EPISODE, (*seed, LEARNING, each)) for each in range(episodes))
    with np.errstate(all="ignore"):  # steps that are too large make the weights overflow, which is a result
        return [float(flight.run().cost.mean()) for flight in flights]
