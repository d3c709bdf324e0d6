"""Topic "condition", from a drone: how it is, for the view of the fleet.

The first note on a connection has every field, and each later one only those that have changed.
"""

import math
from typing import Any

import msgspec
from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position

BEAT_S = 4.0  # A drone sends something at least this often.
SILENT_S = 2 * BEAT_S  # which leaves time for a lost packet to be sent again
NEWS_GAP_S, FIGURES_GAP_S = 1.0, 10.0  # the least time between notes; the second is for figures on a metered link


class LinkCondition(msgspec.Struct, frozen=True):
    up: bool | None
    budget_left_mb: float | None = None


class FollowingCondition(msgspec.Struct, frozen=True):
    """How far it is with what the edge offers."""

    state: str
    text: str


class Condition(msgspec.Struct, frozen=True, kw_only=True):
    """None is unknown."""

    at_s: float = 0.0  # since this run began
    position: Position | None = None  # only in the first note, since the samples carry it too
    links: dict[str, LinkCondition] = {}
    flying: bool | None = None
    battery_pct: float | None = None
    backlog: int | None = None
    unsent_finds: int | None = None
    settled: bool | None = None  # No picture, place or find has lately been only in memory.
    workloads: dict[str, str] = {}  # as its results name them
    actor: str | None = None
    following: FollowingCondition | None = None
    faults: list[Diagnosis] = []

    def without_figures(self) -> "Condition":
        """What is left is news whenever it changes."""
        return replace(
            self,
            at_s=0.0,
            position=None,
            links={name: LinkCondition(link.up) for name, link in self.links.items()},
            battery_pct=None,
            backlog=bool(self.backlog),
            unsent_finds=bool(self.unsent_finds) and not self.flying,
            following=self.following and FollowingCondition(self.following.state, ""),
            faults=[Diagnosis(fault.code, fault.level, "") for fault in self.faults],
        )


class ConditionTeller:
    """Decides what to tell the edge over one connection."""

    def __init__(self, metered: bool) -> None:
        self._figures_gap_s = FIGURES_GAP_S if metered else NEWS_GAP_S
        self._told: Condition | None = None

    def note(self, condition: Condition) -> dict[str, Any] | None:
        """None if there is nothing worth sending yet."""
        fields, told = msgspec.structs.asdict(condition), self._told
        if told is None:
            return fields
        is_news = condition.without_figures() != told.without_figures()
        if condition.at_s - told.at_s < (NEWS_GAP_S if is_news else self._figures_gap_s):
            return None
        changed = {name: value for name, value in fields.items() if name != "position" and value != getattr(told, name)}
        return changed if changed.keys() - {"at_s"} else None

    def told(self, condition: Condition) -> None:
        self._told = condition


class Steady:
    """Whether something has been so for a while, without a break."""

    def __init__(self, for_s: float) -> None:
        self._for_s = for_s
        self._since = math.inf

    def update(self, is_so: bool, now: float) -> bool:
        self._since = min(self._since, now) if is_so else math.inf
        return now - self._since >= self._for_s
