"""What each route has on hand, counting the tries that are still being loaded or copied."""

from math import inf

from uav_runtime.routing.backlog.lineup import Free
from uav_runtime.routing.backlog.prospects import steady_bps
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.tries import Copy, Tries
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_runtime.routing.shrinking import Shrinker


class Openings:
    def __init__(self, rules: BacklogRules, tries: Tries, dispatch: Dispatch, shrinker: Shrinker) -> None:
        links = {link.route: link for link in dispatch.links if rules.radios}
        self.wifi, self.lte = links.get(WIFI), links.get(LTE)
        self._rules, self._tries, self._local, self._shrinker = rules, tries, dispatch.local, shrinker

    def takes(self, link: Link, picture: Picture) -> bool:
        return link.up and picture.workload in link.workloads and link.allowance > self.queued(link) + picture.size

    def copy_size(self, picture: Picture, copy: Copy | None) -> float:
        kept = self._shrinker.expected(picture.workload, picture.size, copy == "light").kept if copy else 1.0
        return kept * picture.size

    def board_promised(self) -> bool:
        """To a try that is being loaded."""
        return any(not each.task and (each.copy or each.route == LOCAL) for each in self._tries.of.values())

    def board_open(self) -> bool:
        local = self._local
        idle = self._shrinker.free or (local.running is not None and local.running.spare and not local.stopping)
        return idle and not local.queue and not self.board_promised()

    def queued(self, link: Link) -> float:
        """The bytes that would go before a first look."""
        total = float(sum(task.unsent(link.route) for task in link.queue if not task.spare))
        for attempt in self._tries.of.values():  # One that Wi-Fi has taken over may come back to LTE.
            if attempt.route == link.route and not attempt.spare and attempt.task not in link.queue:
                total += attempt.unsent(link.route)
        return total

    def copy(self, picture: Picture, now: float) -> Copy | None:
        if self._shrinker.may_shrink(picture, now):
            return "shrunk"
        return "light" if self._rules.light and self._shrinker.may_lighten(picture, now) else None

    def edge_s(self, link: Link, picture: Picture, now: float) -> float:
        run_s = link.edge.run_s(picture.times, self._rules.within_s, now)
        return link.edge.wait_s + run_s + link.edge.delay_s(link.route, now) + link.rtt_s

    def free(self, like: Picture, now: float) -> Free:
        local, within_s = self._local, self._rules.within_s
        board_at = now + (0.0 if local.running and local.running.spare else local.left_s(now))
        board_at += sum(task.run_s for task in local.queue)
        for attempt in self._tries.of.values():
            if attempt.route == LOCAL and not attempt.task:
                board_at += attempt.picture.times.local_run_s(within_s)
        copy = self.copy(like, now) if self.lte else None
        copy_s = self._shrinker.expected(like.workload, like.size, copy == "light").run_s if copy else 0.0
        wifi = self.wifi
        if wifi is None or not wifi.up or wifi.allowance <= like.size:
            return Free(board_at, None, inf, 0.0, 0.0, copy_s)
        bps = steady_bps(wifi, now)
        return Free(board_at, wifi, now + self.queued(wifi) / bps, bps, self.edge_s(wifi, like, now), copy_s)
