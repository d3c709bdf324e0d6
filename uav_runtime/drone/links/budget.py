"""A link's data budget, which outlasts reboots and wrong clocks."""

import datetime
from math import inf
from pathlib import Path

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.files import LinkConfig
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.system.storage import StateFile

CLOCK_SET_AFTER_S = 1.7e9  # an earlier date means that the clock has not been set since boot
KEPT_PERIODS = 4
RESERVED_SHARE = 0.05  # not for uploads, so that probes and small messages go on
SAVE_AHEAD_SHARE = 0.002
LOW_PCT = 20.0


class Usage(msgspec.Struct):
    period: str = ""  # "" until the clock is first right
    used: dict[str, int] = {}  # bytes by period; earlier ones are kept in case the clock comes back to them


def usage_file(state_dir: str, route: int) -> StateFile[Usage]:
    return StateFile(Path(state_dir) / f"{ROUTE_NAMES[route]}-usage.json", Usage)


def period_at(config: LinkConfig, unix_s: float) -> str | None:
    """The day (UTC) on which the period began, or None if the clock cannot be trusted."""
    if config.budget_reset == "never":
        return "all"
    if not CLOCK_SET_AFTER_S < unix_s < 1e10:
        return None
    day = datetime.datetime.fromtimestamp(unix_s, datetime.UTC).date()
    if config.budget_reset == "month":
        day = (day - datetime.timedelta(config.budget_reset_day - 1)).replace(day=config.budget_reset_day)
    return day.isoformat()


class Budget:
    """What is saved runs a little ahead of what is used, so a power cut overcounts and the card is seldom written."""

    def __init__(self, config: LinkConfig, usage: Usage | None) -> None:
        self.limit = inf if config.budget_mb is None else config.budget_mb * 1e6
        self.usage = usage or Usage()
        self._config = config
        self._saved = self.used

    @property
    def used(self) -> int:
        return self.usage.used.get(self.usage.period, 0)

    @property
    def left(self) -> float:
        return max(self.limit - self.used, 0.0)

    @property
    def left_pct(self) -> float:
        return 100 * max(1 - self.used / self.limit, 0.0) if self.limit else 0.0

    @property
    def allowance(self) -> float:
        """Bytes that uploads may still use."""
        return inf if self.limit == inf else self.left - RESERVED_SHARE * self.limit

    @property
    def whole_allowance(self) -> float:
        return (1 - RESERVED_SHARE) * self.limit

    def spend(self, size: int) -> None:
        self.usage.used[self.usage.period] = self.used + size

    def follow_clock(self, unix_s: float) -> None:
        usage, period = self.usage, period_at(self._config, unix_s)
        if period is None or period == usage.period:
            return
        if period in usage.used:  # the clock had been wrong, so what was used meanwhile belongs here too
            usage.used[period] += usage.used.pop(usage.period, 0)
        elif not usage.period or "all" in (period, usage.period):
            usage.used[period] = usage.used.pop(usage.period, 0)
        elif period < usage.period:  # only time moving on earns a reset; the later period stays known
            usage.used[period], usage.used[usage.period] = self.used, 0
        else:
            usage.used[period] = 0
        usage.period, self._saved = period, -1
        usage.used = dict(list(usage.used.items())[-KEPT_PERIODS:]) | {period: usage.used[period]}

    def to_save(self, again: bool = False) -> Usage | None:
        """What to write now, if anything. `again`: the last write failed."""
        if self.limit == inf or (self.used <= self._saved and not again):
            return None
        self._saved = self.used + int(SAVE_AHEAD_SHARE * self.limit)
        return Usage(self.usage.period, self.usage.used | {self.usage.period: self._saved})


def budget_fault(link: str, budget: Budget) -> Diagnosis | None:
    """The messages are short enough for a ground station's status text."""
    fix = f"raise links.{link}.budget_mb, or wait for it to reset"
    if budget.allowance <= 0:
        return Diagnosis(f"{link}.budget_spent", "fail", f"{link.upper()} data used up: no uploads", fix)
    if budget.left_pct < LOW_PCT:
        return Diagnosis(f"{link}.budget_low", "warn", f"{link.upper()} data: {budget.left_pct:.0f}% left", fix)
    return None
