"""The finds as the live page shows them, and what the operator does with them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from uav_runtime.common.errors import UserError
from uav_runtime.report.digest import Digest
from uav_runtime.report.finds.keeper import FindKeeper, LedgerChanged, StoredLedger
from uav_runtime.report.finds.ledger import FindEntry, FindLedger
from uav_runtime.report.finds.located import Find, Seen, Shown, TaskKey, find_of
from uav_runtime.report.live.feed import Feed
from uav_runtime.report.records.sections import PictureWithDetections
from uav_runtime.report.storage.decided import Judged, Noted, PictureKey, SearchDecision, Verdict
from uav_runtime.report.storage.store import Store

AT_ONCE = 200  # finds are worked out, before the operator gets a turn


class NoSuchFind(UserError):
    def __init__(self, number: int) -> None:
        super().__init__(f"There is no find {number} in this search, or its sightings have not arrived yet.")


class OutOfDate(UserError):
    """The operator acted on something that has changed since."""


class _Edit(NamedTuple):
    decisions: Sequence[SearchDecision] = ()
    seen: Mapping[int, bool] = {}


class LiveFinds:
    """One thread may `restart`, `add`, `number` and `publish`, while any others call the rest.

    Calls raise OSError as the store does.
    A write that is given a `store` is refused unless that is the store's id, since another search has the same numbers.
    """

    def __init__(self, store: Store, feed: Feed) -> None:
        self._store, self._feed, self._stored = store, feed, StoredLedger(store)
        self.restart()

    def restart(self) -> None:
        self._keeper = FindKeeper(self._store, self._stored)
        self._shown: dict[TaskKey, Shown] = {}
        self._stale: set[PictureKey] = set()  # pictures that are shown otherwise than their finds have them
        self._finds: dict[int, Find] = {}  # by each of its numbers

    @property
    def store_id(self) -> str:
        return self._stored.store_id

    def add(self, digested: Digest) -> None:
        for sighted, picture in digested.pictures:
            if self._shown.get(sighted.key[:3]) != (shown := Shown(digested.section.drone, picture)):
                self._shown[sighted.key[:3]] = shown
                self._stale.add(sighted.key)

    def number(self) -> bool:
        """Says whether there is more to do at once."""
        return self._keeper.work()

    def publish(self) -> None:
        more = True
        while more:
            with self._saved() as ledger:
                for _ in range(min(len(self._stale), AT_ONCE)):
                    ledger.changed.update(each.numbers[0] for each in ledger.entries(self._stale.pop()) if each)
                self._publish(ledger, [ledger.changed.pop() for _ in range(min(len(ledger.changed), AT_ONCE))])
                more = bool(self._stale or ledger.changed)

    def all(self, verdict: Verdict | None = None) -> list[Find]:
        """In the order of their numbers. With a `verdict`, only those that have it."""
        finds = self._finds.copy()
        numbers = (
            number for number, find in finds.items() if number == find.number and verdict in (None, find.verdict)
        )
        return [finds[number] for number in sorted(numbers)]

    def find(self, number: int) -> Find:
        if find := self._finds.get(number):
            return find
        raise NoSuchFind(number)

    def pictures(self, number: int) -> tuple[Find, Mapping[tuple[str, str, int], PictureWithDetections]]:
        """The find, and its pictures by their aircraft's label, run and task."""
        with self._stored.held() as ledger:
            shown = {key: self._shown.get(key[:3]) for key in self._entry(ledger, number).members}
            return self.find(number), {(at.drone, *key[1:3]): at.picture for key, at in shown.items() if at}

    def judge(self, number: int, verdict: Verdict | None, sightings: int | None, store: str | None) -> list[Find]:
        """`sightings` is how many the operator saw. Returns the finds that changed, as the other writes do."""

        def edit(ledger: FindLedger) -> _Edit:
            entry = self._entry(ledger, number)
            if verdict == "dismissed" and self._has_more(entry, sightings or len(self.find(number).sightings)):
                raise OutOfDate(f"Find {entry.numbers[0]} has a new sighting. Look at it before you dismiss it.")
            return _Edit([Judged(number, verdict, len(entry.members))], dict.fromkeys(entry.numbers, True))

        return self._write(edit, store)

    def note(self, number: int, note: str, store: str | None) -> list[Find]:
        return self._write(lambda ledger: _Edit([Noted(self._entry(ledger, number).numbers[0], note)]), store)

    def mark_seen(self, numbers: Iterable[int], seen: bool, store: str | None) -> list[Find]:
        known = [each for each in numbers if each in self._finds]

        def edit(ledger: FindLedger) -> _Edit:
            return _Edit(seen={each: seen for entry in map(ledger.entry, known) if entry for each in entry.numbers})

        return self._write(edit, store)

    def split(self, number: int, sightings: Iterable[Seen], store: str | None) -> list[Find]:
        """The part that is split off comes first."""
        chosen = set(sightings)

        def edit(ledger: FindLedger) -> _Edit:
            entry = self._entry(ledger, number)
            if not chosen <= set(self.find(number).sightings):
                raise OutOfDate(f"Find {entry.numbers[0]} no longer has all of those sightings.")
            shown = ((key, cell, at) for key, cell in entry.members.items() if (at := self._shown.get(key[:3])))
            keys = [key for key, cell, at in shown if (at.drone, key.run, key.task, cell) in chosen]
            going = self._keeper.numbering.with_copies(entry, keys)
            gone = {(key.run, key.task) for key, _ in going}
            if not going or all((each.run, each.task) in gone for each in self.find(number).sightings):
                raise UserError("To split a find, choose some of its pictures and leave at least one.")
            split = ledger.split(entry, going)
            return _Edit([split], dict.fromkeys([*split.numbers, *entry.numbers], False))

        return self._write(edit, store)

    def _has_more(self, entry: FindEntry, sightings: int) -> bool:
        known = self._keeper.numbering.pictures
        undigested = any(key in known and key[:3] not in self._shown for key in entry.members)
        find = find_of(entry, self._shown, unread=False)
        return undigested or find is None or len(find.sightings) > sightings

    def _entry(self, ledger: FindLedger, number: int) -> FindEntry:
        if (entry := ledger.entry(number)) and number in self._finds:
            return entry
        raise NoSuchFind(number)

    def _write(self, edit: Callable[[FindLedger], _Edit], store: str | None) -> list[Find]:
        def once() -> list[Find]:
            with self._stored.held() as ledger:
                if store not in (None, self.store_id):
                    raise OutOfDate("The edge has gone on to another search, so this was not stored.")
                decisions, seen = edit(ledger)
                self._stored.save(decisions, seen)
                return self._publish(ledger, [*seen, *(each.number for each in decisions if isinstance(each, Noted))])

        with contextlib.suppress(LedgerChanged):
            return once()
        return once()

    @contextlib.contextmanager
    def _saved(self) -> Iterator[FindLedger]:
        """The ledger, with nothing in it that a power cut could undo."""
        with self._stored.held() as ledger:
            if self._stored.has_unsaved:
                self._stored.save()
            yield ledger

    def _publish(self, ledger: FindLedger, numbers: Iterable[int]) -> list[Find]:
        """Returns the finds that these numbers lead to."""
        finds: dict[FindEntry | None, Find | None] = {None: None}
        for number in numbers:
            if (entry := ledger.entry(number)) is None:
                self._show(number, None)
            elif entry not in finds:
                finds[entry] = find_of(entry, self._shown, ledger.is_unread(entry))
                for each in entry.numbers:
                    self._show(each, finds[entry])
        self._feed.announce()
        return list(filter(None, finds.values()))

    def _show(self, number: int, find: Find | None) -> None:
        before = self._finds.get(number)
        if find:
            self._finds[number] = find
        elif before:
            del self._finds[number]
        if find and find.number == number:
            if find != before:
                self._feed.publish("finds", number, find)
        elif before and before.number == number:  # A find with no sightings has joined another.
            self._feed.publish("finds", number, Find(number, "", None, None, None, "replaced", []))
