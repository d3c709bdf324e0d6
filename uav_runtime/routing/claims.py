"""The drone's side of uplink turns: claims a shared radio's air for large uploads, and obeys the edge's verdicts."""

from math import inf

from uav_runtime.routing import forecast
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.routes import ON_BOARD, ON_RADIOS
from uav_runtime.routing.task import Announce, Task
from uav_runtime.scheduling.turns import MAX_RTT_S, RENEW_S, Claim

# An upload shorter than these is mostly in the radio's queue before a verdict could stop it.
SMALL_S, SMALL_RTTS = 0.4, 3.0
GRACE_S = RENEW_S  # a hold that outlasts its forecast by this much without a word has been forgotten
MAX_FALLBACK_RISK = 0.1  # a local run that is more likely to be late is not offered to the edge as a way out


class Claimant:
    """For one link. The claim is for the first task in its queue."""

    def __init__(self, link: Link, dispatch: Dispatch) -> None:
        self.link = link
        self.due_at = inf  # when `keep_up` is next needed, if the queue stays as it is
        self.first: Task | None = None  # as of the last `keep_up`
        self._dispatch = dispatch
        self._number = 0
        self._claimed = False

    def keep_up(self, now: float) -> None:
        """Make, renew or give up the claim, if the queue's first task has changed or a renewal is due."""
        link = self.link
        task = link.queue[0] if link.queue and link.connected else None
        if task is self.first and now < self.due_at:
            return
        if task is not self.first or link.held:  # It is another upload, or the edge has forgotten the hold.
            self._number += 1
            link.resume(now)
        elif task:  # It has been sending since the last renewal.
            link.go_at = now
        # A claim that has been made is kept up until the last round trip of its upload.
        shortest_s = link.rtt_s if self._claimed and task is self.first else max(SMALL_S, SMALL_RTTS * link.rtt_s)
        self.first, self.due_at = task, now + RENEW_S if task else inf
        verdict_can_come = not link.silent and link.rtt_s <= MAX_RTT_S
        if task and verdict_can_come and (upload_s := self._upload_s(task, now)) > shortest_s:
            self._claimed = True
            self._dispatch.commands.append(Announce(link.route, self._claim(task, upload_s, now)))
        elif self._claimed:
            self._claimed = False
            self._number += 1
            self._dispatch.commands.append(Announce(link.route, Claim(self._number, upload_s=0.0)))

    def obey(self, number: int, wait_s: float | None, now: float) -> Task | None:
        """The task that the verdict is about; None if it is about a claim that has ended."""
        if number != self._number or not self._claimed:
            return None
        if wait_s:
            self.link.hold(wait_s, now)
            self.due_at = now + wait_s + GRACE_S
        elif self.link.held:
            self.link.resume(now)
            self.link.go_at = now
            self.due_at = now + RENEW_S
        return self.first

    def _upload_s(self, task: Task, now: float) -> float:
        link = self.link
        bps = link.rate.bps(now)
        if task.plan & ON_RADIOS == ON_RADIOS and task.pooled:
            bps = sum(
                each.rate.bps(now) for each in self._dispatch.links if each is link or (each.up and not each.held)
            )
        return task.unsent(link.route) / bps - link.flying_s(task, now)

    def _claim(self, task: Task, upload_s: float, now: float) -> Claim:
        """Schedulers weigh time alone, so the joules and data that a local run would add are given as seconds."""
        link, weights = self.link, self._dispatch.weights
        on_board = forecast.on_board(task, self._dispatch.local, now)
        slack_s, local_s, fallback_s = max(task.due_at - now, 0.0), inf, 0.0
        if on_board.risk < MAX_FALLBACK_RISK and weights.time and task.pinned is None and not task.barred & ON_BOARD:
            added_j = on_board.energy_j - link.watts * upload_s
            saved_mb = link.charged_mb(task.unsent(link.route))
            local_s = max(weights.of(on_board.time_s, added_j, -saved_mb) / weights.time, 0.0)
            fallback_s = slack_s - on_board.time_s
        edge_s = link.edge.run_s(task.times, task.deadline_s, now)
        return Claim(self._number, upload_s, edge_s, local_s, slack_s, fallback_s, link.rtt_s)
