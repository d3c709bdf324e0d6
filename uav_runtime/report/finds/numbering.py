"""Takes pictures one at a time, joins their sightings to the finds that they are of, and numbers the new finds.

A number is given once. When two finds turn out to be one, the lower number stays, and the other leads to it.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from uav_runtime.ground.projection import metres_per_deg
from uav_runtime.report.finds import pairing
from uav_runtime.report.finds.sighted import PictureKey, SightedPicture

if TYPE_CHECKING:
    from uav_runtime.report.finds.overviews import Details

# Pictures are looked up by the squares of the map in which they have sightings. These bound the work for each.
SQUARE_DEG = 0.0003
PICTURES_IN_SQUARE = 32  # the latest
FURTHEST_M = 150.0
MOST_OVERLAYS = 8
KEPT_DETAILS = 1000  # of so many overviews, at up to 24 kB each


class _Group:
    """Sightings of one object."""

    __slots__ = ("joined", "number", "pictures")

    def __init__(self, pictures: set[PictureKey], number: int | None = None) -> None:
        self.pictures, self.number = pictures, number
        self.joined: _Group | None = None  # the one that it has become part of

    def whole(self) -> "_Group":
        group = self
        while group.joined:
            group = group.joined
        return group


class Numbering:
    def __init__(
        self, overview_of: Callable[[PictureKey], bytes | None], merged: Iterable[tuple[int, int]] = ()
    ) -> None:
        """`merged` is as an earlier `Numbering` left it."""
        self.merged = dict(merged)  # each number that is no longer a find's own, and a lower one of the same find
        self.last_number = max(self.merged, default=0)
        self._overview_of = overview_of
        self._details = lru_cache(KEPT_DETAILS)(self._read_details)
        self._groups: dict[PictureKey, list[_Group]] = {}  # one for each detection
        self._restored: dict[int, _Group] = {}
        self._squares: dict[tuple[int, int], deque[SightedPicture]] = defaultdict(
            lambda: deque(maxlen=PICTURES_IN_SQUARE)
        )

    def __contains__(self, key: PictureKey) -> bool:
        return key in self._groups

    def numbers(self, key: PictureKey) -> list[int]:
        """One for each detection, or none if the picture has not been added."""
        return [group.whole().number or 0 for group in self._groups.get(key, ())]

    def restore(self, picture: SightedPicture, numbers: Sequence[int], compared: bool) -> None:
        """Takes a picture as an earlier `Numbering` left it. Restore all before adding any."""
        groups = self._groups[picture.key] = []
        for number in numbers:
            self.last_number = max(self.last_number, number)
            while self.merged.get(number, number) < number:
                number = self.merged[number]
            groups.append(self._restored.setdefault(number, _Group(set(), number)))
            groups[-1].pictures.add(picture.key)
        if compared:
            self._remember(picture)

    def add(self, picture: SightedPicture, compare: bool) -> None:
        """Unless it is compared with the others, its sightings are finds of their own. It may be added again."""
        key = picture.key
        if key not in self._groups:
            self._groups[key] = [_Group({key}) for _ in range(key.detections)]
        if compare and picture.cells:
            self._compare(picture)
            self._remember(picture)
        for group in map(_Group.whole, self._groups[key]):
            if group.number is None:
                self.last_number = group.number = self.last_number + 1

    def _compare(self, new: SightedPicture) -> None:
        settled: set[_Group] = set()  # Their pictures were laid over this one, which outranks their places.

        def still_open(old: SightedPicture) -> bool:
            rows = [row for row in range(len(old.cells)) if is_open(self._group(old, row))]
            return bool(rows) and bool(pairing.may_be_same(new, old)[:, rows].any())

        def is_open(group: _Group) -> bool:
            return group not in settled and new.key not in group.pictures

        unlike = []
        for _, old in zip(range(MOST_OVERLAYS), filter(still_open, self._neighbours(new)), strict=False):
            if (pairs := self._by_pictures(new, old)) is None:
                unlike.append(old)
                continue
            for mine, its in pairs:
                self._join(self._group(new, mine), self._group(old, its))
            settled.update(self._group(old, row) for row in range(len(old.cells)))
        for old in filter(still_open, unlike):
            for mine, its in pairing.by_places(new, old):
                if is_open(group := self._group(old, its)):
                    self._join(self._group(new, mine), group)

    def _by_pictures(self, new: SightedPicture, old: SightedPicture) -> pairing.Pairs | None:
        from uav_runtime.report.finds.overviews import overlay  # OpenCV is slow to load, and not always needed.

        pairs = None
        for closely in (False, True):
            target, source = self._details(new.key, closely), self._details(old.key, closely)
            if target and source and (homography := overlay(source, target)) is not None:
                pairs = pairing.by_pictures(new, old, homography)
                if len(pairs) == min(len(new.cells), len(old.cells)):  # A closer look could pair no more.
                    break
        return pairs

    def _read_details(self, key: PictureKey, closely: bool) -> "Details | None":
        from uav_runtime.report.finds.overviews import details_of

        overview = self._overview_of(key)
        return details_of(overview, closely) if overview else None

    def _group(self, picture: SightedPicture, row: int) -> _Group:
        return self._groups[picture.key][picture.cells[row]].whole()

    def _join(self, one: _Group, other: _Group) -> None:
        if not one.pictures.isdisjoint(other.pictures):  # Two objects in one picture are never one find.
            return
        smaller, larger = sorted((one, other), key=lambda group: len(group.pictures))
        numbers = sorted(group.number for group in (one, other) if group.number)
        if len(numbers) == 2:
            self.merged[numbers[1]] = numbers[0]
        larger.number = numbers[0] if numbers else None
        larger.pictures |= smaller.pictures
        smaller.joined, smaller.pictures = larger, set()

    def _remember(self, picture: SightedPicture) -> None:
        for column, row in {tuple(each) for each in (picture.places // SQUARE_DEG).astype(int).tolist()}:
            self._squares[column, row].append(picture)

    def _neighbours(self, picture: SightedPicture) -> list[SightedPicture]:
        """The pictures that have sightings near this one's, with those that were taken nearest first."""
        reach_m = np.minimum(pairing.FURTHEST_RADII * math.sqrt(2) * picture.errors_m, FURTHEST_M)
        reach_deg = np.minimum(reach_m[:, None] / metres_per_deg(picture.camera[1]), 0.01)  # which holds at the poles
        spans = (np.hstack([picture.places - reach_deg, picture.places + reach_deg]) // SQUARE_DEG).astype(int)
        squares = {
            (column, row)
            for west, south, east, north in set(map(tuple, spans.tolist()))
            for column in range(west, east + 1)
            for row in range(south, north + 1)
        }
        near = list({each.key: each for square in sorted(squares) for each in self._squares.get(square, ())}.values())
        cameras_m = picture.offsets_m(np.array([each.camera for each in near]).reshape(-1, 2))
        return [near[index] for index in np.argsort(np.linalg.norm(cameras_m, axis=1), kind="stable").tolist()]
