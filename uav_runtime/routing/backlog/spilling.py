"""Prices the sending of a first look over LTE now, against waiting for the next chance.

Sending any picture of the line spares one spill. Waiting may save its data, since Wi-Fi may come back, but leaves LTE
less time for the spills.
"""

from math import inf
from operator import mul

from uav_runtime.routing.backlog.choice import Choice, Scene
from uav_runtime.routing.backlog.lineup import MOST_SPILLS, Lineup, Spill
from uav_runtime.routing.backlog.lte_prospect import LteProspect
from uav_runtime.routing.backlog.openings import Openings
from uav_runtime.routing.backlog.prospects import dead_patch_ahead
from uav_runtime.routing.backlog.tries import dead
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import LOCAL, ON_LTE

LOOK_S = 0.5  # between looks at the backlog while nothing happens
HOPELESS = 0.75  # a spill that is likelier than this to be late over LTE is not worth its data
# Routes count as short once so many first looks are expected to be late, and for so long afterwards.
SHORT_OF, SHORT_FOR_S = 0.25, 16.0
WIFI_NEEDS_S = 18.0  # from the edge of its range until it is fast enough, and has brought a result
SPILL_COMES = 0.95  # the chance that a spill which is only expected comes about


class Spilling:
    def __init__(self, openings: Openings, dispatch: Dispatch, scene: Scene) -> None:
        self.short_until = -inf  # Until then, first looks are expected to be late for want of a route.
        self._openings, self._local, self._weights, self._scene = openings, dispatch.local, dispatch.weights, scene
        self._died_at = -inf

    def watch_lte(self, now: float) -> None:
        if (lte := self._openings.lte) and dead(lte, now) and lte.heard_at > -inf:
            self._died_at = now

    def look_ahead(self, lineup: Lineup, now: float) -> None:
        if (lte := self._openings.lte) and lte.up:
            short = not lineup.free.wifi and dead_patch_ahead(self._openings.wifi, lte, now)
        else:
            short = bool(lineup.spills)
        if short:
            self.short_until = now + SHORT_FOR_S

    def choice(self, lineup: Lineup, newest: Picture, board_open: bool, now: float) -> Choice | None:
        """None if LTE has nothing to offer. Pictures that are only expected are taken to be like the `newest`."""
        openings, lte, spills, copy_s = self._openings, self._openings.lte, lineup.spills, lineup.free.copy_s
        if not (lte and lte.up and spills):
            return None
        like = spills[0].picture or newest
        copy = openings.copy(like, now)
        whole = copy is not None and not board_open
        worker_soon_free = self._local.running is None or self._local.stopping
        if whole and (worker_soon_free or not spills[0].picture):
            return None
        queued, size = openings.queued(lte), openings.copy_size(like, copy)
        size_now, start = (like.size, now) if whole else (size, now + copy_s)
        prospect = LteProspect(lte, queued, openings.edge_s(lte, like, now), self._died_at, now)
        risks = prospect.risks(spills, size_now, start)
        if not whole and sum(risks) > SHORT_OF:
            self.short_until = now + SHORT_FOR_S

        while spills and risks[0] > HOPELESS:
            spills = spills[1:]
            risks = prospect.risks(spills, size_now, start)
        spills = [each for each in spills[:1] if each.picture] if whole else spills[:MOST_SPILLS]
        if not spills or not (picture := spills[0].picture or lineup.last) or not openings.takes(lte, picture):
            return None
        if not spills[0].picture and prospect.risk(size_now, start, picture.due_at) > HOPELESS:
            return None

        next_at, needed = self._next_chance_at(lineup, copy is not None, whole, now), self._needed(spills, lineup, now)
        risk_now = sum(map(mul, needed, risks))
        risk_later = sum(map(mul, needed, prospect.risks(spills, size, next_at + copy_s)))
        weights, within_s = self._weights, self._scene.within_s
        late = weights.of_miss(within_s, 0.0, like.times.local_run_s(within_s) * like.times.local_w)
        sending = weights.data * lte.charged_mb(size_now) + late * risk_now
        waiting = weights.data * lte.charged_mb(size) * needed[0] + late * risk_later
        prices, upload_s = [inf, inf, sending, waiting], (queued + size_now) / prospect.bps
        return Choice(picture, ON_LTE, prices, self._scene, lineup, now, upload_s, 1 - needed[0], whole)

    def _next_chance_at(self, lineup: Lineup, needs_worker: bool, whole: bool, now: float) -> float:
        if whole:
            return max(now + LOOK_S, lineup.free.board_at)
        if needs_worker and (first := lineup.first.get(LOCAL)):
            return now + first.times.local_run_s(self._scene.within_s)
        return now + LOOK_S

    def _needed(self, spills: list[Spill], lineup: Lineup, now: float) -> list[float]:
        """The chance of each that it will need LTE. Wi-Fi that is up has been counted on already."""
        wifi = None if lineup.free.wifi else self._openings.wifi
        needed = [1 - self._scene.wifi_return.chance(wifi, each.due_at - WIFI_NEEDS_S, now) for each in spills]
        needed[0] *= 1.0 if spills[0].picture else SPILL_COMES
        return needed
