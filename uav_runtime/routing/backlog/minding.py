"""Minds the tries whose route the backlog chose: moves an upload between the radios, or puts a picture back in time."""

from math import inf

from uav_runtime.routing.backlog.prospects import steady_bps
from uav_runtime.routing.backlog.tries import Tries, Try, dead
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.routes import LOCAL, LTE, ON_LTE, ON_WIFI, WIFI
from uav_runtime.routing.task import Revision, Task

JUDGED_AFTER_S = 2.0  # an upload has shown its rate by then
FALLBACK_RUNS = 2.2  # the board can take a picture back while it has this many runs' time left
TOO_SLOW = 1.3  # an upload is given up if it needs this many times the time that it has left
LTE_CAUTION = 2.0  # Wi-Fi is left alone with an upload while LTE would have this many times what it needs to finish it
WIFI_CAUTION = 2.0  # or while Wi-Fi itself has
LTE_SAFE_ABOVE = 0.7  # LTE is nothing to fall back on where the map gives it less chance of working
NEARLY_SENT = 0.3  # of a picture: LTE finishes so little for less than a light copy would cost


class Minder:
    def __init__(self, tries: Tries, dispatch: Dispatch, wifi: Link | None, lte: Link | None, within_s: float) -> None:
        self._tries, self._dispatch, self._local = tries, dispatch, dispatch.local
        self._wifi, self._lte, self._within_s = wifi, lte, within_s

    def review(self, now: float) -> None:
        for attempt in list(self._tries.of.values()):
            task = attempt.task
            if task is None or not task.id or attempt.route is None:
                continue
            if attempt.route == LOCAL:
                self._on_board(attempt, task, now)
            elif not attempt.spare:
                self._on_radios(attempt, task, now)
            elif self._wifi and dead(self._wifi, now):
                self._tries.recall(attempt, "wifi is down", now)

    def _on_board(self, attempt: Try, task: Task, now: float) -> None:
        local, due_at = self._local, attempt.picture.due_at
        if task is not local.running or attempt.spare:
            return
        if now < due_at < local.since + task.run_s / TOO_SLOW and any(link.up for link in self._dispatch.links):
            self._tries.recall(attempt, "the board is too slow", now)
        elif now > due_at + task.run_s:  # A run that hangs must not keep the worker from the others.
            attempt.spare = task.spare = True

    def _on_radios(self, attempt: Try, task: Task, now: float) -> None:
        picture = attempt.picture
        left_s = (picture.due_at if picture.due_at > task.submitted_at else task.due_at) - now
        if task.uploaded_to:
            if all(dead(link, now) for link in self._dispatch.links if task.plan & link.bit):
                self._await_result(attempt, task, left_s, now)
            return
        wifi_s, lte_s = self._needs_s(task, self._wifi, now), self._needs_s(task, self._lte, now)
        if attempt.route == WIFI and task.unsent(WIFI) > NEARLY_SENT * picture.size:
            lte_s = inf
        if not task.pooled:
            wifi_s, lte_s = (wifi_s, inf) if attempt.route == WIFI else (inf, lte_s)
        plan = ON_WIFI if wifi_s < inf else 0
        if lte_s < inf and not (plan and self._wifi_will_do(wifi_s, lte_s, left_s, now)):
            plan |= ON_LTE
        if plan and plan != task.plan:
            task.moves.append(Revision(now - task.submitted_at, plan, "the forecast changed"))
            self._dispatch.move(task, plan, now)
        too_slow = 1 / wifi_s + 1 / lte_s < 1 / (TOO_SLOW * left_s) if left_s > 0 else not plan
        judged = now > task.submitted_at + JUDGED_AFTER_S or not plan
        if too_slow and judged and (self._last_chance(task, left_s) or not any(task.acked)):
            self._tries.recall(attempt, "its upload would be late", now)

    def _wifi_will_do(self, wifi_s: float, lte_s: float, left_s: float, now: float) -> bool:
        if self._wifi is None or now > self._wifi.rate.sampled_at + JUDGED_AFTER_S:  # Its first guess is hopeful.
            return False
        lte_left_s = left_s
        if self._lte and self._lte.ahead:
            lte_left_s = min(left_s, self._lte.ahead.next_dead(now, LTE_SAFE_ABOVE)[0] - now)
        return WIFI_CAUTION * wifi_s < left_s or LTE_CAUTION * lte_s < lte_left_s - JUDGED_AFTER_S

    def _await_result(self, attempt: Try, task: Task, left_s: float, now: float) -> None:
        """The edge has the picture, and the radio that took it has died. Asking by the other costs next to nothing."""
        assert task.uploaded_to
        other = sum(link.bit for link in self._dispatch.links if link.up and link.edge is task.uploaded_to)
        if other and task.pooled:
            self._dispatch.move(task, task.plan | other, now)
        elif self._last_chance(task, left_s):
            self._tries.recall(attempt, "its result cannot come", now)

    def _last_chance(self, task: Task, left_s: float) -> bool:
        """The edge keeps what it has, so an upload that is in trouble stays for as long as nothing is lost by that."""
        return self._local.ready or left_s < min(FALLBACK_RUNS * task.run_s, self._within_s / 2)

    def _needs_s(self, task: Task, link: Link | None, now: float) -> float:
        if link is None or dead(link, now) or task.workload not in link.workloads:
            return inf
        size = link.bytes_ahead(task) + task.unsent(link.route)
        if link.allowance <= size or (link.route == LTE and task.barred & ON_LTE):
            return inf
        return size / steady_bps(link, now) + link.rtt_s
