"""Works through the backlog at least price.

First looks take Wi-Fi and the board, and LTE only where they would otherwise be late. The other pictures take what
those leave idle, and never LTE.
"""

from collections.abc import Callable
from functools import partial
from math import inf

from uav_runtime.routing.backlog.choice import Choice, Scene
from uav_runtime.routing.backlog.lineup import WIFI_CAUTION, Free, Lineup
from uav_runtime.routing.backlog.minding import Minder
from uav_runtime.routing.backlog.openings import Openings
from uav_runtime.routing.backlog.prospects import steady_bps
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.shedding import AloneM2, without_least
from uav_runtime.routing.backlog.spilling import Spilling
from uav_runtime.routing.backlog.tries import Tries
from uav_runtime.routing.backlog.waiting import Waiting
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, ON_LTE, ON_WIFI, WIFI, route_of
from uav_runtime.routing.shrinking import Shrinker

MOST_TRIES = 8  # each holds its picture in memory
SPARES_ON_WIFI = 2  # one that is being sent, and one that the edge is examining
HOT_SLOWING = 1.6  # a Pi 5 at its lowest clock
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
        alone_m2: AloneM2,
    ) -> None:
        self._rules, self._waiting, self._tries, self._dispatch = rules, waiting, tries, dispatch
        self._shrinker, self._scene, self._choose, self._alone_m2 = shrinker, scene, choose, alone_m2
        self._local = dispatch.local
        self._openings = Openings(rules, tries, dispatch, shrinker)
        self._wifi, self._lte = self._openings.wifi, self._openings.lte
        self._minder = Minder(tries, dispatch, self._wifi, self._lte, rules.within_s)
        self.spilling = Spilling(self._openings, dispatch, scene)

    def advance(self, landed: bool, now: float) -> None:
        self._minder.review(now)
        while self._waiting.line and len(self._tries.of) < MOST_TRIES and self._start_first_look(now):
            pass
        if len(self._tries.of) < MOST_TRIES:
            self._start_others(landed, now)

    # First looks.

    def _start_first_look(self, now: float) -> bool:
        line, openings, wifi, lte = self._waiting.line, self._openings, self._wifi, self._lte
        board_open, wifi_open = openings.board_open(), wifi and wifi.up and not openings.queued(wifi)
        self.spilling.watch_lte(now)
        if not (board_open or wifi_open or (lte and lte.up)):
            return False
        free, pace, within_s = openings.free(line[0], now), self._scene.pace, self._rules.within_s
        lineup = Lineup(line, free, pace, within_s, now)
        self.spilling.look_ahead(lineup, now)
        if wifi_open and (picture := lineup.first.get(WIFI)):
            return self._start_free(picture, ON_WIFI | (ON_BOARD if board_open else 0), free, lineup, now)
        # A copy needs the worker, so it is made before the next run begins.
        choice = self.spilling.choice(lineup, line[-1], board_open, now)
        if choice and self._choose(choice) == ON_LTE:
            return self._send_by_lte(choice.picture, choice.whole, now)
        if board_open and not choice and lineup.spills and lineup.spills[0].picture:
            deal = partial(Lineup, free=free._replace(copy_s=0.0), pace=pace, within_s=within_s, now=now)
            lineup = without_least(line, deal, self._alone_m2)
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

    def _send_by_lte(self, picture: Picture, whole: bool, now: float) -> bool:
        copy = None if whole else self._openings.copy(picture, now)
        if copy and not self._shrinker.free:  # It is looked at again when the worker has stopped.
            self._dispatch.clear_board(now)
            return False
        self._tries.start(picture, LTE, False, copy)
        return True

    # The rest.

    def _start_others(self, landed: bool, now: float) -> None:
        spares = self._rules.spares_in_flight or landed
        if (wifi := self._wifi) and wifi.up and not wifi.queue:
            on_wifi = [attempt for attempt in self._tries.of.values() if attempt.route == WIFI]
            if len(on_wifi) < SPARES_ON_WIFI and not any(attempt.unsent(WIFI) for attempt in on_wifi):
                picture = self._waiting.next_after_line(wifi.workloads)
                if picture and (spares or picture.first_look) and self._openings.takes(wifi, picture):
                    self._tries.start(picture, WIFI, spare=True)
        if not self._shrinker.free or self._openings.board_promised() or self._send_overdue(now):
            return
        picture = self._waiting.next_after_line()
        if picture and (spares or picture.first_look) and now >= self._local.rests_until:
            pressing = picture.first_look and not (wifi and self._openings.takes(wifi, picture))
            if pressing or landed or self._board_can_spare(picture, now):
                self._tries.start(picture, LOCAL, spare=True)

    def _send_overdue(self, now: float) -> bool:
        lte, openings, within_s = self._lte, self._openings, self._rules.within_s
        picture = self._waiting.late_between(now - OVERDUE_UNTIL * within_s, now - OVERDUE_FROM * within_s)
        if not (picture and lte and openings.takes(lte, picture)) or openings.queued(lte):
            return False
        copy = openings.copy(picture, now)
        if (self._wifi and self._wifi.up) or openings.copy_size(picture, copy) > within_s * steady_bps(lte, now):
            return False
        self._tries.start(picture, LTE, False, copy)
        return True

    def _board_can_spare(self, picture: Picture, now: float) -> bool:
        """Whether a run would end before the next first look, on a board that could keep up with them even when hot."""
        pace, run_s = self._scene.pace, picture.times.local_run_s(self._rules.within_s)
        if not pace.goes_on(now):
            return True
        return HOT_SLOWING * run_s / picture.times.slowing < pace.gap_s and now + run_s < pace.chosen_at + pace.gap_s
