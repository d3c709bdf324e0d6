"""Keeps the turns on one shared radio. The edge server and the simulator both drive it.

A drone claims the air as it starts a large upload, without waiting for an answer, and renews the claim while it sends.
The keeper speaks only to stop it, to let it go on, or to hand its task back. It stops none while the radio has
room for all who claim it, as `sharing` measures.
"""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

from uav_runtime.scheduling.base import HandBack, Job, Scheduler, book
from uav_runtime.scheduling.sharing import Sharing

SchedulerName = Literal["shortest-first", "dpg", "none"]
DEFAULT_SCHEDULER: SchedulerName = "shortest-first"

RENEW_S = 0.25
LEASE_S = 2 * RENEW_S  # a sender that has not renewed for this long is dead or stalled
MAX_RTT_S = 1.0  # on a longer path a verdict is out of date when it comes, so the drone claims nothing
HOLD_SHARE = 0.7  # after this share of its slack, or MAX_HOLD_S, a drone sends whoever else does
MAX_HOLD_S = 10.0
URGENCY = 1.8  # a task that can no longer run on board goes first when it has under this many times the time it needs
HOPELESS = 0.9  # unless it has under this many
IN_VIEW = 8  # the scheduler is shown the shortest claims only, so that a long line costs little


class Claim(NamedTuple):
    number: int  # a renewal keeps it
    upload_s: float  # left, with the air to itself; 0 gives the claim up
    edge_s: float = 0.0
    local_s: float = inf  # the time to a result by radio that would cost the drone as much as running on board
    slack_s: float = 0.0
    fallback_s: float = 0.0  # for how long it could still turn to a local run
    rtt_s: float = 0.0


class Verdict(NamedTuple):
    drone: Hashable
    number: int
    wait_s: float | None  # 0: go on. More: hold for about this long. None: handed back


@dataclass(slots=True, eq=False)
class _Place:
    drone: Hashable
    claim: Claim
    at: float  # when `claim.upload_s` was true, or the hold ended
    due_at: float
    committed_at: float  # from then on it cannot run on board in time
    free_at: float  # from then on it is not held
    overrun_at: float  # from then on it has had far more air than it first asked for
    go_at: float | None = None  # what it was told, while it is held

    def left_s(self, now: float) -> float:
        return self.claim.upload_s - (now - self.at if self.go_at is None else 0.0)

    def rank_s(self, now: float) -> float:
        return self.claim.upload_s if self.go_at is not None else max(self.left_s(now), now - self.overrun_at, 0.0)

    def urgent(self, now: float) -> bool:
        """It can still meet its deadline, but not if it is overtaken."""
        left_s = self.left_s(now)
        return (
            left_s * HOPELESS < self.due_at - now - self.claim.edge_s < URGENCY * left_s + RENEW_S
            and self.committed_at <= now < self.overrun_at
        )

    @property
    def sends_until(self) -> float:
        """Unless it renews its claim."""
        return self.at + min(self.claim.upload_s, LEASE_S)

    @property
    def lapses_at(self) -> float:
        """The next drone needs a round trip to get going, so a turn ends that much early."""
        return self.at + min(max(self.claim.upload_s - self.claim.rtt_s, 1e-3), LEASE_S + self.claim.rtt_s)


def _waits_s(turns_s: list[float], room: int) -> list[float]:
    """When each turn starts, if they are taken in order and `room` at a time."""
    free_s, waits_s = [0.0] * min(room, len(turns_s)), []
    for turn_s in turns_s:
        waits_s.append(heapq.heapreplace(free_s, free_s[0] + turn_s))
    return waits_s


class TurnKeeper:
    """The driver sends each verdict that a call returns, and calls `tick` when `wake_at` comes."""

    def __init__(self, scheduler: Scheduler, sharing: Sharing) -> None:
        self.scheduler = scheduler
        self.sharing = sharing
        self.places: dict[Hashable, _Place] = {}
        self.wake_at = inf

    def others_s(self, drone: Hashable, now: float) -> float:
        """For how long other drones' claims leave no room for this one."""
        if len(self.places) < self.sharing.room:
            return 0.0
        claims_s = [
            place.left_s(now)
            for place in self.places.values()
            if place.drone != drone and (place.go_at is not None or now < place.lapses_at)
        ]
        return _waits_s([*sorted(claims_s), 0.0], self.sharing.room)[-1]

    def claim(self, drone: Hashable, claim: Claim, delivered: float, edge_wait_s: float, now: float) -> list[Verdict]:
        """`delivered` counts the bytes that have come of the drone's unfinished uploads on this radio."""
        place, sharing = self.places.get(drone), self.sharing
        sharing.advance(now)
        if not claim.upload_s:
            sharing.stops(drone, now)
            return self.tick(edge_wait_s, now) if self.places.pop(drone, None) else []
        if place and place.claim.number == claim.number:
            place.claim, place.at, place.committed_at = claim, now, now + claim.fallback_s
            if place.go_at is None:
                sharing.goes_on(drone, delivered, place.sends_until)
            return self.tick(edge_wait_s, now)
        overrun_at = now + min(2 * claim.upload_s, MAX_HOLD_S)
        if place and place.go_at is None and now < place.lapses_at:
            overrun_at = min(overrun_at, place.overrun_at)
        free_at = now + min(HOLD_SHARE * claim.slack_s, MAX_HOLD_S)
        place = _Place(drone, claim, now, now + claim.slack_s, now + claim.fallback_s, free_at, overrun_at)
        self.places[drone] = place
        sharing.starts(drone, now, place.sends_until)
        return self.tick(edge_wait_s, now)

    def tick(self, edge_wait_s: float, now: float) -> list[Verdict]:
        verdicts: list[Verdict] = []
        self.sharing.advance(now)
        room, line = self.sharing.room, []
        for place in list(self.places.values()):
            if place.go_at is None and now >= place.lapses_at:
                del self.places[place.drone]
            elif now >= place.free_at:
                self._tell(place, 0.0, now, verdicts)
            else:
                line.append(place)
        if len(line) > room:
            line = self._line_up(line, edge_wait_s, now, verdicts)
        turns_s = [max(place.left_s(now) - place.claim.rtt_s, 1e-3) for place in line]
        for place, wait_s in zip(line, _waits_s(turns_s, room), strict=True):
            self._tell(place, min(wait_s, place.free_at - now), now, verdicts)
        self.wake_at = inf
        if len(line) > room:
            self.wake_at = min(*(place.lapses_at for place in line[:room]), *(place.free_at for place in line))
        return verdicts

    def _line_up(self, line: list[_Place], edge_wait_s: float, now: float, verdicts: list[Verdict]) -> list[_Place]:
        """Those that send, and then those that wait. The others are handed back."""
        ranks = {place: place.rank_s(now) for place in line}
        line.sort(key=lambda place: (not place.urgent(now), ranks[place]))
        # A scheduler knows of one uplink, so it fills the last of the room, and the most pressing claims take the rest.
        granted, line = line[: self.sharing.room - 1], line[self.sharing.room - 1 :]
        if line[0].urgent(now):
            return granted + line
        jobs = [Job(ranks[place], place.claim.edge_s, place.claim.local_s) for place in line[:IN_VIEW]]
        busy_s = 0.0, edge_wait_s
        while jobs and (decision := self.scheduler.decide(jobs, *busy_s)):
            job, place = jobs.pop(decision.index), line.pop(decision.index)
            if isinstance(decision, HandBack):
                del self.places[place.drone]
                self.sharing.stops(place.drone, now + place.claim.rtt_s)
                verdicts.append(Verdict(place.drone, place.claim.number, None))
            else:
                granted.append(place)
                busy_s = book(job, 1e-6, edge_wait_s)
        return granted + line

    def _tell(self, place: _Place, wait_s: float, now: float, verdicts: list[Verdict]) -> None:
        if not wait_s:
            if place.go_at is None:
                return
            place.overrun_at += now - place.at
            place.go_at, place.at = None, now + place.claim.rtt_s
            self.sharing.starts(place.drone, place.at, place.sends_until)
        elif place.go_at is None:
            self.sharing.stops(place.drone, now + place.claim.rtt_s)
            place.claim = place.claim._replace(upload_s=max(place.left_s(now), 1e-3))
            place.go_at, place.at = now + wait_s, now
        elif abs(now + wait_s - place.go_at) > RENEW_S / 2:
            place.go_at = now + wait_s
        else:
            return
        verdicts.append(Verdict(place.drone, place.claim.number, wait_s))
