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
# A drone is held for no more than this share of its time left, nor for longer than this. Then it sends anyway.
HOLD_SHARE, MAX_HOLD_S = 0.7, 10.0
OVERRUN_FACTOR = 2  # a drone that has sent for this many times as long as it first claimed begins to lose its place
# A task that can no longer run on board goes first if its time left is between these multiples of what it needs.
HOPELESS, URGENCY = 0.9, 1.8
SPARE_SLACK_S = 1800.0  # a claim with more time left than this is for a spare picture, and goes after all others
IN_VIEW = 8  # the scheduler is shown the shortest claims only, so that a long line costs little
SHORTEST_TURN_S = 1e-3  # a turn or a wait of 0 would mean that there is none
TAKEN_S = 1e-6  # as the uplink's busy time, this tells a scheduler that it has been granted already
RETELL_S = RENEW_S / 2  # a held drone is told again only if the end of its hold moves by more than this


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
class _Turn:
    """One drone's claim, from when it is made until it ends, whether the drone is sending or held."""

    drone: Hashable
    claim: Claim
    at: float  # when `claim.upload_s` was true, or the hold ended
    due_at: float
    committed_at: float  # from then on it cannot run on board in time
    free_at: float  # from then on it is not held
    overrun_at: float  # from then on it has had far more air than it first asked for
    go_at: float | None = None  # the end of its hold, as it was last told; None while it sends

    @property
    def spare(self) -> bool:
        return self.claim.slack_s > SPARE_SLACK_S

    def left_s(self, now: float) -> float:
        return self.claim.upload_s - (now - self.at if self.go_at is None else 0.0)

    def rank_s(self, now: float) -> float:
        """The least goes first: the airtime that it still needs, or by how much it has overrun if that is more."""
        return self.claim.upload_s if self.go_at is not None else max(self.left_s(now), now - self.overrun_at, 0.0)

    def urgent(self, now: float) -> bool:
        """It can still meet its deadline, but not if it is overtaken."""
        left_s, available_s = self.left_s(now), self.due_at - now - self.claim.edge_s
        tight = HOPELESS * left_s < available_s < URGENCY * left_s + RENEW_S
        return tight and self.committed_at <= now < self.overrun_at

    @property
    def sends_until(self) -> float:
        """When it will have stopped sending, if it does not renew its claim."""
        return self.at + min(self.claim.upload_s, LEASE_S)

    @property
    def lapses_at(self) -> float:
        """The next drone needs a round trip to get going, so a turn ends that much early."""
        return self.at + min(max(self.claim.upload_s - self.claim.rtt_s, SHORTEST_TURN_S), LEASE_S + self.claim.rtt_s)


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
        self.turns: dict[Hashable, _Turn] = {}
        self.wake_at = inf

    def others_s(self, drone: Hashable, now: float) -> float:
        """For how long other drones' claims leave no room for this one."""
        if len(self.turns) < self.sharing.room:
            return 0.0
        claims_s = [
            turn.left_s(now)
            for turn in self.turns.values()
            if turn.drone != drone and (turn.go_at is not None or now < turn.lapses_at)
        ]
        return _waits_s([*sorted(claims_s), 0.0], self.sharing.room)[-1]

    def claim(self, drone: Hashable, claim: Claim, delivered: float, edge_wait_s: float, now: float) -> list[Verdict]:
        """`delivered` counts the bytes that have come of the drone's unfinished uploads on this radio."""
        turn, sharing = self.turns.get(drone), self.sharing
        sharing.advance(now)
        if not claim.upload_s:
            sharing.stops(drone, now)
            return self.tick(edge_wait_s, now) if self.turns.pop(drone, None) else []
        if turn and turn.claim.number == claim.number:
            turn.claim, turn.at, turn.committed_at = claim, now, now + claim.fallback_s
            if turn.go_at is None:
                sharing.goes_on(drone, delivered, turn.sends_until)
            return self.tick(edge_wait_s, now)
        overrun_at = now + min(OVERRUN_FACTOR * claim.upload_s, MAX_HOLD_S)
        if turn and turn.go_at is None and now < turn.lapses_at:  # A new number buys no more time.
            overrun_at = min(overrun_at, turn.overrun_at)
        free_at = now + min(HOLD_SHARE * claim.slack_s, MAX_HOLD_S)
        turn = _Turn(drone, claim, now, now + claim.slack_s, now + claim.fallback_s, free_at, overrun_at)
        self.turns[drone] = turn
        sharing.starts(drone, now, turn.sends_until)
        return self.tick(edge_wait_s, now)

    def tick(self, edge_wait_s: float, now: float) -> list[Verdict]:
        verdicts: list[Verdict] = []
        self.sharing.advance(now)
        room, line = self.sharing.room, []
        for turn in list(self.turns.values()):
            if turn.go_at is None and now >= turn.lapses_at:
                del self.turns[turn.drone]
            elif now >= turn.free_at:
                self._tell(turn, 0.0, now, verdicts)
            else:
                line.append(turn)
        if len(line) > room:
            line = self._line_up(line, edge_wait_s, now, verdicts)
        turns_s = [max(turn.left_s(now) - turn.claim.rtt_s, SHORTEST_TURN_S) for turn in line]
        for turn, wait_s in zip(line, _waits_s(turns_s, room), strict=True):
            self._tell(turn, min(wait_s, turn.free_at - now), now, verdicts)
        self.wake_at = inf
        if len(line) > room:
            self.wake_at = min(*(turn.lapses_at for turn in line[:room]), *(turn.free_at for turn in line))
        return verdicts

    def _line_up(self, line: list[_Turn], edge_wait_s: float, now: float, verdicts: list[Verdict]) -> list[_Turn]:
        """Order the line: those that send, then those that wait. Any that the scheduler hands back leave it."""
        ranks = {turn: turn.rank_s(now) for turn in line}
        line.sort(key=lambda turn: (turn.spare, not turn.urgent(now), ranks[turn]))
        pressing = sum(not turn.spare for turn in line)
        if 0 < pressing < len(line):
            first = line[:pressing]
            if pressing > self.sharing.room:
                first = self._line_up(first, edge_wait_s, now, verdicts)
            return first + line[pressing:]
        # A scheduler knows of one uplink, so it fills the last of the room, and the most pressing claims take the rest.
        granted, line = line[: self.sharing.room - 1], line[self.sharing.room - 1 :]
        if line[0].urgent(now):
            return granted + line
        jobs = [Job(ranks[turn], turn.claim.edge_s, turn.claim.local_s) for turn in line[:IN_VIEW]]
        uplink_busy_s, server_busy_s = 0.0, edge_wait_s
        while jobs and (decision := self.scheduler.decide(jobs, uplink_busy_s, server_busy_s)):
            job, turn = jobs.pop(decision.index), line.pop(decision.index)
            if isinstance(decision, HandBack):
                del self.turns[turn.drone]
                self.sharing.stops(turn.drone, now + turn.claim.rtt_s)
                verdicts.append(Verdict(turn.drone, turn.claim.number, None))
            else:
                granted.append(turn)
                uplink_busy_s, server_busy_s = book(job, TAKEN_S, edge_wait_s)
        return granted + line

    def _tell(self, turn: _Turn, wait_s: float, now: float, verdicts: list[Verdict]) -> None:
        """Let the drone go on (0) or hold it, unless that is what it was last told."""
        if wait_s and turn.go_at is None:  # It goes on sending until the verdict has reached it.
            self.sharing.stops(turn.drone, now + turn.claim.rtt_s)
            turn.claim = turn.claim._replace(upload_s=max(turn.left_s(now), SHORTEST_TURN_S))
            turn.go_at, turn.at = now + wait_s, now
        elif not wait_s and turn.go_at is not None:
            turn.overrun_at += now - turn.at
            turn.go_at, turn.at = None, now + turn.claim.rtt_s
            self.sharing.starts(turn.drone, turn.at, turn.sends_until)
        elif turn.go_at is not None and abs(now + wait_s - turn.go_at) > RETELL_S:
            turn.go_at = now + wait_s
        else:
            return
        verdicts.append(Verdict(turn.drone, turn.claim.number, wait_s))
