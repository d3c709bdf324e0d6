"""Numbers the finds of a report. Those that an edge has numbered keep their numbers, verdicts and notes."""

import tempfile
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from uav_runtime.common.errors import UserError
from uav_runtime.report.digest import Digest
from uav_runtime.report.finds.ledger import FindLedger
from uav_runtime.report.finds.located import Find, Shown, TaskKey, find_of
from uav_runtime.report.finds.numbering import Numbering
from uav_runtime.report.finds.pairing import WIDEST_BY_PLACE_M
from uav_runtime.report.finds.sighted import SightedPicture, in_order
from uav_runtime.report.sources import RecordSource, opened, passing_over
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.report.storage.decided import PictureKey, Stamp
from uav_runtime.report.storage.decisions import decisions_since
from uav_runtime.report.storage.series import FIRST_SERIES

HELD_BYTES = 16_000_000  # More overviews than this wait in a temporary file.


class Decided(NamedTuple):
    """What the edges' stores hold of a search, besides its records."""

    decisions: dict[Stamp, bytes]
    compared: set[TaskKey]
    area: bytes | None


def decided_in(sources: Iterable[RecordSource], unread: list[str]) -> Decided:
    """The store with the most decisions counts, together with those of its spares. Another search's would clash."""
    stores = []
    for path in sorted({source.path for source in sources if source.key is not None}):
        with passing_over(unread), opened(path) as database:
            stores.append(_decided(database))
    whole = Decided({}, set(), None)
    for each in sorted(stores, key=lambda store: -len(store.decisions)):
        if all(whole.decisions.get(stamp, body) == body for stamp, body in each.decisions.items()):
            later = max(each.decisions, default=()) > max(whole.decisions, default=())
            area = (each.area or whole.area) if later else (whole.area or each.area)
            whole = Decided(whole.decisions | each.decisions, whole.compared | each.compared, area)
    return whole


def _decided(database: ResultsDatabase) -> Decided:
    compared = database.compared()  # First, so that the decisions hold all that came of those comparisons.
    return Decided({stamp: body for _, stamp, body in decisions_since(database, 0)}, compared, database.area())


class GatheredPictures:
    """Those with detections, and their overviews."""

    def __init__(self) -> None:
        self._pictures: list[SightedPicture] = []
        self._shown: dict[TaskKey, Shown] = {}
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115 (`close` closes it)
        self._spans: dict[TaskKey, tuple[int, int]] = {}  # each overview's start and size

    def close(self) -> None:
        self._file.close()

    def add(self, digested: Digest) -> None:
        for sighted, picture in digested.pictures:
            self._pictures.append(sighted)
            self._shown[sighted.key[:3]] = Shown(digested.section.drone, picture)

    def add_overview(self, drone: str, run: str, task: int, jpeg: bytes) -> None:
        if (drone, run, task) not in self._spans:
            try:
                self._spans[drone, run, task] = self._file.tell(), self._file.write(jpeg)
            except OSError as error:
                raise UserError(f"cannot keep the overviews in {tempfile.gettempdir()}: {error.strerror}") from error

    def finds(self, decided: Decided, sheets: Mapping[TaskKey, bytes]) -> list[Find]:
        """In the order of their numbers."""
        series = max(decided.decisions).series if decided.decisions else FIRST_SERIES
        ledger = FindLedger(decided.decisions.items(), series)
        numbering, due = Numbering(self._overview_of, lambda key: sheets.get(key[:3])), []
        for picture in in_order(self._pictures):
            numbered, compared = ledger.is_numbered(picture.key), picture.key[:3] in decided.compared
            if numbered:
                numbering.remember(picture, compared)
            if not numbered or (not compared and picture.key[:3] in self._spans):
                due.append(picture)
        for picture in due:
            # A flight log has no overview of a picture that ran at the edge, and then only its places can tell.
            compare = picture.key[:3] in self._spans or bool((picture.errors_m <= WIDEST_BY_PLACE_M).any())
            for decision in numbering.decide(picture, ledger, compare):
                ledger.apply(decision)
        entries = {ledger.entry(number) for number in ledger.numbers}
        finds = (find_of(entry, self._shown, unread=False) for entry in entries if entry)
        return sorted(filter(None, finds), key=lambda find: find.number)

    def _overview_of(self, key: PictureKey) -> bytes | None:
        start, size = self._spans.get(key[:3], (0, 0))
        self._file.seek(start)
        return self._file.read(size)
