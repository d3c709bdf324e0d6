"""Works through the backlog at least price.

First looks take Wi-Fi and the board, and LTE only where they would otherwise be late. The other pictures take what
those leave idle, and never LTE.
"""

from collections.abc import Callable
from math import inf

from uav_runtime.routing.backlog.choice import Choice, Scene
from uav_runtime.routing.backlog.lineup import MOST_SPILLS, WIFI_CAUTION, Free, Lineup
from uav_runtime.routing.backlog.minding import Minder
from uav_runtime.routing.backlog.prospects import dead_patch_ahead, steady_bps
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.spilling import LteProspect
from uav_runtime.routing.backlog.tries import Copy, Tries, dead
from uav_runtime.routing.backlog.waiting import Waiting
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ON_LTE, ON_WIFI, WIFI, route_of
from uav_runtime.routing.shrinking import Shrinker

LOOK_S = 0.5  # between looks at the backlog while nothing happens
MOST_TRIES = 8  # each holds its picture in memory
SPARES_ON_WIFI = 2  # one that is being sent, and one that the edge is examining
HOPELESS = 0.75  # a spill that is likelier than this to be late over LTE is not worth its data
# Routes count as short once so many first looks are expected to be late, and for so long afterwards.
SHORT_OF, SHORT_FOR_S = 0.25, 16.0
WIFI_NEEDS_S = 18.0  # from the edge of its range until it has brought a result
SPILL_COMES = 0.95  # the chance that a spill which is only expected comes about
# Ground that no free route has reached so many times `within_s` after it was due may take LTE again. Older ground
# may not, or a card of old pictures would spend the month's data.
OVERDUE_FROM, OVERDUE_UNTIL = 3.0, 5.0


class Thrift:
    def __init__(
        self,
        rules: BacklogRules,
        waiting: Waiting,
        tries: Tries,
        dispatch: Dispatch,
        shrinker: Shrinker,
        scene: Scene,
        choose: Callable[[Choice], int],
    ) -> None:
        self._rules, self._waiting, self._tries, self._dispatch = rules, waiting, tries, dispatch
        self._shrinker, self._scene, self._choose = shrinker, scene, choose
        self._local = dispatch.local
        self._wifi, self._lte = (scene.links[WIFI], scene.links[LTE]) if rules.radios else (None, None)
        self.short_until = -inf  # Until then, first looks are expected to be late for want of a route.
        self._lte_died_at = -inf
        self._minder = Minder(tries, dispatch, self._wifi, self._lte, rules.within_s)

    def advance(self, spares: bool, spares_on_board: bool, now: float) -> None:
        self._minder.review(now)
        while self._waiting.line and len(self._tries.of) < MOST_TRIES and self._start_first_look(now):
            pass
        if len(self._tries.of) < MOST_TRIES:
            self._start_others(spares, spares_on_board, now)

    # First looks.

    def _start_first_look(self, now: float) -> bool:
        line, rules = self._waiting.line, self._rules
        board_open = self._board_open()
        wifi_open = self._wifi is not None and self._wifi.up and not self._queued(self._wifi)
        lte = self._lte if self._lte and self._lte.up else None
        if self._lte and dead(self._lte, now) and self._lte.heard_at > -inf:
            self._lte_died_at = now
        if not (board_open or wifi_open or lte):
            return False
        free = self._free(line[0], now)
        lineup = Lineup(line, free, self._scene.pace, rules.within_s, now)
        if (not free.wifi and dead_patch_ahead(self._wifi, lte, now)) if lte else lineup.spills:
            self.short_until = now + SHORT_FOR_S
        if wifi_open and (picture := lineup.first.get(WIFI)):
            return self._start_free(picture, ON_WIFI | (ON_BOARD if board_open else 0), free, lineup, now)
        # A copy needs the worker, so it is made before the next run begins.
        choice = self._lte_choice(lte, free, lineup, board_open, now) if lte and lineup.spills else None
        if choice and self._choose(choice) == ON_LTE:
            return self._send_by_lte(choice.picture, choice.whole, now)
        if board_open and (picture := lineup.first.get(LOCAL)):
            return self._start_free(picture, ON_BOARD, free, lineup, now)
        return False

    def _start_free(self, picture: Picture, mask: int, free: Free, lineup: Lineup, now: float) -> bool:
        route = route_of(mask)
        if mask == ON_BOARD | ON_WIFI and free.wifi:
            weights, run_s = self._dispatch.weights, picture.times.local_run_s(self._rules.within_s)
            upload_s = WIFI_CAUTION * picture.size / free.wifi_bps
            on_board = weights.of(run_s, run_s * picture.times.local_w) if now + run_s < picture.due_at else inf
            prices = [on_board, weights.of(upload_s + free.edge_s, upload_s * free.wifi.watts), inf, inf]
            plan = self._choose(Choice(picture, mask, prices, self._scene, lineup, now))
            route = LOCAL if plan == ON_BOARD else WIFI
        self._tries.start(picture, route, spare=False)
        return True

    def _lte_choice(self, lte: Link, free: Free, lineup: Lineup, board_open: bool, now: float) -> Choice | None:
        like = lineup.spills[0].picture or self._waiting.line[-1]
        copy, weights = self._copy(like, now), self._dispatch.weights
        kept = self._shrinker.expected(like.workload, like.size, copy == "light").kept if copy else 1.0
        whole = copy is not None and not board_open
        worker_soon_free = self._local.running is None or self._local.stopping
        if whole and (worker_soon_free or not lineup.spills[0].picture):
            return None
        queued, size = self._queued(lte), kept * like.size
        size_now, start = (like.size, now) if whole else (size, now + free.copy_s)
        prospect = LteProspect(lte, queued, self._edge_s(lte, like, now), self._lte_died_at, now)
        spills = lineup.spills
        if not whole and prospect.late(spills, [1.0] * len(spills), size, start) > SHORT_OF:
            self.short_until = now + SHORT_FOR_S
        while spills and prospect.risk(size_now, start, spills[0].due_at) > HOPELESS:
            spills = spills[1:]
        spills = [each for each in spills[:1] if each.picture] if whole else spills[:MOST_SPILLS]
        if not spills or not (picture := spills[0].picture or lineup.last):
            return None
        if picture.workload not in lte.workloads or lte.allowance <= queued + picture.size:
            return None
        if not spills[0].picture and prospect.risk(size_now, start, picture.due_at) > HOPELESS:
            return None

        next_at = now + LOOK_S
        if whole:
            next_at = max(next_at, free.board_at)
        elif copy and (first := lineup.first.get(LOCAL)):
            next_at = now + first.times.local_run_s(self._rules.within_s)
        back, run_s = self._scene.wifi_return, like.times.local_run_s(self._rules.within_s)
        # Wi-Fi needs time to be of use, and one that is up has been counted on already.
        needed = [
            1 - back.chance(None if free.wifi else self._wifi, each.due_at - WIFI_NEEDS_S, now) for each in spills
        ]
        needed[0] *= 1.0 if spills[0].picture else SPILL_COMES
        risk_now = prospect.late(spills, needed, size_now, start)
        risk_later = prospect.late(spills, needed, size, next_at + free.copy_s)
        late = weights.of_miss(self._rules.within_s, 0.0, run_s * like.times.local_w)
        sending = weights.data * lte.charged_mb(size_now) + late * risk_now
        waiting = weights.data * lte.charged_mb(size) * needed[0] + late * risk_later
        choice = Choice(picture, ON_LTE, [inf, inf, sending, waiting], self._scene, lineup, now)
        choice.upload_s, choice.next_chance_s = (queued + size_now) / prospect.bps, next_at - now
        choice.risk_now, choice.risk_later, choice.rescue, choice.whole = risk_now, risk_later, 1 - needed[0], whole
        return choice

    def _send_by_lte(self, picture: Picture, whole: bool, now: float) -> bool:
        copy = None if whole else self._copy(picture, now)
        if copy and not self._shrinker.free:  # It is looked at again when the worker has stopped.
            self._dispatch.clear_board(now)
            return False
        self._tries.start(picture, LTE, False, copy)
        return True

    # The rest.

    def _start_others(self, spares: bool, spares_on_board: bool, now: float) -> None:
        waiting, wifi, lte, within_s = self._waiting, self._wifi, self._lte, self._rules.within_s
        if wifi and wifi.up and not wifi.queue:
            on_wifi = [attempt for attempt in self._tries.of.values() if attempt.route == WIFI]
            if len(on_wifi) < SPARES_ON_WIFI and not any(attempt.unsent(WIFI) for attempt in on_wifi):
                picture = waiting.next_after_line(wifi.workloads)
                if picture and (spares or picture.first_look) and wifi.allowance > picture.size:
                    self._tries.start(picture, WIFI, spare=True)
        if not self._shrinker.free or self._board_promised():
            return
        picture = waiting.late_between(now - OVERDUE_UNTIL * within_s, now - OVERDUE_FROM * within_s)
        only_lte = lte and lte.up and not (wifi and wifi.up) and not self._queued(lte)
        if picture and lte and only_lte and picture.workload in lte.workloads and lte.allowance > picture.size:
            self._tries.start(picture, LTE, False, self._copy(picture, now))
            return
        picture = waiting.next_after_line()
        pressing = picture and picture.first_look and not (wifi and wifi.up and picture.workload in wifi.workloads)
        if (
            picture
            and (pressing or (spares_on_board and (spares or picture.first_look)))
            and now >= self._local.rests_until
        ):
            self._tries.start(picture, LOCAL, spare=True)

    # The state of the routes.

    def _board_promised(self) -> bool:
        """To a try that is being loaded."""
        return any(not each.task and (each.copy or each.route == LOCAL) for each in self._tries.of.values())

    def _board_open(self) -> bool:
        local = self._local
        idle = self._shrinker.free or (local.running is not None and local.running.spare and not local.stopping)
        return idle and not local.queue and not self._board_promised()

    def _queued(self, link: Link) -> float:
        """The bytes that would go before a first look."""
        routed = sum(task.unsent(link.route) for task in link.queue if not task.spare)
        return routed + sum(
            each.size
            for each in self._tries.of.values()
            if each.route == link.route and not each.spare and not (each.task and each.task.id)
        )

    def _copy(self, picture: Picture, now: float) -> Copy | None:
        if self._shrinker.may_shrink(picture, now):
            return "shrunk"
        return "light" if self._rules.light and self._shrinker.may_lighten(picture, now) else None

    def _edge_s(self, link: Link, picture: Picture, now: float) -> float:
        run_s = link.edge.run_s(picture.times, self._rules.within_s, now)
        return link.edge.wait_s + run_s + link.edge.delay_s(link.route, now) + link.rtt_s

    def _free(self, like: Picture, now: float) -> Free:
        local, within_s = self._local, self._rules.within_s
        board_at = now + (0.0 if local.running and local.running.spare else local.left_s(now))
        board_at += sum(task.run_s for task in local.queue)
        for attempt in self._tries.of.values():
            if attempt.route == LOCAL and not attempt.task:
                board_at += attempt.picture.times.local_run_s(within_s)
        copy = self._copy(like, now) if self._lte else None
        copy_s = self._shrinker.expected(like.workload, like.size, copy == "light").run_s if copy else 0.0
        wifi = self._wifi
        if wifi is None or not wifi.up or wifi.allowance <= like.size:
            return Free(board_at, None, inf, 0.0, 0.0, copy_s)
        bps = steady_bps(wifi, now)
        return Free(board_at, wifi, now + self._queued(wifi) / bps, bps, self._edge_s(wifi, like, now), copy_s)
