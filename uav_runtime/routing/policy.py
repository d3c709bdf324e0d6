"""A policy makes each task's first decision. These are the fixed rules; the trained one is `learning.actor`."""

from collections.abc import Sequence
from typing import Protocol

from uav_runtime.routing.observation import COST_FEATURES
from uav_runtime.routing.routes import LTE, ON_BOARD, WIFI, best_route
from uav_runtime.routing.steering import Steering


class Policy(Protocol):
    @property
    def steering(self) -> Steering | None:
        """Its corrections to the forecasts, for the first decision and for revisions."""
        return None

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        """A plan (usually one route's bit) within `mask`, which always allows local, and the reason for it."""


class Greedy(Policy):
    """The route with the least predicted cost."""

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        return 1 << best_route([-observation[feature] for feature in COST_FEATURES], mask), "greedy"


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
