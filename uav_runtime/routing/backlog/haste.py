"""Works through the backlog by whatever route the planner picks: for a team whose data is free, and for baselines."""

from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.tries import DEAD_AFTER_S, Tries, dead
from uav_runtime.routing.backlog.waiting import Waiting
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LTE, ON_BOARD, ON_LTE, WIFI
from uav_runtime.routing.shrinking import Shrinker


class Haste:
    def __init__(
        self, rules: BacklogRules, waiting: Waiting, tries: Tries, dispatch: Dispatch, shrinker: Shrinker
    ) -> None:
        self._rules, self._waiting, self._tries, self._dispatch, self._shrinker = (
            rules,
            waiting,
            tries,
            dispatch,
            shrinker,
        )

    def advance(self, spares: bool, now: float) -> None:
        waiting, tries = self._waiting, self._tries.of
        lost = sum(link.bit for link in self._dispatch.links if dead(link, now))
        for attempt in list(tries.values()):
            task = attempt.task  # A spare one has so long that no forecast would give up on its link.
            if task and task.spare and not task.plan & ~lost and now > task.submitted_at + DEAD_AFTER_S:
                self._tries.recall(attempt, "its link is down", now)
        while picture := waiting.line[0] if waiting.line else waiting.next_after_line():
            spare = self._rules.first_looks and not waiting.line
            rivals = len(tries) if spare else sum(not attempt.spare for attempt in tries.values())
            if rivals >= self._rules.at_once or not (spares or picture.first_look):
                return
            if not (self._rules.quickest and self._rules.light and self._shrinker.may_lighten(picture, now)):
                self._tries.start(picture, None, spare)
            elif not self._lighter_is_quicker(picture, now):
                self._tries.start(picture, None, spare).barred = ON_LTE
            elif self._shrinker.free and not any(each.copy and not each.task for each in tries.values()):
                self._tries.start(picture, None, spare, "light").barred = ON_BOARD
            else:
                return

    def _lighter_is_quicker(self, picture: Picture, now: float) -> bool:
        """Whether a light copy over LTE beats the picture itself on board and over Wi-Fi."""
        copy = self._shrinker.expected(picture.workload, picture.size, light=True)
        links = {link.route: link for link in self._dispatch.links if link.up and picture.workload in link.workloads}
        if LTE not in links or links[LTE].allowance < picture.size:
            return False
        others_s = picture.times.local_run_s(self._rules.within_s)
        if WIFI in links:
            others_s = min(others_s, _sending_s(links[WIFI], picture.size, now))
        return copy.run_s + _sending_s(links[LTE], copy.kept * picture.size, now) < others_s


def _sending_s(link: Link, size: float, now: float) -> float:
    return (size + sum(task.unsent(link.route) for task in link.queue)) / link.rate.bps(now)
