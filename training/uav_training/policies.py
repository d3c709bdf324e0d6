"""The policies that `eval` knows by name, each with the mechanisms that it runs under."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.routing.backlog.rules import BASELINES, BacklogRules
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.policy import RULES, InOrder, Policy
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_RADIOS, WIFI, routes_in
from uav_training.papers.baselines.baseline import load
from uav_training.papers.baselines.foresight import foresee
from uav_training.papers.baselines.in_fleet import put_in_charge
from uav_training.papers.baselines.methods import METHODS
from uav_training.papers.baselines.shipped import baseline_path
from uav_training.sim.conditions import Conditions
from uav_training.sim.fleet import BaseFleet, Fleet
from uav_training.sim.fleet_learning import attach
from uav_training.sim.mechanisms import FIXED, PLAIN, PRODUCT, PUBLISHED, RESCUED
from uav_training.sim.scenario import Scenario
from uav_training.sim.sweep.conditions import SweepConditions
from uav_training.sim.sweep.fleet import SweepFleet
from uav_training.sim.sweep.tuned import tuned_rules

RESCUE_SUFFIX = "+rescue"
QUICKEST = Weights(time=1.0, energy=0.0)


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
class PolicyInputs:
    """What one run's policies are made from."""

    model: Path  # the actor's file
    baselines: Path  # the folder of trained baselines
    seed: int
    maps: Sequence[bytes] = ()  # by drone, from an earlier flight


@dataclass(frozen=True)
class PolicyRecipe:
    """How to make a simulated fleet that flies one policy."""

    mechanisms: Mechanisms
    make: Callable[[Path, int], Policy]  # from the actor's file and the run's seed
    equip: Callable[[BaseFleet, PolicyInputs], None] = lambda fleet, inputs: None  # adds whatever needs the whole fleet
    method: str | None = None  # the trained baseline that takes the policy's place
    reference: bool = False  # it knows what no drone could
    backlog: Callable[[Scenario], BacklogRules] = lambda scenario: BacklogRules()  # for a sweep
    weights: Weights | None = None  # in a sweep, in place of the scenario's
    sweeps_only: bool = False
    earlier_ground: Literal["same", "other"] | None = None  # of the flight whose maps it takes off with

    def flies(self, scenario: Scenario) -> bool:
        return not (self.reference if scenario.sweep else self.sweeps_only)

    def fleet(self, scenario: Scenario, flights: Sequence[Conditions], inputs: PolicyInputs) -> Fleet:
        fleet = Fleet(scenario, flights, self.make(inputs.model, inputs.seed), self.mechanisms)
        self.equip(fleet, inputs)
        return fleet

    def sweep_fleet(self, scenario: Scenario, flights: Sequence[SweepConditions], inputs: PolicyInputs) -> SweepFleet:
        policy = self.make(inputs.model, inputs.seed)
        fleet = SweepFleet(scenario, flights, policy, self.mechanisms, self.backlog(scenario), self.weights)
        self.equip(fleet, inputs)
        return fleet


def _learn_in_flight(fleet: BaseFleet, inputs: PolicyInputs, consensus: bool = True) -> None:
    attach(fleet, load_actor(inputs.model), inputs.seed, consensus, inputs.maps)


def _learn_places(fleet: BaseFleet, inputs: PolicyInputs) -> None:
    attach(fleet, None, inputs.seed)


def _use_baseline(method: str, fleet: BaseFleet, inputs: PolicyInputs) -> None:
    baseline, _ = load(baseline_path(inputs.baselines, method))
    put_in_charge(METHODS[method].agents(baseline, fleet.scenario, np.random.default_rng(inputs.seed)), fleet)


_ACTOR = PolicyRecipe(PRODUCT, lambda model, seed: load_actor(model), _learn_in_flight)
_GREEDY = PolicyRecipe(PRODUCT, lambda *_: RULES["greedy"])
_BASELINES = {
    **{
        name: PolicyRecipe(PUBLISHED, lambda *_: RULES["local"], partial(_use_baseline, name), name) for name in METHODS
    },
    "duplicate": PolicyRecipe(PLAIN, lambda *_: Duplicate()),
    "wifi-first": PolicyRecipe(PLAIN, lambda *_: RULES["wifi-first"]),
    "local": PolicyRecipe(PLAIN, lambda *_: RULES["local"]),
    "wifi": PolicyRecipe(FIXED, lambda *_: InOrder("wifi", WIFI)),
    "lte": PolicyRecipe(FIXED, lambda *_: InOrder("lte", LTE)),
    "random": PolicyRecipe(PLAIN, lambda model, seed: Random(seed)),
}
POLICIES = {
    "actor": _ACTOR,
    "actor-alone": replace(_ACTOR, equip=partial(_learn_in_flight, consensus=False), sweeps_only=True),
    "actor-again": replace(_ACTOR, earlier_ground="same", sweeps_only=True),
    "actor-wrong-map": replace(_ACTOR, earlier_ground="other", sweeps_only=True),
    "actor-frozen": PolicyRecipe(PRODUCT, lambda model, seed: load_actor(model)),
    "greedy": _GREEDY,
    "greedy+map": replace(_GREEDY, equip=_learn_places, sweeps_only=True),
    **{
        name: replace(_GREEDY, backlog=partial(tuned_rules, name), weights=QUICKEST, sweeps_only=True)
        for name in BASELINES
    },
    **{
        name + suffix: replace(
            recipe, mechanisms=mechanisms or recipe.mechanisms, backlog=partial(tuned_rules, name + suffix)
        )
        for suffix, mechanisms in (("", None), (RESCUE_SUFFIX, RESCUED))
        for name, recipe in _BASELINES.items()
    },
    "foresight": PolicyRecipe(PRODUCT, lambda *_: RULES["greedy"], lambda fleet, _: foresee(fleet), reference=True),
}
DEFAULT_POLICIES = (
    *("actor", "greedy", "paper-marl", "paper-marl+rescue", "droo", "hotboot-dqn"),
    *("duplicate", "wifi-first", "local", "foresight"),
)
DEFAULT_SWEEP_POLICIES = ("actor", "greedy", *BASELINES)
