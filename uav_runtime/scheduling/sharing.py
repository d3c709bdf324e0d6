"""Measures how many drones can send on one radio at once without slowing each other.

A drone's rate changes all the time for reasons of its own. Sharing shows in the changes that come just as other drones
start or stop. The room is how many drones fit.
Each possible room predicts those changes, and is charged for its errors.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from math import exp, log, log1p

UNLIMITED = 1_000_000
ROOMS = (1, 2, 3, 4, 6, 9, 14, UNLIMITED)
# A link's own change from one span to the next, as the log of a ratio. Its tails are heavy, so errors are charged as
# under a Cauchy distribution, and one fade proves little.
SCATTER = 0.25
PROOF = 3.0  # a room is ruled out when its charges are this far above the least: odds of 20 to 1
MAX_CHARGE = 12.0  # so that a few collisions can overturn the evidence of a whole flight
# Turns prevent the collisions that would show that they are no longer needed. So the evidence fades, until one more
# drone is let in and it is measured again.
MEMORY_S = 300.0
SHORTEST_SPAN_S = 0.1  # a shorter one is timed by jitter alone
FORGET_SENDER_S = 1.0  # longer than a claim's lease, so a drone that renews late is still known


@dataclass(slots=True)
class _Report:
    at: float
    delivered: float
    airtimes_s: list[float]  # `Sharing._airtimes_s` then
    lone_bps: list[float] | None = None  # by room: the rate with the air to itself that the span up to here implies


@dataclass(slots=True)
class _Spell:
    """One drone's unbroken sending, timed as its bytes reach the edge."""

    since: float
    until: float
    report: _Report | None = None  # the last


class Sharing:
    """Call `advance` with the time before any other method."""

    def __init__(self) -> None:
        self.room = UNLIMITED  # the largest that is not ruled out
        self._charges = [0.0] * len(ROOMS)
        self._airtimes_s = [0.0] * len(ROOMS)  # by room: what one drone would have had, sending from the start
        self._spells: dict[Hashable, _Spell] = {}
        self._now = 0.0

    def advance(self, now: float) -> None:
        before, self._now = self._now, now
        if now <= before:
            return
        took_s = now - before
        sent_s = sum([max(min(spell.until, now) - max(spell.since, before), 0.0) for spell in self._spells.values()])
        senders = max(sent_s / took_s, 1.0)
        self._airtimes_s = [
            so_far + took_s * min(room / senders, 1.0) for so_far, room in zip(self._airtimes_s, ROOMS, strict=True)
        ]
        self._spells = {drone: spell for drone, spell in self._spells.items() if spell.until > now - FORGET_SENDER_S}
        kept = exp(-took_s / MEMORY_S)
        self._judge([charge * kept for charge in self._charges])

    def starts(self, drone: Hashable, since: float, until: float) -> None:
        self._spells[drone] = _Spell(since, until)

    def stops(self, drone: Hashable, at: float) -> None:
        if spell := self._spells.get(drone):
            spell.until, spell.report = min(spell.until, at), None

    def goes_on(self, drone: Hashable, delivered: float, until: float) -> None:
        """`delivered` counts the bytes that have come of the upload under way."""
        spell = self._spells.setdefault(drone, _Spell(self._now, until))
        last, report = spell.report, _Report(self._now, delivered, self._airtimes_s)
        spell.until, spell.report = until, report
        if last is None or delivered <= last.delivered or report.at - last.at < SHORTEST_SPAN_S:
            return
        size = delivered - last.delivered
        report.lone_bps = [size / (now - then) for now, then in zip(report.airtimes_s, last.airtimes_s, strict=True)]
        if last.lone_bps:
            errors = (log(now / then) / SCATTER for now, then in zip(report.lone_bps, last.lone_bps, strict=True))
            self._judge([charge + log1p(error**2) for charge, error in zip(self._charges, errors, strict=True)])

    def _judge(self, charges: list[float]) -> None:
        least = min(charges)
        self._charges = [min(charge - least, MAX_CHARGE) for charge in charges]
        self.room = max([room for room, charge in zip(ROOMS, self._charges, strict=True) if charge < PROOF])
