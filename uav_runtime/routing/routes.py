"""The three routes. A set of them (a mask, or a task's plan) is an int with bit `1 << route` set for each."""

from collections.abc import Sequence

LOCAL, WIFI, LTE = 0, 1, 2
ROUTE_NAMES = ("local", "wifi", "lte")
ON_BOARD, ON_WIFI, ON_LTE = 1, 2, 4
ON_RADIOS = ON_WIFI | ON_LTE
WAIT = 0  # the plan with no route
CHOICES = (ON_BOARD, ON_WIFI, ON_LTE, WAIT)  # the plans that a policy picks from, in the order of prices and scores
WAITING = CHOICES.index(WAIT)


def route_of(plan: int) -> int:
    """The route of a plan that has one. Of several, it is the last."""
    return plan.bit_length() - 1


def plan_name(plan: int) -> str:
    return "+".join(name for route, name in enumerate(ROUTE_NAMES) if plan >> route & 1) or "wait"


def routes_in(mask: int) -> list[int]:
    return [route for route in (LOCAL, WIFI, LTE) if mask >> route & 1]


_ROUTES_IN = [routes_in(mask) for mask in range(1 << len(ROUTE_NAMES))]


def best_route(scores: Sequence[float], mask: int) -> int:
    """The one with the highest score, of those that `mask` allows."""
    return max(_ROUTES_IN[mask], key=scores.__getitem__)


def best_choice(scores: Sequence[float], mask: int, may_wait: bool) -> int:
    """The plan with the highest score, of the routes that `mask` allows and, if it may, waiting."""
    route = best_route(scores, mask)
    return WAIT if may_wait and scores[WAITING] > scores[route] else 1 << route
