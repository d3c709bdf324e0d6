"""A policy makes each task's first decision. These are the fixed rules; the trained one is `learning.actor`."""

from collections.abc import Sequence
from typing import Protocol

from uav_runtime.routing.observation import COST_FEATURES, WAIT_ALLOWED
from uav_runtime.routing.routes import LTE, ON_BOARD, WIFI, best_choice


class Policy(Protocol):
    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        """A plan (usually one route's bit) within `mask`, which always allows local, and the reason for it.

        It may be `WAIT` where the observation allows that. A policy may also have `choose_look`, for the backlog.
        """


class Greedy(Policy):
    """The choice with the least predicted cost."""

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        scores = [-observation[feature] for feature in COST_FEATURES]
        return best_choice(scores, mask, observation[WAIT_ALLOWED] > 0), "greedy"


class InOrder(Policy):
    """The first of `routes` that the mask allows, else local."""

    def __init__(self, name: str, *routes: int) -> None:
        self.name = name
        self.routes = routes

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return next((1 << route for route in self.routes if mask >> route & 1), ON_BOARD), self.name


RULES: dict[str, Policy] = {
    "greedy": Greedy(),
    "local": InOrder("local"),
    "wifi-first": InOrder("wifi-first", WIFI, LTE),
}
