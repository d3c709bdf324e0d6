"""A driver for the backlog's tests: a board and radios of steady speed, stepped a tenth of a second at a time."""

from math import inf

from uav_runtime.ground.footprint import Footprint
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.cost import FIELD_WEIGHTS
from uav_runtime.routing.policy import Greedy
from uav_runtime.routing.router import Router
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.task import Answer, Load, Probe, PutBack, RunLocally, Shrink, StopLocally

SIZE = 3_500_000
STEP_S = 0.1
SPEED_MPS = 12  # so that every second still is needed, and the board alone falls behind
PRODUCT = BacklogRules()


def still_at(north_m, east_m=0.0, scale=1.0, error_m=3.0):
    """80 m wide and 60 m long."""
    corners = [(east_m + scale * x, north_m + scale * y) for x, y in ((-40, 30), (-40, -30), (40, -30), (40, 30))]
    return Footprint(corners, 0.02 * scale, error_m)


class Sweep:
    def __init__(self, wifi_mbps=0, lte_mbps=0, local_s=6.0, weights=FIELD_WEIGHTS, rules=PRODUCT, **more):
        more.setdefault("light", ["look"])
        self.router = Router(Greedy(), {WIFI: 1.0, LTE: 2.5}, 4.6, weights, backlog=rules, **more)
        self.now, self.north_m, self.local_s = 0.0, 0.0, local_s
        self.pictures, self.answers, self.put_back = [], [], []
        self.answered_at = {}  # by picture, of its first answer
        self.sent = {WIFI: 0, LTE: 0}
        self.outcome = lambda task: (None, False)  # of a local run: its error, and whether the worker died
        self._bps, self._ends_at, self._work = {}, inf, None
        self.radio(WIFI, wifi_mbps)
        self.radio(LTE, lte_mbps)

    def radio(self, route, mbps):
        self._bps[route] = mbps * 125_000
        if mbps:
            self.router.link_up(route, "edge", ["look"], 0.05, self.now)
        else:
            self.router.link_down(route, self.now)
        self.obey()

    def add(self, footprint=None, age_s=0.0, **more):
        taken_at = None if age_s is None else self.now - age_s
        self.pictures.append(self.router.add("look", SIZE, self.now, taken_at, footprint, **more))
        self.obey()
        return self.pictures[-1]

    def submit(self, deadline_s, pinned=None):
        task = self.router.submit("look", SIZE, deadline_s, self.now, pinned)
        self.obey()
        return task

    def fly(self, seconds):
        """With a still every 2 s."""
        for _ in range(round(seconds / 2)):
            self.add(still_at(self.north_m))
            self.north_m += 2 * SPEED_MPS
            self.wait(2)

    def wait(self, seconds):
        router = self.router
        for _ in range(round(seconds / STEP_S)):
            self.now += STEP_S
            for link in router.links:
                if link.connected and link.queue:
                    task = link.queue[0]
                    size = min(round(self._bps[link.route] * STEP_S), task.unsent(link.route))
                    self.sent[link.route] += size
                    router.acked(link.route, task.id, task.acked[link.route] + size, self.now)
                    if not task.unsent(link.route):
                        router.edge_done(link.route, task.id, 0.3, 0.0, self.now)
            if self.now >= self._ends_at:
                self._end_work(stopped=False)
            self.obey()
            if self.now >= router.wake_at:
                router.tick(self.now)
                self.obey()

    def finish(self):
        self.router.landed(self.now)
        self.obey()
        for _ in range(3000):
            if not self.router.backlog.pictures:
                return
            self.wait(2)

    def obey(self):
        router = self.router
        while router.commands:
            match command := router.commands.pop(0):
                case Load(picture):
                    router.loaded(picture, None, self.now)
                case RunLocally():
                    self._work, self._ends_at = command, self.now + self.local_s
                case Shrink():
                    self._work, self._ends_at = command, self.now + 0.4
                case StopLocally():
                    self._end_work(stopped=True)
                case Probe(route):
                    router.probed(route, 0.05, command.padding / (self._bps[route] or 1), 0.0, self.now)
                case PutBack(task):
                    self.put_back.append(task)
                case Answer(task):
                    self.answers.append(task)
                    self.answered_at.setdefault(task.picture, self.now)

    def _end_work(self, stopped):
        task, self._ends_at = self._work.task, inf
        if isinstance(self._work, Shrink):
            self.router.shrunk(None if stopped else round(task.size * (0.4 if task.light else 0.1)), 0.4, 2.0, self.now)
        else:
            outcome = ("stopped", False) if stopped else self.outcome(task)
            self.router.local_done(self.local_s, 4.6 * self.local_s, self.now, *outcome)
        self.router.worker_ready(self.now)

    @property
    def first_looks(self):
        return [task for task in self.answers if task.picture and (task.light or task.picture.first_look)]

    def exactly_once(self):
        return sorted(task.picture.number for task in self.answers if task.picture and not task.light) == [
            picture.number for picture in self.pictures
        ]

    def longest_unseen_s(self, until):
        """Of the ground under the track, from its first photograph to its first answer."""
        stills = [(picture.place.imag, self.answered_at.get(picture, inf)) for picture in self.pictures]
        return max(
            min(at for middle, at in stills if abs(middle - north_m) <= 30) - max(north_m - 30, 0) / SPEED_MPS
            for north_m in range(0, round(SPEED_MPS * until), 2)
        )
