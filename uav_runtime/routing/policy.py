"""A policy makes each task's first decision. These are the fixed rules; the trained one is in `actor`."""

from collections.abc import Sequence
from typing import Protocol

from uav_runtime.routing.observation import COST_FEATURES
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, WIFI


class Policy(Protocol):
    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        """A plan (usually one route's bit) within `mask`, which always allows local, and the reason for it."""


class Greedy:
    """The route with the least predicted cost."""

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        best = min(
            (route for route in (LOCAL, WIFI, LTE) if mask >> route & 1), key=lambda r: observation[COST_FEATURES[r]]
        )
        return 1 << best, "greedy"


class InOrder:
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
