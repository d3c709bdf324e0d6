"""The policies that `eval` knows by name, each with the mechanisms that it runs under."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import RULES, InOrder, Policy
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_RADIOS, WIFI, routes_in
from uav_training.papers.baselines.foresight import foresee
from uav_training.papers.baselines.in_fleet import seat
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.model import load
from uav_training.papers.baselines.shipped import model_path
from uav_training.sim.conditions import Conditions
from uav_training.sim.fleet import Fleet
from uav_training.sim.fleet_learning import attach
from uav_training.sim.mechanisms import FIXED, PLAIN, PRODUCT, PUBLISHED, RESCUED
from uav_training.sim.scenario import Scenario

RESCUE_SUFFIX = "+rescue"


class Random(Policy):
    """Any route that is up."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return 1 << self._random.choice(routes_in(mask)), "random"


class Duplicate(Policy):
    """Every radio that is up, else local."""

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return mask & ON_RADIOS or ON_BOARD, "duplicate"


@dataclass(frozen=True)
class Kit:
    """What one run's policies are made from."""

    model: Path  # the actor's file
    baselines: Path  # the folder of trained baselines
    seed: int


@dataclass(frozen=True)
class Entrant:
    make: Callable[[Path, int], Policy]  # from the actor's file and the run's seed
    mechanisms: Mechanisms
    equip: Callable[[Fleet, Kit], None] = lambda fleet, kit: None  # adds whatever needs the whole fleet
    method: str | None = None  # the trained baseline that takes the policy's place
    reference: bool = False  # it knows what no drone could

    def fleet(self, scenario: Scenario, flights: Sequence[Conditions], kit: Kit) -> Fleet:
        fleet = Fleet(scenario, flights, self.make(kit.model, kit.seed), self.mechanisms)
        self.equip(fleet, kit)
        return fleet


def _learn_in_flight(fleet: Fleet, kit: Kit) -> None:
    attach(fleet, load_actor(kit.model), kit.seed)


def _seat_crew(method: str, fleet: Fleet, kit: Kit) -> None:
    model, _ = load(model_path(kit.baselines, method))
    seat(METHODS[method].crew(model, fleet.scenario, np.random.default_rng(kit.seed)), fleet)


_BASELINES = {
    **{
        name: Entrant(lambda model, seed: RULES["local"], PUBLISHED, partial(_seat_crew, name), method=name)
        for name in METHODS
    },
    "duplicate": Entrant(lambda model, seed: Duplicate(), PLAIN),
    "wifi-first": Entrant(lambda model, seed: RULES["wifi-first"], PLAIN),
    "local": Entrant(lambda model, seed: RULES["local"], PLAIN),
    "wifi": Entrant(lambda model, seed: InOrder("wifi", WIFI), FIXED),
    "lte": Entrant(lambda model, seed: InOrder("lte", LTE), FIXED),
    "random": Entrant(lambda model, seed: Random(seed), PLAIN),
}
POLICIES = {
    "actor": Entrant(lambda model, seed: load_actor(model), PRODUCT, _learn_in_flight),
    "actor-frozen": Entrant(lambda model, seed: load_actor(model), PRODUCT),
    "greedy": Entrant(lambda model, seed: RULES["greedy"], PRODUCT),
    **_BASELINES,
    **{name + RESCUE_SUFFIX: replace(entrant, mechanisms=RESCUED) for name, entrant in _BASELINES.items()},
    "foresight": Entrant(lambda model, seed: RULES["greedy"], PRODUCT, lambda fleet, _: foresee(fleet), reference=True),
}
DEFAULT_POLICIES = (
    *("actor", "greedy", "paper-marl", "paper-marl+rescue", "droo", "hotboot-dqn"),
    *("duplicate", "wifi-first", "local", "foresight"),
)
