"""Imports what a recovered card kept of its searches. Its logs lack the crops made at the edge, and the verdicts."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from uav_runtime.drone.delivery.kept import KEPT_FOLDER, Kept, Resend
from uav_runtime.drone.delivery.kept_rows import decoded, is_sound
from uav_runtime.drone.delivery.kept_search import DECISIONS, ELSEWHERE, RANKS
from uav_runtime.drone.recovered.reading import log_headers
from uav_runtime.protocol.search_notes import Search
from uav_runtime.report.records.runs import Run
from uav_runtime.report.searches.filing import Filing
from uav_runtime.report.storage.decisions import restore

AT_ONCE_BYTES = 250_000  # a running edge waits for the store while they are written


def import_kept(state_dir: Path, filing: Filing) -> tuple[str, int] | None:
    """Returns the drone's name, and how many records were new. Raises OSError or `UserError`."""
    if not (state_dir / KEPT_FOLDER).is_dir() or not (headers := log_headers(state_dir)):
        return None
    drone, new = headers[-1].drone, 0
    # From a copy, since opening them would apply the logs that a power cut left beside them.
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Kept(Path(folder))) as kept:
        (copy := Path(folder, KEPT_FOLDER)).mkdir()
        for path in (state_dir / KEPT_FOLDER).glob("*.sqlite*"):
            shutil.copyfile(path, copy / path.name)
        for search, _ in kept.searches():
            filing.catalogue.learn(search)
            filing.follow()
            new += sum(_store(filing, search, drone, each) for each in _everything(kept, search))
    return drone, new


def _everything(kept: Kept, search: Search) -> Iterator[Resend]:
    kept.owe_all(search.id)
    while resend := kept.take(RANKS[0], AT_ONCE_BYTES):
        yield resend
        kept.pass_over(resend)


def _store(filing: Filing, search: Search, drone: str, resend: Resend) -> int:
    items, (_, run, emulated, _) = [decoded(row) for row in resend.rows if is_sound(row)], resend.rows[0]
    if resend.left.rank == DECISIONS:
        for piece, _ in items:
            with contextlib.suppress(ValueError):
                filing.store(search).use(partial(restore, piece=piece))
    elif resend.left.rank == ELSEWHERE:
        filing.store(search).describe(Run(drone, run, elsewhere=[each for ranges in items for each in ranges]))
    elif items:
        new = filing.put(search, Run(drone, run), items)
        filing.describe(Run(drone, run, emulated))
        return new
    return 0
