"""The trainings and flights behind the paper's figures 2 to 5."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from msgspec import structs

from uav_runtime.learning.network import Floats
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_training.papers.baselines.baseline import AgentSettings, Baseline
from uav_training.papers.baselines.learners import Agents, LinkReadings
from uav_training.papers.baselines.methods import METHODS, Method
from uav_training.papers.baselines.pretraining import Pretraining
from uav_training.papers.marl.system import PaperEpisode, Setting, TaskCosts
from uav_training.sim.scenario import Scenario
from uav_training.sim.traces import Array

MARL = "paper-marl"
RIVALS = ("droo", "hotboot-dqn")
LEARNERS = ("single-ac", "single-dqn", "marl-dqn")
SWEEPS = {
    "drones": [Setting(drones=count) for count in (5, 15, 30, 50)],
    "distance_m": [Setting(drones=50, distance_m=metres) for metres in (50, 100, 200, 400)],
    "gigacycles": [Setting(drones=50, gigacycles=cycles) for cycles in (10, 25, 40)],
}
FIXED_ROUTES = {"local": LOCAL, "wifi": WIFI, "lte": LTE}
TASKS_PER_EPISODE = 30  # for each drone: about 600 s
TESTING, LEARNING = 14, 15  # random streams


@dataclass(frozen=True)
class ChannelReading:
    """One way to settle what the paper leaves open."""

    interference: bool  # equations 10 and 11 have it, but the paper's testbed gives each agent its own links
    tolerance: float  # eq. 27's, in local costs, for the agents that learn from scratch
    candidates: dict[str, tuple[AgentSettings, ...]]  # by method: the settings tried in pretraining at each point

    @property
    def published(self) -> AgentSettings:
        return AgentSettings(tolerance=self.tolerance, q_step=0.001)

    @property
    def variants(self) -> dict[str, list[AgentSettings]]:
        """Figure 5."""
        vary = partial(structs.replace, self.published)
        steps = ((0.001, 0.01), (0.01, 0.1), (0.01, 0.001), (0.1, 0.01))
        return {
            "interval_s": [vary(interval_s=seconds) for seconds in (1.0, 3.0, 6.0, 12.0)],
            "hidden": [vary(hidden=units) for units in (16, 32, 64, 128, 256)],
            "steps": [vary(actor_step=actor, critic_step=critic) for actor, critic in steps],
        }


_HOTBOOT = tuple(AgentSettings(tolerance=None, discount=discount, explore=0.0) for discount in (0.0, 0.5, 0.8))
READINGS = {
    # Offloading gains little and a collision costs much, so wide tolerances and a cautious DROO are worth trying.
    "shared-air": ChannelReading(
        interference=True,
        tolerance=0.5,
        candidates={
            MARL: tuple(AgentSettings(tolerance=tolerance) for tolerance in (0.2, 0.5, 1.0)),
            "droo": tuple(AgentSettings(overlap=overlap, imitation_step=0.002) for overlap in (0.15, 0.4, 1.0)),
            "hotboot-dqn": _HOTBOOT,
        },
    ),
    # Offloading saves about 0.2 local costs, which eq. 27 rewards only if its tolerance is well below that.
    # DROO's cost model is told the truth, that uploads never overlap.
    "own-links": ChannelReading(
        interference=False,
        tolerance=0.05,
        candidates={
            MARL: (AgentSettings(tolerance=0.05),),
            "droo": (AgentSettings(overlap=0.0, imitation_step=0.002),),
            "hotboot-dqn": _HOTBOOT,
        },
    ),
}


@dataclass(frozen=True)
class MarlEffort:
    seeds: int
    training_tasks: int  # on the ground, for each method and point
    test_tasks: int
    episodes: int  # of learning from scratch


FULL = MarlEffort(seeds=3, training_tasks=8000, test_tasks=4500, episodes=48)
QUICK = MarlEffort(seeds=2, training_tasks=3600, test_tasks=2000, episodes=24)


@dataclass(frozen=True)
class MarlMeasurements:
    reading: ChannelReading
    tests: dict[Setting, dict[str, TaskCosts]]  # by method; each array is (seeds, episodes, drones, tasks)
    chosen: dict[Setting, dict[str, AgentSettings]]
    curves: dict[tuple[str, AgentSettings], Array]  # mean cost, (seeds, episodes)


class FixedRoute(Agents):
    """Sends every task the same way, to show what there is to learn."""

    def __init__(self, route: int, scenario: Scenario) -> None:
        super().__init__(Baseline(AgentSettings(), {}), scenario, np.random.default_rng(0))
        self.route = route

    def choose(self, drone: int, readings: LinkReadings, state: Floats, mask: int) -> int:
        return self.route


def measure(reading: ChannelReading, effort: MarlEffort, seed: int, say: Callable[[str], None]) -> MarlMeasurements:
    measured = MarlMeasurements(reading, {}, {}, {})
    for setting in dict.fromkeys(setting for sweep in SWEEPS.values() for setting in sweep):
        say(f"Training and testing at {setting}")
        measured.tests[setting], measured.chosen[setting] = {}, {}
        for name, candidates in reading.candidates.items():
            method = replace(METHODS[name], candidates=candidates)
            measured.chosen[setting][name], makers = _train(reading, method, setting, effort, seed)
            measured.tests[setting][name] = _test(reading, makers, setting, effort, seed)
    for name, route in FIXED_ROUTES.items():
        fixed = partial(FixedRoute, route, Setting().scenario)
        measured.tests[Setting()][name] = _test(reading, [fixed], Setting(), effort, seed)
    variants = [(MARL, settings) for sweep in reading.variants.values() for settings in sweep]
    runs = dict.fromkeys([*variants, *((name, reading.published) for name in LEARNERS)])
    for number, (name, settings) in enumerate(runs, 1):
        say(f"Learning from scratch, {number} of {len(runs)}")
        measured.curves[name, settings] = np.array(
            [_learn(reading, METHODS[name], settings, effort.episodes, (seed, each)) for each in range(effort.seeds)]
        )
    return measured


def _train(
    reading: ChannelReading, method: Method, setting: Setting, effort: MarlEffort, seed: int
) -> tuple[AgentSettings, list[Callable[[], Agents]]]:
    """The best of the method's settings, and for each training seed, a maker of freshly trained agents."""

    def fly(agents: Agents, tasks: int, stream: Sequence[int]) -> Array:
        return PaperEpisode(setting, agents, tasks, stream, reading.interference).run().cost

    pretraining = Pretraining(method, setting.scenario, fly, effort.training_tasks, seed)
    rng = np.random.default_rng(seed)
    settings = next(iter(pretraining.trials() if len(method.candidates) > 1 else method.candidates))
    trained = [pretraining.train(settings, attempt + 1)[-1] for attempt in range(effort.seeds)]
    return settings, [partial(method.agents, baseline, setting.scenario, rng) for baseline in trained]


def _test(
    reading: ChannelReading, makers: Sequence[Callable[[], Agents]], setting: Setting, effort: MarlEffort, seed: int
) -> TaskCosts:
    streams = [(seed, TESTING, each) for each in range(ceil(effort.test_tasks / TASKS_PER_EPISODE / setting.drones))]
    results = [
        [PaperEpisode(setting, make(), TASKS_PER_EPISODE, stream, reading.interference).run() for stream in streams]
        for make in makers
    ]
    return TaskCosts(*np.moveaxis(np.array(results), 2, 0))


def _learn(
    reading: ChannelReading, method: Method, settings: AgentSettings, episodes: int, seed: Sequence[int]
) -> list[float]:
    """Algorithm 1 as printed, from random weights. The drones hover at new places in each episode."""
    setting, rng = Setting(), np.random.default_rng(seed)
    agents = method.agents(method.pretrainer(settings, setting.scenario, rng).baseline, setting.scenario, rng)
    streams = ((*seed, LEARNING, each) for each in range(episodes))
    flights = (PaperEpisode(setting, agents, TASKS_PER_EPISODE, stream, reading.interference) for stream in streams)
    with np.errstate(all="ignore"):  # steps that are too large make the weights overflow, which is a result
        return [float(flight.run().cost.mean()) for flight in flights]
