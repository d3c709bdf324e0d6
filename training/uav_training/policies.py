"""The policies that `eval` knows by name, each with the mechanisms that it runs under."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from uav_runtime.routing.actor import Actor
from uav_runtime.routing.policy import RULES, InOrder, Policy
from uav_runtime.routing.router import Mechanisms
from uav_runtime.routing.routes import LOCAL, LTE, WIFI

PRODUCT = Mechanisms()
PLAIN = Mechanisms(rescue=False, pool=False, rate_probes=False)  # a rule that reads no rate pays for no probes
FIXED = replace(PLAIN, mask=False)


class Random:
    """Any route that is up."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return 1 << self._random.choice([route for route in (LOCAL, WIFI, LTE) if mask >> route & 1]), "random"


@dataclass(frozen=True)
class Entrant:
    make: Callable[[Path, int], Policy]  # from the actor's file and the run's seed
    mechanisms: Mechanisms


POLICIES = {
    "actor": Entrant(lambda model, seed: Actor(model), PRODUCT),
    "greedy": Entrant(lambda model, seed: RULES["greedy"], PRODUCT),
    "local": Entrant(lambda model, seed: RULES["local"], PLAIN),
    "wifi": Entrant(lambda model, seed: InOrder("wifi", WIFI), FIXED),
    "lte": Entrant(lambda model, seed: InOrder("lte", LTE), FIXED),
    "wifi-first": Entrant(lambda model, seed: RULES["wifi-first"], PLAIN),
    "random": Entrant(lambda model, seed: Random(seed), PLAIN),
}
