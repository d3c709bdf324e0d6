"""Takes pictures one at a time, and decides which finds their sightings are of and which are new.

A sighting joins a dismissed find only if the pictures show the same ground around it and the same thing on it.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.projection import metres_per_deg
from uav_runtime.ground.view import Array
from uav_runtime.report.finds import pairing
from uav_runtime.report.finds.ledger import FindEntry, FindLedger
from uav_runtime.report.finds.sighted import SightedPicture
from uav_runtime.report.records.provisional import same_objects
from uav_runtime.report.storage.decided import Merged, Numbered, PictureKey, SearchDecision, SightingKey
from uav_runtime.workloads.crops import cell_window

if TYPE_CHECKING:
    from uav_runtime.report.finds.comparing import Comparer

# Pictures are looked up by the squares of the map in which they have sightings. These bound the work for each.
SQUARE_DEG = 0.0003
PICTURES_IN_SQUARE = 32  # the latest
FURTHEST_M = 150.0
MOST_COMPARISONS = 8  # in each way
MOST_CHECKED = 100
MOST_EXAMINATIONS = 4  # of one picture: the latest, since a stuck camera may give the same one for hours
PLACED_BY = 16  # of a find's first sightings, and as many of its last

JpegOf = Callable[[PictureKey], bytes | None]


class _Place(NamedTuple):
    error_m: float = math.inf
    lat_deg: float = 0.0
    lon_deg: float = 0.0

    def near(self, other: "_Place") -> bool:
        apart_m = ground_distance_m(self.lat_deg, self.lon_deg, other.lat_deg, other.lon_deg)
        return apart_m <= pairing.FURTHEST_RADII * math.hypot(self.error_m, other.error_m)


class _Near(NamedTuple):
    """An older picture that may show what a new one does."""

    old: SightedPicture
    possible: Array  # for each pair of their sightings
    entries: list[FindEntry | None]  # the finds that its own are of


class _Plan:
    """The finds that each of one picture's sightings is to join. It changes nothing in the ledger."""

    def __init__(self, new: SightedPicture, ledger: FindLedger, pictures: Mapping[PictureKey, SightedPicture]) -> None:
        self.ledger, self._key, self._pictures = ledger, new.key, pictures
        self._own = list(ledger.entries(new.key)) or [None] * new.key.detections
        self._joined: dict[int, list[FindEntry]] = defaultdict(list)  # by cell
        self._taken: set[FindEntry] = set()
        self._places: dict[FindEntry, _Place] = {}

    def is_free(self, entry: FindEntry) -> bool:
        return entry not in self._taken and self._key not in entry.members

    def may_join(self, cell: int, entry: FindEntry) -> bool:
        """Given that the pictures match. A rough sighting may not tie two far places together."""
        own, joined = self._own[cell], self._joined[cell]
        if own and not own.may_merge(entry, True, as_new=not entry.dismissed or self.ledger.is_unread(own)):
            return False
        if not self.is_free(entry) or not all(each.may_merge(entry, True) for each in joined):
            return False
        here = min([self._place_of((self._key, cell)), *map(self._place, filter(None, (own, *joined)))])
        return here.near(self._place(entry))

    def join(self, cell: int, entry: FindEntry | None, matched: bool) -> None:
        if entry and entry.may_take(self._key, matched) and self.may_join(cell, entry):
            self._joined[cell].append(entry)
            self._taken.add(entry)

    def decisions(self) -> Iterator[SearchDecision]:
        numbers, matched, merged, last = [], [], [], 0
        for cell, own in enumerate(self._own):
            entries = [*filter(None, [own]), *self._joined[cell]]
            if not entries:
                last = self.ledger.next_number(last)
            elif entries[0].dismissed and not own:
                matched.append(cell)
            numbers.append(entries[0].numbers[0] if entries else last)
            merged += [Merged(numbers[-1], each.numbers[0], each.dismissed) for each in entries[1:]]
        if not self.ledger.is_numbered(self._key):
            yield Numbered(self._key, numbers, matched)
        yield from merged

    def _place(self, entry: FindEntry) -> _Place:
        """That of its closest sighting."""
        if entry not in self._places:
            members = entry.members.items()
            some = set(chain(islice(members, PLACED_BY), islice(reversed(members), PLACED_BY)))
            self._places[entry] = min(map(self._place_of, some), default=_Place())
        return self._places[entry]

    def _place_of(self, sighting: SightingKey) -> _Place:
        key, cell = sighting
        picture = self._pictures.get(key)
        at = picture.sightings[cell] if picture and picture.detections[cell].box else None
        return _Place(at.error_m, at.lat_deg, at.lon_deg) if at else _Place()


class Numbering:
    def __init__(self, overview_of: JpegOf, sheet_of: JpegOf) -> None:
        self.pictures: dict[PictureKey, SightedPicture] = {}
        self._overview_of, self._sheet_of = overview_of, sheet_of
        self._compared: set[PictureKey] = set()
        self._examinations: dict[object, tuple[SightedPicture, ...]] = {}  # by `SightedPicture.identity`
        self._squares: dict[tuple[int, int], deque[SightedPicture]] = defaultdict(
            lambda: deque(maxlen=PICTURES_IN_SQUARE)
        )

    def remember(self, picture: SightedPicture, compared: bool) -> None:
        """Later pictures are held against it, and only against its copies unless it was `compared`."""
        key = picture.key
        if picture.identity and key not in self.pictures:
            earlier = self._examinations.get(picture.identity, ())[1 - MOST_EXAMINATIONS :]
            self._examinations[picture.identity] = (*earlier, picture)
        self.pictures[key] = picture
        if compared and key not in self._compared:
            self._compared.add(key)
            for column, row in {tuple(each) for each in (picture.places // SQUARE_DEG).astype(int).tolist()}:
                self._squares[column, row].append(picture)

    def is_compared(self, key: PictureKey) -> bool:
        return key in self._compared

    def was_examined(self, identity: object) -> bool:
        return identity in self._examinations

    def with_copies(self, entry: FindEntry, chosen: Iterable[PictureKey]) -> list[SightingKey]:
        """The find's sightings in these pictures, and in other examinations of them."""
        keys = set(chosen)
        same = {self.pictures[key].identity for key in keys if key in self.pictures} - {None}
        keys |= {key for key in entry.members if key in self.pictures and self.pictures[key].identity in same}
        return [(key, cell) for key, cell in entry.members.items() if key in keys]

    def decide(self, picture: SightedPicture, ledger: FindLedger, compare: bool) -> list[SearchDecision]:
        """Unless it is compared with the others, its sightings are finds of their own. It may be decided on again."""
        self.remember(picture, compared=False)
        plan = _Plan(picture, ledger, self.pictures)
        self._join_copies(picture, plan)
        if compare and picture.cells:
            self._compare(picture, plan)
        self.remember(picture, compare)
        return list(plan.decisions())

    def _join_copies(self, new: SightedPicture, plan: _Plan) -> None:
        """Two examinations of a picture have the same pixels, so their boxes alone tell what is the same."""
        for stand_in in plan.ledger.entries(new.key._replace(detections=1)):  # Its output was left out at first.
            plan.join(0, stand_in, matched=False)
        for old in self._examinations.get(new.identity, ()):
            if old.key != new.key and (entries := plan.ledger.entries(old.key)):
                for mine, its in same_objects(new.detections, old.detections, new.made_by != old.made_by):
                    plan.join(mine, entries[its], _is_in_crop(new.detections[mine].box, old, its))

    @cached_property
    def _comparer(self) -> "Comparer":
        from uav_runtime.report.finds.comparing import Comparer

        return Comparer(self._overview_of, self._sheet_of)

    def _compare(self, new: SightedPicture, plan: _Plan) -> None:
        """Each way of comparing is asked only about the pairs that those before it left open."""
        near = [
            _Near(old, possible, [entries[cell] for cell in old.cells])
            for old in self._neighbours(new)
            if (entries := plan.ledger.entries(old.key)) and (possible := pairing.may_be_same(new, old)).any()
        ]
        if not near:
            return
        # By an older find, which of the new sightings need no more asking about, and which do not look like it.
        none = partial(np.zeros, len(new.cells), bool)
        closed: dict[FindEntry | None, Array] = defaultdict(none)
        unlike: dict[FindEntry | None, Array] = defaultdict(none)
        on_dismissed: list[tuple[int, FindEntry]] = []
        for way in (self._comparer.by_surroundings, self._comparer.by_details, pairing.by_places):
            by_pictures = way is not pairing.by_places
            ruled_out = (closed,) if by_pictures else (closed, unlike)
            asking = near if by_pictures else _with_most_rivals(new, near)
            questions = ((old, its, _still_open(new, its, possible, ruled_out, plan)) for old, possible, its in asking)
            for old, entries, asked in islice((each for each in questions if each[2].any()), MOST_COMPARISONS):
                seen = way(new, old, asked)
                for known, mask in (closed, seen.apart), (unlike, seen.unlike):
                    for its, column in enumerate(() if isinstance(mask, bool) else mask.T):
                        known[entries[its]] |= column
                for mine, its in seen.same:
                    if (entry := entries[its]) and not closed[entry][mine]:
                        plan.join(new.cells[mine], entry, matched=False)
                        if entry.dismissed and by_pictures:
                            on_dismissed.append((mine, entry))
                            closed[entry][mine] = True
        # These come last, so that a sighting that may be of another find too stays in sight.
        for mine, entry in on_dismissed:
            cell = new.cells[mine]
            examples = ((self.pictures[key], its) for key, its in entry.examples if key in self.pictures)
            if plan.may_join(cell, entry) and any(self._comparer.look_alike((new, cell), each) for each in examples):
                plan.join(cell, entry, matched=True)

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
        by_key = {each.key: each for square in sorted(squares) for each in self._squares.get(square, ())}
        near = [each for key, each in by_key.items() if key != picture.key]
        if len(near) < 2:
            return near
        cameras_m = picture.offsets_m(np.array([each.camera for each in near]))
        return [near[index] for index in np.argsort(np.linalg.norm(cameras_m, axis=1), kind="stable").tolist()]


def _with_most_rivals(new: SightedPicture, near: list[_Near]) -> list[_Near]:
    """Leaves each find to the pictures that show most of the others that a new sighting may be of.

    In a picture with only one of two neighbours, a sighting of the other would seem to fit it beyond doubt.
    """
    rivals = [pairing.may_be_same(new, each.old, pairing.LIKELY_RADII).sum(axis=1) for each in near]
    most: dict[FindEntry | None, Array] = {}
    for each, counts in zip(near, rivals, strict=True):
        for entry in each.entries:
            most[entry] = np.maximum(counts, most.get(entry, 0))
    return [
        each._replace(possible=each.possible & np.transpose([counts == most[entry] for entry in each.entries]))
        for each, counts in zip(near, rivals, strict=True)
    ]


def _still_open(
    new: SightedPicture,
    entries: list[FindEntry | None],
    possible: Array,
    ruled_out: Iterable[Mapping[FindEntry | None, Array]],
    plan: _Plan,
) -> Array:
    mask = possible.copy()
    for its in np.flatnonzero(possible.any(axis=0)).tolist():
        entry = entries[its]
        mask[:, its] &= entry is not None and plan.is_free(entry)
        for known in ruled_out:
            mask[:, its] &= ~known.get(entry, np.False_)
    for mine, its in np.argwhere(mask)[:MOST_CHECKED].tolist():  # This only spares work: `join` checks them all.
        mask[mine, its] = plan.may_join(new.cells[mine], entries[its])
    return mask


def _is_in_crop(box: list[float] | None, picture: SightedPicture, cell: int) -> bool:
    """Whether the operator saw all of the box, in looking at that detection of the same picture."""
    seen = picture.detections[cell].box
    if box is None or seen is None or box == seen:
        return box == seen
    left, top, side = cell_window(seen, *picture.size)
    return left <= box[0] and top <= box[1] and box[2] <= left + side and box[3] <= top + side
