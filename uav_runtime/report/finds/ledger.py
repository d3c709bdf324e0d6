"""Which sightings, numbers, verdict and note each find has, as follows from the decisions.

An edge decides only what the rules here allow. They are applied again to each decision, because a spare edge may have
made it without knowing of an earlier one.
"""

from collections.abc import Iterable, Mapping, Sequence

from uav_runtime.report.storage.decided import (
    Judged,
    Merged,
    Noted,
    Numbered,
    PictureKey,
    SearchDecision,
    SightingKey,
    Split,
    Stamp,
    Verdict,
    decode_decision,
)
from uav_runtime.report.storage.series import FIRST_SERIES, number_after, series_of

MOST_EXAMPLES = 6


class FindEntry:
    """One find."""

    __slots__ = ("apart", "examples", "members", "note", "numbers", "touched", "verdict")

    def __init__(self) -> None:
        self.numbers: list[int] = []  # It goes by the first, which is the oldest.
        self.members: dict[PictureKey, int] = {}  # its one detection in each of its pictures
        self.verdict: Verdict | None = None
        self.note = ""
        self.touched = False  # The operator has decided something about it.
        self.apart: frozenset[FindEntry] = frozenset()  # those that it was split from
        self.examples: Sequence[SightingKey] = ()  # some of the sightings that it had when it was last judged

    @property
    def dismissed(self) -> bool:
        return self.verdict == "dismissed"

    def may_take(self, picture: PictureKey, matched: bool) -> bool:
        """Whether a sighting in this picture may join it. Two objects in one picture are never one find."""
        return picture not in self.members and (matched or not self.dismissed)

    def may_merge(self, other: "FindEntry", matched: bool, as_new: bool = False) -> bool:
        """A lone sighting that was numbered before it could be compared may join `other` `as_new` sightings do."""
        agree = self.verdict == other.verdict or (as_new and len(self.members) == 1 and not self.touched)
        if not agree or other is self or other in self.apart or (other.dismissed and not matched):
            return False
        return self.members.keys().isdisjoint(other.members.keys())


class FindLedger:
    def __init__(self, decided: Iterable[tuple[Stamp, bytes]] = (), series: int = FIRST_SERIES) -> None:
        """`decided` may be in any order. New numbers come from the `series`."""
        self.series = series
        self.changed: set[int] = set()  # the numbers whose finds have changed since a reader last emptied this
        self.unnumbered: set[PictureKey] = set()  # pictures with a sighting that its find could not take
        self.seen: dict[int, bool] = {}  # by number. It is no decision, and stays with one edge.
        self._by_number: dict[int, FindEntry] = {}
        self._by_picture: dict[PictureKey, list[FindEntry | None]] = {}
        self._first_for: dict[int, SightingKey] = {}
        self._age: dict[int, int] = {}  # of each number, its place in the order in which they were given
        self._last = 0
        for _, body in sorted(decided):
            self.apply(decode_decision(body))

    @property
    def numbers(self) -> Iterable[int]:
        return self._by_number.keys()

    def entry(self, number: int) -> FindEntry | None:
        return self._by_number.get(number)

    def entries(self, picture: PictureKey) -> Sequence[FindEntry | None]:
        """One for each detection, or none if the picture has not been numbered."""
        return self._by_picture.get(picture, ())

    def is_numbered(self, picture: PictureKey) -> bool:
        return picture in self._by_picture and picture not in self.unnumbered

    def is_unread(self, entry: FindEntry) -> bool:
        return not any(self.seen.get(number, entry.verdict is not None) for number in entry.numbers)

    def mark_seen(self, seen: Mapping[int, bool]) -> None:
        self.seen.update(seen)
        self.changed.update(seen)

    def next_number(self, after: int = 0) -> int:
        return number_after(max(after, self._last), self.series)

    def split(self, entry: FindEntry, sightings: list[SightingKey]) -> Split:
        """The decision to split these off. A number goes with the sighting that it was given for, but one must stay."""
        chosen = set(sightings)
        going = [number for number in entry.numbers if self._first_for.get(number) in chosen]
        going = going[1:] if going == entry.numbers else going
        staying = next(number for number in entry.numbers if number not in going)
        return Split(staying, sightings, going or [self.next_number()])

    def apply(self, decision: SearchDecision) -> None:
        match decision:
            case Numbered(picture, numbers, matched) if len(numbers) == picture.detections:
                self._number(picture, numbers, matched)
            case Merged(number, other, matched):
                one, another = self._touch(number), self._touch(other)
                if one.may_merge(another, matched, as_new=True):
                    self._merge(one, another)
            case Split(number, sightings, numbers):
                self._split(self._touch(number), sightings, numbers)
            case Judged(number, verdict, count):
                entry = self._touch(number)
                unseen = verdict == "dismissed" and len(entry.members) > count
                entry.verdict, entry.touched = None if unseen else verdict, True
                members = list(entry.members.items())
                entry.examples = members[:: -(-len(members) // MOST_EXAMPLES) or 1]
            case Noted(number, note):
                entry = self._touch(number)
                entry.note, entry.touched = note, True

    def _touch(self, number: int, entry: FindEntry | None = None) -> FindEntry:
        """The number's entry. A new number gets `entry`, or one of its own."""
        if number not in self._by_number:
            self._age[number] = len(self._age)
            self._by_number[number] = entry or FindEntry()
            self._by_number[number].numbers.append(number)
            if series_of(number) == self.series:
                self._last = max(self._last, number)
        self.changed.add(number)
        return self._by_number[number]

    def _number(self, picture: PictureKey, numbers: list[int], matched: list[int]) -> None:
        entries = self._by_picture.setdefault(picture, [None] * len(numbers))
        for cell, number in enumerate(numbers):
            # If two edges have numbered one sighting, both numbers lead to it.
            earlier = entries[cell]
            entry = self._touch(number, earlier)
            if earlier is None and entry.may_take(picture, cell in matched):
                entries[cell], entry.members[picture] = entry, cell
            elif earlier and entry.may_merge(earlier, matched=False):
                self._merge(entry, earlier)
            self._first_for.setdefault(number, (picture, cell))
        if None in entries:
            self.unnumbered.add(picture)
        else:
            self.unnumbered.discard(picture)

    def _merge(self, one: FindEntry, other: FindEntry) -> None:
        smaller, larger = sorted((one, other), key=lambda entry: len(entry.members))
        older, newer = sorted((one, other), key=lambda entry: self._age[entry.numbers[0]])
        larger.note = "\n".join(dict.fromkeys(filter(None, (older.note, newer.note))))
        larger.verdict, larger.examples = other.verdict, other.examples
        larger.touched |= smaller.touched
        for each in smaller.apart:
            each.apart = each.apart - {smaller} | {larger}
        larger.apart |= smaller.apart
        self._move(smaller.numbers, smaller.members.items(), larger)

    def _split(self, rest: FindEntry, sightings: list[SightingKey], numbers: list[int]) -> None:
        going = [each for each in numbers if self._by_number.get(each, rest) is rest]
        going = going[1:] if set(rest.numbers) <= set(going) else going
        if not going:  # They are apart already, as the decision that merged them is not known here.
            for number in numbers:
                self._keep_apart(rest, [self._touch(number)])
            return
        part = FindEntry()
        for number in going:
            self._touch(number, part)
        members = {picture: cell for picture, cell in sightings if self._may_leave(rest, picture, cell)}
        # These are new objects, since another thread may be reading the old ones.
        rest.numbers = [each for each in rest.numbers if each not in going]
        rest.members = {picture: cell for picture, cell in rest.members.items() if picture not in members}
        rest.examples = [each for each in rest.examples if each[0] not in members]
        self._move(going, members.items(), part)
        for sighting in list(members.items())[:1]:
            self._first_for.setdefault(going[0], sighting)
        self._keep_apart(part, [rest, *rest.apart])

    def _may_leave(self, entry: FindEntry, picture: PictureKey, cell: int) -> bool:
        if not 0 <= cell < picture.detections:
            return False
        if picture not in self._by_picture:  # The decision that numbered it is not known here.
            self._by_picture[picture] = [None] * picture.detections
            self.unnumbered.add(picture)
        return self._by_picture[picture][cell] in (entry, None)

    def _move(self, numbers: list[int], members: Iterable[SightingKey], to: FindEntry) -> None:
        to.numbers = sorted({*to.numbers, *numbers}, key=self._age.__getitem__)
        self._by_number.update(dict.fromkeys(numbers, to))
        self.changed.update(to.numbers)
        for picture, cell in members:
            self._by_picture[picture][cell], to.members[picture] = to, cell

    @staticmethod
    def _keep_apart(entry: FindEntry, others: list[FindEntry]) -> None:
        for other in others:
            if other is not entry:
                entry.apart, other.apart = entry.apart | {other}, other.apart | {entry}
                entry.touched = other.touched = True
