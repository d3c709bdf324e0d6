"""Decides between the installed weights, the adapted ones and a try of another route."""

import hashlib
import random
from collections.abc import Sequence
from math import log

from uav_runtime.learning.actor import Actor
from uav_runtime.learning.network import unpack
from uav_runtime.routing.backlog.choice import Choice
from uav_runtime.routing.observation import COST_FEATURES, FEATURES
from uav_runtime.routing.routes import ROUTE_NAMES, WAIT, route_of, routes_in

# A decision's reason, when it is not simply the installed actor's.
ADAPTED = "adapted"  # the adapted weights overruled the installed ones
CHECK = "check"  # they would have, but the installed ones got their way, so that the guard can compare
EXPLORE = "explore"  # a route that was nearly as cheap was tried, to learn what it costs

EXPLORE_CHANCE = 0.01
CHECK_CHANCE = 0.1
EXPLORE_WITHIN = log(1.3)  # of the chosen route's predicted cost
MAX_RISK = 0.3  # of missing the deadline, on any route but the installed actor's own choice
_RISKS = [FEATURES.index(f"{name}_risk") for name in ROUTE_NAMES]


class Acting:
    """A policy. `head` is the adapted output layer, which replaces the installed one's."""

    def __init__(self, installed: Actor, seed: int | None = None) -> None:
        self.installed = installed
        self.head: bytes | None = None
        self.version: str | None = None  # names `head`
        self.trying = False
        self._random = random.Random(seed).random
        self._adapted: Actor | None = None

    def adopt(self, head: bytes | None) -> None:
        self.head = self.version = None
        if head is not None and self.installed.network:
            self._adapted = self.installed.with_head(unpack(head))
            self.head, self.version = head, hashlib.sha256(head).hexdigest()[:12]

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        draw = self._random() if self.trying else 1.0
        trial = EXPLORE if draw < EXPLORE_CHANCE else CHECK if draw < EXPLORE_CHANCE + CHECK_CHANCE else ""
        return self.decide(observation, mask, trial)

    def choose_look(self, choice: Choice) -> tuple[int, str]:
        return self.installed.choose_look(choice)

    def decide(self, observation: Sequence[float], mask: int, trial: str) -> tuple[int, str]:
        """Nothing is left to chance here, so a logged reason given as `trial` brings the same decision again."""
        plan, reason = self.installed.choose(observation, mask)
        if plan == WAIT:  # The critics know only the routes.
            return plan, reason
        if self._adapted and self.version:
            other = self._adapted.choose(observation, mask)[0]
            if other not in (plan, WAIT) and _timely(observation, route_of(other)):
                if trial == CHECK and _timely(observation, route_of(plan)):
                    return plan, CHECK
                plan, reason = other, ADAPTED
        if trial == EXPLORE:
            costs = [observation[feature] for feature in COST_FEATURES]
            others = [route for route in routes_in(mask & ~plan) if _timely(observation, route)]
            rival = min(others, key=costs.__getitem__, default=None)
            if rival is not None and costs[rival] < costs[route_of(plan)] + EXPLORE_WITHIN:
                return 1 << rival, EXPLORE
        return plan, reason


def _timely(observation: Sequence[float], route: int) -> bool:
    return observation[_RISKS[route]] < MAX_RISK
