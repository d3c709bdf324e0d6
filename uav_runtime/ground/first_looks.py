"""Chooses the stills that give ground its first look: as few as will cover it.

Each still marks its ground with a lattice of points. A point is unseen until a still that shows it has been chosen or
examined. The still that is chosen shows the oldest unseen points, and as many of the others as possible.
"""

import math
from collections.abc import Collection, Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from uav_runtime.ground.footprint import Footprint, area_m2, sides
from uav_runtime.ground.steadying import Steadier
from uav_runtime.ground.view import Array

NEW_AGAIN_S = 60.0  # a person may have walked into it
CLOSER = 2.0  # ground that is seen this many times as closely is new
REMEMBERED = 256  # stills, which is a minute of four a second. Forgetting one early can only add a look.
# Both margins are in standard deviations of the pose.
CLAIM_MARGIN = 0.1  # A still claims its footprint less this. It is small, since neighbours share most of their error.
RIM = 1.5  # Points keep this far inside a footprint, or each error of pose would pass for a strip of new ground.
WIDEST_RIM = 0.3  # of the footprint, on each side
# A camera that wobbles does show strips of new ground. Its claims are smaller by this share of the footprint's longer
# side, and its points lie only as much again inside. That leaves under 1 % of a lane to later stills.
SLIVER = 0.02
WOBBLY = 0.5  # of a sliver: less wobble than this leaves as little
LATTICE = 8  # points each way
LEAD_S = 10.0  # a point may have lain in the rims of earlier stills for this long

_UNUSABLE, _FREE, _CLAIMS = range(3)  # what a still is to the choice
_EAST, _NORTH, _ONE, _TAKEN_AT, _PIXEL_M, _FIRST_AT, _STILL, _FRESH_S = range(8)  # the columns of a point
_STEPS = np.linspace(-1.0, 1.0, LATTICE)
_ACROSS, _ALONG = (each.ravel() for each in np.meshgrid(_STEPS, _STEPS))
_LATTICE = np.stack([np.ones(LATTICE**2), _ACROSS, _ALONG, _ACROSS * _ALONG], axis=1)
# A point on the lattice's edge stands for a sliver, which is not worth a look if the lane before has had it.
_CORE_FRESH_S = np.where(np.maximum(abs(_ACROSS), abs(_ALONG)) == 1, math.inf, NEW_AGAIN_S)
_FROM_CORNERS = np.array([(1, 1, 1, 1), (-1, 1, 1, -1), (-1, -1, 1, 1), (1, -1, 1, -1)]) / 4

Key = TypeVar("Key", bound=Hashable)


class FirstLook(NamedTuple, Generic[Key]):
    still: Key
    photographed_at: float  # when the oldest of its new ground was first in a picture
    area_m2: float  # about how much of its ground is new


class FirstLooks(Generic[Key]):
    def __init__(
        self, patience_s: float, claim_margin: float = CLAIM_MARGIN, rim: float = RIM, sliver: float = SLIVER
    ) -> None:
        """Unseen ground waits for a better still for at most `patience_s`."""
        self.choose_at = math.inf  # when `choose` is next needed, if no still is added
        self.claim_margin, self.sliver = claim_margin, sliver  # for the stills that are added from now on
        self._patience_s, self._rim = patience_s, rim
        self._count = 0
        self._steadier = Steadier()
        self._keys: list[Key | None] = [None] * REMEMBERED
        self._slots: dict[Key, int] = {}
        self._states = np.full(REMEMBERED, _UNUSABLE)
        self._brought_ground = np.zeros(REMEMBERED, bool)
        self._sides = np.zeros((REMEMBERED, 4, 3))  # Times (east, north, 1), each gives the metres inside that side.
        # Times `_LATTICE`, each gives points over the whole footprint, or over what is inside its rim.
        self._wholes, self._cores = np.zeros((2, REMEMBERED, 4, 2))
        self._middles = np.zeros(REMEMBERED, complex)
        self._taken_at, self._pixel_m, self._margin_m, self._reach_m, self._area_m2 = np.zeros((5, REMEMBERED))
        self._unseen = np.zeros((0, 8))  # in the order of their stills

    def add(self, still: Key, footprint: Footprint, taken_at: float) -> bool:
        """Call `choose` after each. False if the footprint has no area, so that it cannot be used."""
        area = area_m2(footprint.corners)
        lengths_m = [math.dist(*side) for side in sides(footprint.corners)]
        if not (0 < area < math.inf and min(lengths_m) > 0 and footprint.error_m >= 0):
            return False
        footprint = self._steadier.steadied(footprint, taken_at)
        slot = self._count % REMEMBERED
        self._count += 1
        if (forgotten := self._keys[slot]) is not None:
            self._slots.pop(forgotten, None)
        self._keys[slot], self._slots[still], self._states[slot] = still, slot, _FREE
        self._sides[slot] = [
            ((a[1] - b[1]) / length_m, (b[0] - a[0]) / length_m, (a[0] * b[1] - a[1] * b[0]) / length_m)
            for (a, b), length_m in zip(sides(footprint.corners), lengths_m, strict=True)
        ]
        middle = footprint.middle
        margin_m, rim_m = self.claim_margin * footprint.error_m, self._rim * footprint.error_m
        if footprint.wobble_m > WOBBLY * (sliver_m := self.sliver * max(lengths_m)):
            margin_m += sliver_m
            rim_m = min(rim_m, margin_m + sliver_m)
        across, along = (1 - 2 * min(rim_m / each_m, WIDEST_RIM) for each_m in lengths_m[:2])
        self._wholes[slot] = _FROM_CORNERS @ np.array(footprint.corners)
        self._cores[slot] = self._wholes[slot] * [[1.0], [across], [along], [across * along]]
        self._middles[slot] = complex(*middle)
        self._reach_m[slot] = max(math.dist(middle, corner) for corner in footprint.corners)
        self._taken_at[slot], self._pixel_m[slot], self._area_m2[slot] = taken_at, footprint.pixel_m, area
        self._margin_m[slot] = margin_m
        self._mark(slot)
        return True

    def examined(self, still: Key) -> None:
        """It claims its ground, whether or not it was chosen."""
        if (slot := self._slots.get(still)) is not None and self._states[slot] == _FREE:
            self._claim(slot)

    def useless(self, still: Key) -> None:
        """It failed, was blind or has gone. Its ground falls to the stills around it."""
        if (slot := self._slots.pop(still, None)) is None:
            return
        claimed, self._states[slot] = self._states[slot] == _CLAIMS, _UNUSABLE
        near = self._near(slot) if claimed else np.zeros(0, int)
        self._unseen = self._unseen[~np.isin(self._unseen[:, _STILL], [slot, *near])]
        for other in sorted(near[self._states[near] == _FREE], key=self._taken_at.__getitem__):
            self._mark(other)
        self._unseen = self._unseen[np.argsort(self._unseen[:, _TAKEN_AT], kind="stable")]
        self.choose_at = -math.inf

    def choose(self, now: float, at_once: bool = False) -> list[FirstLook[Key]]:
        """The stills that have become first looks. From now on each claims its ground."""
        chosen = []
        self.choose_at = math.inf
        while len(unseen := self._unseen):
            oldest = int(unseen[0, _STILL])
            near = self._near(oldest)
            near = near[self._states[near] == _FREE]
            shown = self._shown(near, unseen)
            before = (unseen[:, _STILL] == oldest) | (unseen[:, _TAKEN_AT] < self._taken_at[near, None])
            will_do = np.asarray((shown | ~before).all(axis=1))  # It leaves nothing behind it.
            newest, next_forgotten = (self._count - 1) % REMEMBERED, self._count % REMEMBERED
            last_at = float(unseen[:, _FIRST_AT].min()) + self._patience_s
            # While the newest still would do, the next may reach further.
            if now < last_at and not at_once and newest in near[will_do] and next_forgotten not in unseen[:, _STILL]:
                self.choose_at = last_at
                break
            best = max(zip(will_do.tolist(), shown.sum(axis=1).tolist(), range(len(near)), strict=True))[2]
            slot, still = near[best], self._keys[near[best]]
            assert still is not None
            chosen.append(
                FirstLook(still, float(unseen[shown[best], _FIRST_AT].min()), self._new_m2(slot, self._near(slot)))
            )
            self._claim(slot)
        return chosen

    def alone_m2(self, still: Key, without: Collection[Key] = ()) -> float:
        """The ground that no other chosen still shows, apart from those `without`. Infinite if it is unknown."""
        if (slot := self._slots.get(still)) is None:
            return math.inf
        left_out = [slot, *(self._slots[each] for each in without if each in self._slots)]
        return self._new_m2(slot, np.setdiff1d(self._near(slot), left_out))

    def _near(self, slot: int) -> Array:
        """The stills that may share ground with this one: all that claim it, and the free ones of about its time."""
        overlap = abs(self._middles - self._middles[slot]) < self._reach_m + self._reach_m[slot]
        lately = abs(self._taken_at - self._taken_at[slot]) < NEW_AGAIN_S
        return np.flatnonzero(overlap & ((self._states == _CLAIMS) | lately & (self._states == _FREE)))

    def _points(self, slot: int, spans: Array, fresh_s: Array | float) -> Array:
        points = np.empty((len(_LATTICE), 8))
        points[:, :_ONE] = _LATTICE @ spans[slot]
        points[:, _ONE:_FRESH_S] = 1.0, self._taken_at[slot], self._pixel_m[slot], self._taken_at[slot], slot
        points[:, _FRESH_S] = fresh_s
        return points

    def _depths_m(self, slots: Array, points: Array) -> Array:
        """How far each point lies inside each still."""
        return np.asarray((self._sides[slots] @ points[:, :_TAKEN_AT].T).min(axis=1))

    def _shown(self, slots: Array, points: Array) -> Array:
        """Whether each still would be a look at each point. It always is at its own."""
        inside = self._depths_m(slots, points) > self._margin_m[slots, None]
        lately = abs(self._taken_at[slots, None] - points[:, _TAKEN_AT]) < points[:, _FRESH_S]
        closely = self._pixel_m[slots, None] < CLOSER * points[:, _PIXEL_M]
        return np.asarray(inside & lately & closely | (slots[:, None] == points[:, _STILL]))

    def _not_claimed(self, points: Array, near: Array) -> Array:
        return np.asarray(points[~self._shown(near[self._states[near] == _CLAIMS], points).any(axis=0)])

    def _mark(self, slot: int) -> None:
        near = self._near(slot)
        points = self._not_claimed(self._points(slot, self._cores, _CORE_FRESH_S), near)
        self._brought_ground[slot] = len(points) > 0
        if len(points):
            taken_at = self._taken_at[slot]
            earlier = near[self._brought_ground[near] & (self._taken_at[near] > taken_at - LEAD_S)]
            held_at = np.where(self._depths_m(earlier, points) > 0, self._taken_at[earlier, None], taken_at)
            points[:, _FIRST_AT] = held_at.min(axis=0)
            self._unseen = np.concatenate([self._unseen, points])
            self.choose_at = -math.inf

    def _new_m2(self, slot: int, near: Array) -> float:
        new = self._not_claimed(self._points(slot, self._wholes, NEW_AGAIN_S), near)
        return float(self._area_m2[slot]) * len(new) / len(_LATTICE)

    def _claim(self, slot: int) -> None:
        self._states[slot] = _CLAIMS
        if len(self._unseen):
            self._unseen = self._unseen[~self._shown(np.array([slot]), self._unseen)[0]]
