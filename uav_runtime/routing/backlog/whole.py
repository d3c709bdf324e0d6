"""The backlog as the router sees it: what waits, which ground needs a look, and when to look again."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from math import inf

from uav_runtime.ground.first_looks import FirstLooks
from uav_runtime.ground.footprint import Footprint, Point
from uav_runtime.routing.backlog.choice import Choice, Scene
from uav_runtime.routing.backlog.haste import Haste
from uav_runtime.routing.backlog.near_finds import NearFinds
from uav_runtime.routing.backlog.prospects import Pace, WifiReturn
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.backlog.spilling import LOOK_S
from uav_runtime.routing.backlog.thrift import Thrift
from uav_runtime.routing.backlog.tries import Tries
from uav_runtime.routing.backlog.waiting import Waiting
from uav_runtime.routing.dispatch import Dispatch
from uav_runtime.routing.link import Link
from uav_runtime.routing.picture import Picture
from uav_runtime.routing.routes import WIFI
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.routing.shrinking import Shrinker
from uav_runtime.routing.task import Answer, PutBack, Task

DUE_SHARE = 0.95  # of `within_s`, since the ground between two points may have come into view a still earlier
CAMERA_STOPPED_S = 60.0  # with no first look for this long, the links are probed as when idle


class Backlog:
    def __init__(
        self,
        rules: BacklogRules,
        dispatch: Dispatch,
        shrinker: Shrinker,
        links: Sequence[Link | None],
        choose: Callable[[Choice], int],
    ) -> None:
        """`links` is by route."""
        self.rules = rules
        self.pictures = self.bytes = 0  # that await their exact examination
        self.look_at = inf  # when `advance` is next needed
        self.distance_m: float | None = None  # from the base
        self.flying = True
        self._waiting = Waiting(newest_first=rules.first_looks)
        self.tries = Tries(self._waiting, dispatch, shrinker, rules, self._answered)
        self._ground = _unseen_ground(rules)
        self._near_finds = NearFinds()
        self._scene = Scene(rules.within_s, links, Pace(), WifiReturn())
        self._dispatch = dispatch
        self._haste = Haste(rules, self._waiting, self.tries, dispatch, shrinker)
        self._thrift = Thrift(rules, self._waiting, self.tries, dispatch, shrinker, self._scene, choose, self._alone_m2)
        self._kinds: Counter[RunTimes] = Counter()
        self._number = 0
        dispatch.try_ended = self._try_ended

    # Queries.

    def late_m2(self, now: float) -> float:
        """The ground that was due a look and has had none. Pictures with no footprint add nothing."""
        waiting = (*self._waiting.late, *self._waiting.line, *self.tries.of)
        return sum(picture.new_m2 for picture in waiting if picture.first_look and picture.due_at < now)

    def needs_s(self, now: float) -> float | None:
        """To examine it all by the routes that it may take now. None until one of them has been timed."""
        if not self.pictures:
            return 0.0
        per_s = 0.0
        if all(times.local_s for times in self._kinds):
            per_s += self.pictures / sum(times.local_run_s(0.0) * count for times, count in self._kinds.items())
        radios = [link for link in self._dispatch.links if link.up and (self._hasty or not link.metered)]
        if radios and self.rules.radios:
            edge_s = max(times.edge_s or 0.0 for times in self._kinds)
            upload_s = self.bytes / self.pictures / sum(link.rate.bps(now) for link in radios)
            per_s += 1 / max(upload_s, edge_s, 1e-3)
        return self.pictures / per_s if per_s else None

    def busy(self, now: float) -> bool:
        """Whether first looks are coming."""
        return now < self._scene.pace.chosen_at + CAMERA_STOPPED_S

    @property
    def _hasty(self) -> bool:
        return self.rules.radios and (self.rules.quickest or not self._dispatch.weights.data)

    # Events.

    def add(self, picture: Picture, taken_at: float | None, footprint: Footprint | None, now: float) -> None:
        picture.number = self._number = self._number + 1
        self.pictures += 1
        self.bytes += picture.size
        self._kinds[picture.times] += 1
        self.stir()
        if picture.looked or not self.rules.first_looks:
            pass
        elif taken_at is None:
            picture.first_look = True
        elif footprint and self._ground.add(picture, footprint, min(taken_at, now)):
            picture.place = complex(*footprint.middle)
            picture.reach_m = abs(complex(*footprint.corners[0]) - picture.place)
            self._near_finds.add(picture)
            self._waiting.put(picture, now)
            self._choose_first_looks(now)
            return
        else:
            self._promote(picture, min(taken_at, now), 0.0, now)
            return
        self._waiting.put(picture, now)

    def remove(self, picture: Picture, now: float) -> None:
        if picture.done:
            return
        if not picture.looked:
            self.useless(picture)
        self._finish(picture)
        if attempt := self.tries.of.get(picture):
            if attempt.task is None:
                del self.tries.of[picture]
            self.tries.recall(attempt, "it was removed", now)

    def useless(self, picture: Picture) -> None:
        self._ground.useless(picture)
        self.stir()

    def found(self, picture: Picture, place: Point | None, now: float) -> None:
        where = picture.place if place is None else complex(*place)
        near = [] if where is None else self._near_finds.found(where)
        for each in near if picture.done or picture in near else [picture, *near]:
            each.near_find = True
            if each.ticket and not each.first_look:
                self._waiting.put(each, now)

    def new_flight(self, now: float) -> None:
        self._choose_first_looks(now, at_once=True)
        self._ground = _unseen_ground(self.rules)
        self.flying = True
        self.stir()

    def landed(self, now: float) -> None:
        self._choose_first_looks(now, at_once=True)
        self.flying = False
        self.stir()

    def stir(self) -> None:
        """Something has happened that may free a route."""
        self.look_at = -inf

    def advance(self, now: float) -> None:
        if now >= self._ground.choose_at:
            self._choose_first_looks(now)
        self._waiting.catch_up(now)
        if self._hasty and (self.rules.spares_in_flight or self.flying or self._waiting.line):
            self._haste.advance(self.rules.spares_in_flight or not self.flying, now)
        else:
            wifi = self._scene.links[WIFI]
            self._scene.wifi_return.follow(self.distance_m, bool(wifi and wifi.up), now)
            self._thrift.advance(not self.flying, now)
            short = now < self._thrift.spilling.short_until
            self._ground.claim_margin = self.rules.claim_margin - self.rules.stretch * short
            self._ground.sliver = inf if short else self.rules.sliver
        self.look_at = min(now + LOOK_S, self._ground.choose_at, self._waiting.rested_at) if self.pictures else inf

    def _alone_m2(self, picture: Picture, without: Collection[Picture]) -> float:
        return self._ground.alone_m2(picture, without)

    def _choose_first_looks(self, now: float, at_once: bool = False) -> None:
        for look in self._ground.choose(now, at_once):
            self._promote(look.still, look.photographed_at, look.area_m2, now)

    def _promote(self, picture: Picture, photographed_at: float, new_m2: float, now: float) -> None:
        self._waiting.take(picture)
        picture.first_look, picture.due_at, picture.new_m2 = (
            True,
            photographed_at + DUE_SHARE * self.rules.within_s,
            new_m2,
        )
        if picture.due_at > now:
            self._scene.pace.chosen(picture.due_at, self.rules.within_s, now)
        if attempt := self.tries.of.get(picture):
            if picture.due_at > now:
                self.tries.promote(attempt, now)
        else:
            self._waiting.put(picture, now)

    def _try_ended(self, task: Task, now: float) -> Answer | PutBack:
        self.stir()
        return self.tries.ended(task, now)

    def _answered(self, picture: Picture, task: Task) -> None:
        if task.status == "ok":
            self._ground.examined(picture)
        elif not picture.looked:
            self._ground.useless(picture)
        if task.light:
            picture.looked, picture.first_look, picture.due_at, picture.setbacks = True, False, -inf, 0
        else:
            self._finish(picture)

    def _finish(self, picture: Picture) -> None:
        self._waiting.take(picture)
        self._near_finds.discard(picture)
        picture.done = True
        self.pictures -= 1
        self.bytes -= picture.size
        self._kinds[picture.times] -= 1
        if not self._kinds[picture.times]:
            del self._kinds[picture.times]


def _unseen_ground(rules: BacklogRules) -> FirstLooks[Picture]:
    return FirstLooks(rules.patience * rules.within_s, rules.claim_margin, rules.rim, rules.sliver)
