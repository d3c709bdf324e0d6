"""Numbers the finds of a report. Those that an edge has numbered keep their numbers."""

import tempfile
from collections.abc import Iterable
from typing import NamedTuple

from uav_runtime.common.errors import UserError
from uav_runtime.report.attempts import Attempt
from uav_runtime.report.database import StoredNumbers
from uav_runtime.report.finds.keeper import restored
from uav_runtime.report.finds.numbering import Numbering
from uav_runtime.report.finds.pairing import WIDEST_BY_PLACE_M
from uav_runtime.report.finds.sighted import PictureKey, in_order, key_of, sighted
from uav_runtime.report.sources import RecordSource, passing_over, stored_numbers

HELD_BYTES = 16_000_000  # More overviews than this wait in a temporary file.


class _Picture(NamedTuple):
    drone: str
    attempt: Attempt


class GatheredPictures:
    """Those with detections, and their overviews."""

    def __init__(self) -> None:
        self._pictures: list[_Picture] = []
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115 (`close` closes it)
        self._spans: dict[tuple[str, str, int], tuple[int, int]] = {}  # each overview's start and size

    def close(self) -> None:
        self._file.close()

    def add(self, drone: str, attempts: Iterable[Attempt]) -> None:
        self._pictures += [_Picture(drone, each) for each in attempts if each.detections]

    def add_overview(self, drone: str, run: str, task: int, jpeg: bytes) -> None:
        if (drone, run, task) not in self._spans:
            try:
                self._spans[drone, run, task] = self._file.tell(), self._file.write(jpeg)
            except OSError as error:
                raise UserError(f"cannot keep the overviews in {tempfile.gettempdir()}: {error.strerror}") from error

    def number(self, sources: Iterable[RecordSource], unread: list[str]) -> Numbering:
        """Of several edges' stores, the one with the most finds gives the numbers."""
        stores = [StoredNumbers([], [])]
        for path in sorted({source.path for source in sources if source.key is not None}):
            with passing_over(unread):
                stores.append(stored_numbers(path))
        stored = max(stores, key=lambda store: sum(bool(row.numbers) for row in store.pictures))
        numbering = restored(stored, self._overview_of)
        compared = {key_of(row.drone, row.attempt) for row in stored.pictures if row.compared}
        keys = ((each, key_of(*each)) for each in self._pictures)
        due = [each for each, key in keys if key not in numbering or (key not in compared and key[:3] in self._spans)]
        for picture in sighted(in_order(due)):
            # A flight log has no overview of a picture that ran at the edge, and then only its places can tell.
            closely_placed = bool((picture.errors_m <= WIDEST_BY_PLACE_M).any())
            numbering.add(picture, picture.key[:3] in self._spans or closely_placed)
        return numbering

    def _overview_of(self, key: PictureKey) -> bytes | None:
        start, size = self._spans.get(key[:3], (0, 0))
        self._file.seek(start)
        return self._file.read(size)
