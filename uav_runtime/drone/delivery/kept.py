"""Keeps each search's deliveries until it has ended and the edge has them all. Blocking; use it from one thread.

It is only a safety net, so a failure to use the card stops nothing.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.delivery.kept_search import KeptSearch, Owed
from uav_runtime.drone.delivery.outbox_file import Unusable
from uav_runtime.drone.delivery.record_queue import OutboxRow
from uav_runtime.protocol.search_notes import MAX_KEPT_SEARCHES, News, Receipt, Search

KEPT_FOLDER = "kept"  # in the state folder


class Resend(NamedTuple):
    """Rows to be sent again."""

    search: str
    rows: list[OutboxRow]
    left: Owed  # once they have been


class Kept:
    def __init__(self, state_dir: Path) -> None:
        self.owed: list[tuple[str, Owed]] = []  # to the edge that was last met, by search. Any thread may read it.
        self._folder = state_dir / KEPT_FOLDER
        self._searches: dict[str, KeptSearch] = {}
        self._current: Search | None = None
        self._generation = 0  # of its file, when it was described there

    @property
    def fault(self) -> Diagnosis | None:
        if given_up := sum(each.finds_given_up for each in list(self._searches.values())):
            message = f"the oldest {given_up:,} delivered finds are no longer kept for a spare edge"
            return Diagnosis("kept.full", "warn", message, "start a new search, or raise outbox_mb")
        return None

    def close(self) -> None:
        for each in self._searches.values():
            each.file.close()

    def searches(self) -> list[tuple[Search, Receipt | None]]:
        """Oldest first, each with its last receipt."""
        found, paths = [], []
        with contextlib.suppress(OSError):
            paths = list(self._folder.glob("*.sqlite"))
        for path in paths:
            with contextlib.suppress(Unusable):
                if about := self._of(path.stem).about():
                    found.append(about)
                else:
                    self._searches.pop(path.stem).delete()
        if self._current and all(search.id != self._current.id for search, _ in found):
            found.append((self._current, None))
        return sorted(found, key=lambda each: each[0].order_s)[-MAX_KEPT_SEARCHES:]

    def meet(self, news: News) -> int:
        """Works out what that edge lacks. Returns the version of its decisions that we have."""
        owed, decided = list[tuple[str, Owed]](), 0
        self._current, self._generation = news.current, -1
        for search in sorted(news.counts, key=lambda each: each != news.current.id):
            with contextlib.suppress(Unusable):
                owed += [(search, each) for each in self._of(search).owed(news.counts[search])]
                if search == news.current.id:
                    decided = self._of(search).decided(news.counts[search])
                elif all(each != search for each, _ in owed):
                    self._searches.pop(search).delete()
        self.owed = owed
        with contextlib.suppress(Unusable):
            self._described()
        return decided

    def keep(self, receipt: Receipt, rows: list[OutboxRow], instead_of: Iterable[int] = ()) -> bool:
        """They were delivered to the current search. Says whether the card took them."""
        with contextlib.suppress(Unusable):
            self._described().keep(receipt, rows, instead_of)
            return True
        return False

    def trim(self, most_bytes: int) -> None:
        """The current search has the first claim."""
        current = self._current.id if self._current else None
        for search in sorted(self._searches, key=lambda each: each != current):
            with contextlib.suppress(Unusable):
                most_bytes -= self._searches[search].trim(most_bytes)

    def wanted(self, most: int) -> dict[int, OutboxRow]:
        with contextlib.suppress(Unusable):
            return self._described().wanted(most)
        return {}

    def take(self, lowest_rank: int, most_bytes: int) -> Resend | None:
        while due := next((each for each in self.owed if each[1].rank >= lowest_rank), None):
            search, owed = due
            with contextlib.suppress(Unusable):
                rows, reached = self._of(search).take(owed, most_bytes)
                if rows:
                    return Resend(search, rows, owed._replace(after=reached))
                if self._current and search != self._current.id and [each for each, _ in self.owed].count(search) == 1:
                    self._searches.pop(search).delete()
            self.owed = [each for each in self.owed if each != due]
        return None

    def owe_all(self, search: str) -> None:
        with contextlib.suppress(Unusable):
            self.owed = [(search, each) for each in self._of(search).owed({})]

    def pass_over(self, resend: Resend) -> None:
        search, left = resend.search, resend.left
        self.owed = [(search, left) if (each[0], each[1][:2]) == (search, left[:2]) else each for each in self.owed]

    def resent(self, resend: Resend, receipt: Receipt) -> None:
        self.pass_over(resend)
        with contextlib.suppress(Unusable):
            self._of(resend.search).resent(resend.left, receipt)

    def _described(self) -> KeptSearch:
        """The current search's file. It is described again if it has had to start afresh."""
        assert self._current
        kept = self._of(self._current.id)
        if kept.file.generation != self._generation or not kept.file.is_open:
            with contextlib.suppress(OSError):
                self._folder.mkdir(exist_ok=True)
            kept.describe(self._current)
            self._generation = kept.file.generation
        return kept

    def _of(self, search: str) -> KeptSearch:
        if search not in self._searches:
            self._searches[search] = KeptSearch(self._folder / f"{search}.sqlite")
        return self._searches[search]
