"""One radio's map: it takes in readings, judges their sources, and estimates the link at any point."""

from math import log

import numpy as np

from uav_runtime.routing.link_map.cells import Grid
from uav_runtime.routing.link_map.course import Array
from uav_runtime.routing.link_map.readings import EARLIER, TODAY, Reading, Readings, Rows, Table, is_first_hand
from uav_runtime.routing.link_map.trust import MAX_SOURCES, Trust

REACH = 5.0  # in spreads: a reading further off has no weight to speak of
USUAL_WEIGHT = 0.1  # the link's usual state counts as this much of a reading on the spot
SAME_PASS_S = 12.0  # the cells just behind would foretell this one with no map at all, so they earn no trust
TODAY_S = 1800.0  # an older reading is of another flight, and may have another level
MAX_VISITS = 3.0  # that a cell's past counts as, against a new visit
USUAL_READINGS, LEVEL_READINGS = 150, 15  # the usual state and a source's level are means over about this many
LEVEL_DOUBT = 0.05  # so that one reading on the spot sets a level, and a distant one does not
FIRST_UP, FIRST_UP_READINGS = 0.9, 5
MOST_HOPE = log(4)  # over the usual log rate, whatever a neighbour says
UNTRUSTED = 0.25  # such a source's readings are not passed on or kept, and replace nobody else's


class RadioMap:
    def __init__(self, grid: Grid, spread_m: float, prior_bps: float) -> None:
        """At `spread_m` from its place, a reading has a quarter of its weight."""
        self.grid, self.readings = grid, Readings(grid)
        self.up_trust, self.rate_trust = Trust(), Trust()
        self.usual_up, self.usual_log_bps = FIRST_UP, log(prior_bps)
        self.levels = np.zeros(MAX_SOURCES)  # what to add to a source's log rates to get today's
        self._spread_m = spread_m
        self._level_weights = np.zeros(MAX_SOURCES)
        self._up_count, self._rate_count = float(FIRST_UP_READINGS), 0.0
        self._last_cell = -1

    def measured(self, reading: Reading) -> None:
        if reading.cell != self._last_cell:  # An hour on one spot says no more of the map than a moment does.
            self._last_cell = reading.cell
            self._judge_sources(reading)
            self._follow_usual(reading)
        row, visits = self.readings.find(reading.cell, own=True), 1.0
        if row is not None:
            reading, visits = self._with_past(reading, row)
        self.readings.put(row, reading, True, TODAY, visits)

    def told(self, news: Table) -> int:
        """Take in what is new of a neighbour's readings, and say how many that was."""
        table, trust = self.readings.table, self.up_trust.of
        which, rows = (news["cell"][:, None] == table["cell"]).nonzero()
        new, held = news[which], table[rows]
        first_hand = is_first_hand(new["source"])
        # The same reading seems a little newer or older each time that it comes, since ages are rounded.
        better = (new["at"] > held["at"] + SAME_PASS_S) | (first_hand & ~is_first_hand(held["source"]))
        better = (better | (trust[held["source"]] < UNTRUSTED)) & (trust[new["source"]] >= UNTRUSTED)
        # What is passed on about a place where we have been may be our own reading, come back.
        refused = set(which[~np.where(held["own"], first_hand, better)].tolist())
        for index, (*fields, _, source, _) in enumerate(news.tolist()):
            if index not in refused:
                self.readings.put(self.readings.find(fields[0], own=False), Reading(*fields), False, source)
        return len(news) - len(refused)

    def sources(self, rows: Rows, now: float) -> Rows:
        table = self.readings.table
        sources = table["source"][rows]
        return np.where((sources == TODAY) & (table["at"][rows] < now - TODAY_S), EARLIER, sources)

    def trusted(self) -> Rows:
        table = self.readings.table
        return np.flatnonzero(table["own"] | (self.up_trust.of[table["source"]] >= UNTRUSTED))

    def estimate(self, points: Array, now: float) -> tuple[Array, Array, Array] | None:
        """At each point: how far the chance of being up and the log rate are from the usual, and how sure that is."""
        rows, nearness = self._near(points)
        if not len(rows):
            return None
        near, sources = self.readings.table[rows], self.sources(rows, now)
        # A source's trust both weighs it against the others and shrinks what it says towards the usual.
        up_trust, rate_trust = self.up_trust.of[sources], self.rate_trust.of[sources]
        up_weight, rate_weight = near["visits"] * up_trust, near["visits"] * near["rate_weight"] * rate_trust
        sure = up_weight * up_trust
        rates = rate_weight * rate_trust * (near["log_bps"] + self.levels[sources] - self.usual_log_bps)
        sums = np.array([sure * (near["up"] - self.usual_up), sure, up_weight, rates, rate_weight]) @ nearness
        up_total = sums[2] + USUAL_WEIGHT
        return sums[0] / up_total, np.minimum(sums[3] / (sums[4] + USUAL_WEIGHT), MOST_HOPE), sums[1] / up_total

    def _near(self, points: Array) -> tuple[Rows, Array]:
        """The readings within reach of a straight path, and the weight of each at each of its points."""
        middle = (points[0] + points[-1]) / 2
        known, points = (self.readings.points - middle) / self._spread_m, (points - middle) / self._spread_m
        known_squares, squares = np.einsum("ij,ij->i", known, known), np.einsum("ij,ij->i", points, points)
        rows = (known_squares < (squares.max() ** 0.5 + REACH) ** 2).nonzero()[0]
        nearness = known[rows] @ (-2 * points.T)
        nearness += known_squares[rows, None]
        nearness += squares + 1
        nearness *= nearness
        return rows, np.reciprocal(nearness, out=nearness)

    def _judge_sources(self, reading: Reading) -> None:
        rows, nearness = self._near(self.grid.points(np.array([reading.cell])))
        near, sources = self.readings.table[rows], self.sources(rows, reading.at)
        weight = nearness[:, 0] * near["visits"] * ((sources != TODAY) | (near["at"] < reading.at - SAME_PASS_S))

        def by_source(values: Array) -> Array:
            return np.bincount(sources, values, MAX_SOURCES).astype(np.float64, copy=False)

        foretold = by_source(weight * (near["up"] - self.usual_up)) / (by_source(weight) + USUAL_WEIGHT)
        self.up_trust.judge(foretold, reading.up - self.usual_up)
        if reading.rate_weight:
            weight *= near["rate_weight"]
            total = by_source(weight)
            sure = total / (total + USUAL_WEIGHT) * reading.rate_weight
            log_bps = by_source(weight * near["log_bps"]) / (total + 1e-9) + self.levels
            levelled = self._level_weights > 0  # A source is judged by its shape, so not before its level is known.
            levelled[TODAY] = True
            found = (reading.log_bps - self.usual_log_bps) * reading.rate_weight
            self.rate_trust.judge(levelled * sure * (log_bps - self.usual_log_bps), found)
            sure[TODAY] = 0.0
            self._level_weights = np.minimum(self._level_weights + sure, LEVEL_READINGS)
            self.levels += sure * (reading.log_bps - log_bps) / (self._level_weights + LEVEL_DOUBT)

    def _follow_usual(self, reading: Reading) -> None:
        self._up_count = min(self._up_count + 1, USUAL_READINGS)
        self.usual_up += (reading.up - self.usual_up) / self._up_count
        if reading.rate_weight:
            self._rate_count = min(self._rate_count + reading.rate_weight, USUAL_READINGS)
            self.usual_log_bps += (reading.log_bps - self.usual_log_bps) * reading.rate_weight / self._rate_count

    def _with_past(self, new: Reading, row: int) -> tuple[Reading, float]:
        past, source = self.readings.table[row], self.sources(np.array([row]), new.at)[0]
        visits = min(float(past["visits"]), MAX_VISITS) * (1.0 if source == TODAY else float(self.up_trust.of[source]))
        up = (new.up + visits * float(past["up"])) / (1 + visits)
        past_weight = visits * float(past["rate_weight"])
        log_bps, weight = new.log_bps, new.rate_weight + past_weight
        if past_weight:
            log_bps += (float(past["log_bps"] + self.levels[source]) - log_bps) * past_weight / weight
        return Reading(new.cell, new.at, up, log_bps, weight / (1 + visits)), 1 + visits
