"""Takes pictures one at a time, joins their sightings to the finds that they are of, and numbers the new finds.

A number is given once. When two finds turn out to be one, the lower number stays, and the other leads to it.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.projection import metres_per_deg
from uav_runtime.ground.view import Array
from uav_runtime.report.finds import pairing
from uav_runtime.report.finds.sighted import Contents, PictureKey, SightedPicture
from uav_runtime.report.provisional import same_objects

if TYPE_CHECKING:
    from uav_runtime.report.finds.comparing import Comparer

# Pictures are looked up by the squares of the map in which they have sightings. These bound the work for each.
SQUARE_DEG = 0.0003
PICTURES_IN_SQUARE = 32  # the latest
FURTHEST_M = 150.0
MOST_COMPARISONS = 8  # in each way
MOST_CHECKED = 100
MOST_EXAMINATIONS = 4  # of one picture: the latest, since a stuck camera may give the same one for hours


class _Best(NamedTuple):
    """A group's closest sighting."""

    error_m: float
    lat_deg: float
    lon_deg: float


class _Group:
    """Sightings of one object."""

    __slots__ = ("best", "joined", "number", "pictures")

    def __init__(self, pictures: set[PictureKey], number: int | None = None) -> None:
        self.pictures, self.number = pictures, number
        self.best = _Best(math.inf, 0.0, 0.0)
        self.joined: _Group | None = None  # the one that it has become part of

    def may_join(self, other: "_Group") -> bool:
        """Two objects in one picture are never one find. Nor may a rough sighting tie two far places together."""
        (error_m, *place), (other_error_m, *other_place) = self.best, other.best
        near = ground_distance_m(*place, *other_place) <= pairing.FURTHEST_RADII * math.hypot(error_m, other_error_m)
        return near and self.pictures.isdisjoint(other.pictures)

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
        self._groups: dict[PictureKey, list[_Group]] = {}  # one for each detection
        self._restored: dict[int, _Group] = {}
        self._examinations: dict[tuple[str, str, str], tuple[tuple[PictureKey, Contents], ...]] = {}
        self._squares: dict[tuple[int, int], deque[SightedPicture]] = defaultdict(
            lambda: deque(maxlen=PICTURES_IN_SQUARE)
        )

    def __contains__(self, key: PictureKey) -> bool:
        return key in self._groups

    def numbers(self, key: PictureKey) -> list[int]:
        """One for each detection, or none if the picture has not been added."""
        return [group.whole().number or 0 for group in self._groups.get(key, ())]

    def has_light_copy(self, contents: Contents | None) -> bool:
        return contents is not None and any(old.light for _, old in self._examinations.get(contents.picture, ()))

    def restore(self, picture: SightedPicture, numbers: Sequence[int], compared: bool) -> None:
        """Takes a picture as an earlier `Numbering` left it. Restore all before adding any."""
        groups = self._groups[picture.key] = []
        for number in numbers:
            self.last_number = max(self.last_number, number)
            while self.merged.get(number, number) < number:
                number = self.merged[number]
            groups.append(self._restored.setdefault(number, _Group(set(), number)))
            groups[-1].pictures.add(picture.key)
        self._place(picture)
        self._note_examination(picture)
        if compared:
            self._remember(picture)

    def add(self, picture: SightedPicture, compare: bool) -> None:
        """Unless it is compared with the others, its sightings are finds of their own. It may be added again."""
        key = picture.key
        if key not in self._groups:
            self._groups[key] = [_Group({key}) for _ in range(key.detections)]
            self._place(picture)
            self._join_copies(picture)
            self._note_examination(picture)
        if compare and picture.cells:
            self._compare(picture)
            self._remember(picture)
        for group in map(_Group.whole, self._groups[key]):
            if group.number is None:
                self.last_number = group.number = self.last_number + 1

    def _join_copies(self, picture: SightedPicture) -> None:
        """A light copy has its picture's pixels, so their boxes alone tell what is the same, with no pose."""
        if new := picture.contents:
            for key, old in self._examinations.get(new.picture, ()):
                for mine, its in same_objects(new.detections, old.detections) if new.light or old.light else ():
                    self._join(self._groups[picture.key][mine].whole(), self._groups[key][its].whole())

    def _note_examination(self, picture: SightedPicture) -> None:
        if contents := picture.contents:
            earlier = self._examinations.get(contents.picture, ())[1 - MOST_EXAMINATIONS :]
            self._examinations[contents.picture] = (*earlier, (picture.key, contents))

    @cached_property
    def _comparer(self) -> "Comparer":
        from uav_runtime.report.finds.comparing import Comparer

        return Comparer(self._overview_of)

    def _compare(self, new: SightedPicture) -> None:
        """Each way of comparing is asked only about the pairs that those before it left open."""
        near = [(old, possible) for old in self._neighbours(new) if (possible := pairing.may_be_same(new, old)).any()]
        if not near:
            return
        # By an older group, which of the new sightings are not of it, and which do not look as if they were.
        none = partial(np.zeros, len(new.cells), bool)
        apart: dict[_Group, Array] = defaultdict(none)
        unlike: dict[_Group, Array] = defaultdict(none)
        for judge in (self._comparer.by_surroundings, self._comparer.by_details, pairing.by_places):
            ruled_out = (apart, unlike) if judge is pairing.by_places else (apart,)
            questions = ((old, self._still_open(new, old, possible, ruled_out)) for old, possible in near)
            for old, asked in islice(((old, asked) for old, asked in questions if asked.any()), MOST_COMPARISONS):
                verdict = judge(new, old, asked)
                for known, mask in (apart, verdict.apart), (unlike, verdict.unlike):
                    for its, column in enumerate(() if isinstance(mask, bool) else mask.T):
                        known[self._group(old, its)] |= column
                for mine, its in verdict.same:
                    if not apart[group := self._group(old, its)][mine]:
                        self._join(self._group(new, mine), group)

    def _still_open(
        self, new: SightedPicture, old: SightedPicture, possible: Array, ruled_out: Iterable[Mapping[_Group, Array]]
    ) -> Array:
        mask = possible.copy()
        for its in np.flatnonzero(possible.any(axis=0)).tolist():
            group = self._group(old, its)
            mask[:, its] &= new.key not in group.pictures
            for known in ruled_out:
                mask[:, its] &= ~known.get(group, np.False_)
        for mine, its in np.argwhere(mask)[:MOST_CHECKED].tolist():  # This only spares work: `_join` checks them all.
            mask[mine, its] = self._group(new, mine).may_join(self._group(old, its))
        return mask

    def _group(self, picture: SightedPicture, row: int) -> _Group:
        return self._groups[picture.key][picture.cells[row]].whole()

    def _place(self, picture: SightedPicture) -> None:
        for row, (error_m, (lon_deg, lat_deg)) in enumerate(
            zip(picture.errors_m, picture.places.tolist(), strict=True)
        ):
            group = self._group(picture, row)
            group.best = min(group.best, _Best(float(error_m), lat_deg, lon_deg))

    def _join(self, one: _Group, other: _Group) -> None:
        if not one.may_join(other):
            return
        smaller, larger = sorted((one, other), key=lambda group: len(group.pictures))
        numbers = sorted(group.number for group in (one, other) if group.number)
        if len(numbers) == 2:
            self.merged[numbers[1]] = numbers[0]
        larger.number = numbers[0] if numbers else None
        larger.best = min(one.best, other.best)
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
