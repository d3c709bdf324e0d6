"""Notices two aircraft that are connected under one name, as when a drone's folder was copied."""

import logging
from collections import defaultdict
from collections.abc import Mapping

from uav_runtime.edge.drones import RunId
from uav_runtime.report.records.namesakes import COPY_FIX

log = logging.getLogger(__name__)

# What a daemon sent before it restarted may still be in a modem's buffer, but not for this long.
BOTH_HEARD_S = 10.0


class Twins:
    def __init__(self) -> None:
        self.names: frozenset[str] = frozenset()
        self._first_heard_at: dict[RunId, float] = {}

    def look(self, heard_at: Mapping[RunId, float]) -> None:
        """`heard_at` is when each run that is connected was last heard."""
        self._first_heard_at = {key: self._first_heard_at.get(key, at) for key, at in heard_at.items()}
        spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for (name, run), at in heard_at.items():
            spans[name].append((self._first_heard_at[RunId(name, run)], at))
        names = frozenset(name for name, its_spans in spans.items() if _overlap(sorted(its_spans)))
        for name in sorted(names - self.names):
            log.error("more than one aircraft is connected as %s: %s", name, COPY_FIX)
        self.names = names


def _overlap(spans: list[tuple[float, float]]) -> bool:
    heard_until = float("-inf")
    for first_at, last_at in spans:
        if min(heard_until, last_at) - first_at > BOTH_HEARD_S:
            return True
        heard_until = max(heard_until, last_at)
    return False
