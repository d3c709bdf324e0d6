"""Simulated time."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any


class Clock:
    def __init__(self) -> None:
        self._events: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = count()

    def at(self, time: float, action: Callable[..., None], *args: Any) -> None:
        """Call `action(time, *args)` then. Events at the same time run in the order they were set."""
        heappush(self._events, (time, next(self._order), action, args))

    def run_until(self, end: float) -> None:
        events = self._events
        while events and events[0][0] <= end:
            time, _, action, args = heappop(events)
            action(time, *args)
