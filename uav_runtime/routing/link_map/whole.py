"""A drone's map of both radios. The driver calls `update` about once a second, and trades `news` with the fleet."""

from collections.abc import Sequence
from math import hypot, inf

import numpy as np

from uav_runtime.routing.ahead import STEP_S
from uav_runtime.routing.link import Link
from uav_runtime.routing.link_map.cells import Rings, Squares
from uav_runtime.routing.link_map.course import Course
from uav_runtime.routing.link_map.foresight import AFTER_S, Foresight
from uav_runtime.routing.link_map.gauge import Gauge
from uav_runtime.routing.link_map.packing import PACKED, pack, unpack
from uav_runtime.routing.link_map.radio_map import TODAY_S, RadioMap
from uav_runtime.routing.link_map.readings import EARLIER, FIRST_NEIGHBOUR, MAX_READINGS, TODAY, Reading
from uav_runtime.routing.link_map.trust import MAX_SOURCES
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.senses import Senses

WIFI_SPREAD_M, LTE_SPREAD_M = 30.0, 55.0  # recorded flights do best with less, and drives with more
TOGETHER_S = 3.5  # an idle radio finds its silence only at its next probe
CRUISE_FADE = 0.98  # a second: the cruising speed is the highest of about the last minute
# The readings in a message, by route: the drone's newest, and a few of all the rest in turn. The newest span 40 s,
# since a message may be lost, and those of a dead patch have to wait until it is crossed.
NEWEST, IN_TURN = {WIFI: 3, LTE: 13}, {WIFI: 2, LTE: 10}
MAX_NEWS_BYTES = PACKED.itemsize * sum([*NEWEST.values(), *IN_TURN.values()])


class LinkMap:
    def __init__(self) -> None:
        self.radios = {
            WIFI: RadioMap(Rings(), WIFI_SPREAD_M, Senses().prior_bps(WIFI)),
            LTE: RadioMap(Squares(), LTE_SPREAD_M, Senses().prior_bps(LTE)),
        }
        self.neighbours: dict[str, int] = {}  # the first of each one's two sources
        self._gauges = {route: Gauge() for route in self.radios}
        self._foresights = {route: Foresight() for route in self.radios}
        self._turns = dict.fromkeys(self.radios, 0)
        self.changes = self.dropped = 0  # readings taken in, and malformed news
        self._both_up_at, self._fell_together = -inf, False
        self._cruise_mps = 0.0
        self._foreseen_at = -inf
        self._foreseen_for: object = None

    def update(
        self, links: Sequence[Link], senses: Senses, course: Course | None, now: float
    ) -> list[tuple[int, Reading]]:
        """Learn from the links, and set each one's `ahead`. Returns the new readings, each with its route."""
        new, excused = [], self._edge_is_out(links, now)
        for link in links:
            route, radio = link.route, self.radios[link.route]
            has_signal = (senses.rssi_dbm if route == WIFI else senses.rsrp_dbm) is not None
            edge_answers = any(other.up and other.edge is link.edge for other in links)
            gauge, cell = self._gauges[route], radio.grid.cell(course) if course else None
            for reading in gauge.look(link, cell, has_signal, edge_answers, excused, now):
                radio.measured(reading)
                new.append((route, reading))
            self._foresights[route].follow(link.up, gauge.log_bps, now)
        if course:
            self._cruise_mps = max(hypot(course.north_mps, course.east_mps), self._cruise_mps * CRUISE_FADE)
        state = course and [course.target, *(link.up for link in links)]
        if state != self._foreseen_for or now > self._foreseen_at + 0.75 * STEP_S:
            self._foreseen_at, self._foreseen_for = now, state
            self._foresee(links, course, now)
        self.changes += len(new)
        return new

    def _edge_is_out(self, links: Sequence[Link], now: float) -> bool:
        """Two radios that fall silent together have lost the edge, not their signals."""
        up = sum(link.up for link in links)
        if up > 1:
            self._both_up_at = now
        self._fell_together = not up and (self._fell_together or now - self._both_up_at < TOGETHER_S)
        return self._fell_together

    def _foresee(self, links: Sequence[Link], course: Course | None, now: float) -> None:
        path = course and course.path(AFTER_S, self._cruise_mps)
        for link in links:
            radio, link.ahead = self.radios[link.route], None
            usable = not link.unfit and link.allowance > 0 and link.edge.id is not None
            if course and path and usable and len(radio.readings) and radio.grid.cell(course) is not None:
                north_m, east_m, sure = path
                points = radio.grid.path(course, north_m, east_m, radio.readings.points)
                link.ahead = self._foresights[link.route].ahead(radio, points, sure, now)

    def news(self, now: float) -> bytes:
        """For the next message to the neighbours."""
        news = b""
        for route, radio in self.radios.items():
            table, trusted = radio.readings.table, radio.trusted()
            today = (table["source"] == TODAY).nonzero()[0]
            newest = today[table["at"][today].argsort()[-NEWEST[route] :]]
            start = self._turns[route] if self._turns[route] < len(trusted) else 0
            self._turns[route] = start + IN_TURN[route]
            if rows := sorted({*newest.tolist(), *trusted[start : self._turns[route]].tolist()}):
                news += pack(route, radio, np.array(rows), now)
        return news

    def hear(self, sender: str, news: bytes, age_s: float, now: float) -> None:
        try:
            if len(news) > MAX_NEWS_BYTES or not 0 <= age_s < TODAY_S:
                raise ValueError("too long or too old")
            told = unpack(news, self.radios, now - age_s)
        except ValueError:
            self.dropped += 1
            return
        source = self.neighbours.get(sender, FIRST_NEIGHBOUR + 2 * len(self.neighbours))
        if source < MAX_SOURCES:
            self.neighbours[sender] = source
            for route, (table, of_today) in told.items():
                table["source"] = source + ~of_today
                self.changes += self.radios[route].told(table)

    def saved(self, now: float) -> bytes:
        """All that is worth keeping for another flight."""
        return b"".join(pack(route, radio, radio.trusted(), now) for route, radio in self.radios.items())

    def restore(self, saved: bytes, now: float) -> None:
        """Into a new map. A drone cannot tell how long it was off, so all counts as earlier. Raises ValueError."""
        for route, (table, _) in unpack(saved, self.radios, now - TODAY_S).items():
            table["source"] = EARLIER
            own = table["own"]
            self.radios[route].readings.fill(np.concatenate([table[own][:MAX_READINGS], table[~own][:MAX_READINGS]]))
