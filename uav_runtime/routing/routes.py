"""The three routes. A set of them (a mask, or a task's plan) is an int with bit `1 << route` set for each."""

LOCAL, WIFI, LTE = 0, 1, 2
ROUTE_NAMES = ("local", "wifi", "lte")
ON_BOARD, ON_WIFI, ON_LTE = 1, 2, 4
ON_RADIOS = ON_WIFI | ON_LTE


def plan_name(plan: int) -> str:
    return "+".join(name for route, name in enumerate(ROUTE_NAMES) if plan >> route & 1) or "wait"
