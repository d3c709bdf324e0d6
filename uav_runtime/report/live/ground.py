"""Keeps the coverage up to date for the live page, as sections are digested."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping

from uav_runtime.report.coverage.area_files import stored_area
from uav_runtime.report.coverage.footprints import SectionGround
from uav_runtime.report.coverage.shapes import Shape
from uav_runtime.report.coverage.whole import Coverage, SectionKey, all_gaps
from uav_runtime.report.digest import Digest
from uav_runtime.report.records.sections import Section
from uav_runtime.report.tracks.drones import DroneSummary, RunGap

log = logging.getLogger(__name__)

COVERAGE_WAIT_S = 0.3  # Digesting waits this long for the coverage, and otherwise goes on beside it.
COVERAGE_REST = 10  # After working out a large search's coverage, it rests for this many times as long.
QUICK_S = 0.1  # A small search's needs no rest.


class LiveGround:
    """Not thread-safe. The coverage is worked out on a thread of its own, where shapely leaves the interpreter free."""

    def __init__(self, publish: Callable[[object], None]) -> None:
        """`publish` is given the coverage, and the gaps that it closes."""
        self.sections: dict[SectionKey, Section] = {}
        self.grounds: dict[SectionKey, SectionGround] = {}
        self.area: Shape | None = None
        self._publish = publish
        self._area_bytes: bytes | None = None
        self._stale = self._urgent = False
        self._working: threading.Thread | None = None
        self._rest_until = 0.0

    def add(self, digested: Digest) -> None:
        section = digested.section
        key = section.drone, section.run, section.number
        self.sections[key], self.grounds[key], self._stale = section, digested.ground, True

    def set_area(self, stored: bytes | None) -> None:
        if stored != self._area_bytes:
            self._area_bytes, self.area = stored, stored_area(stored) if stored else None
            self._stale = self._urgent = True

    def refresh(self, drones: Iterable[DroneSummary]) -> bool:
        """Says whether a new coverage is on its way."""
        if self._working is None and self._is_due():
            gaps = all_gaps({key: each.gaps for key, each in self.sections.items()}, drones)
            work = dict(self.grounds), gaps, self.area
            self._working = threading.Thread(target=self._work_out, args=work, name="coverage", daemon=True)
            self._stale = self._urgent = False
            self._working.start()
        if self._working:
            self._working.join(COVERAGE_WAIT_S)
            self._working = self._working if self._working.is_alive() else None
        return self._working is not None or self._is_due()

    def _is_due(self) -> bool:
        return self._urgent or (self._stale and time.monotonic() >= self._rest_until)

    def _work_out(self, grounds: Mapping[SectionKey, SectionGround], gaps: list[RunGap], area: Shape | None) -> None:
        began = time.thread_time()
        try:
            coverage = Coverage(grounds, (each.gap for each in gaps), area)
            self._publish({"shown": coverage.shown(), "closed": [each for each in gaps if coverage.closes(each.gap)]})
        except Exception:
            log.exception("the coverage could not be worked out")
        self._rest_until = time.monotonic() + COVERAGE_REST * (time.thread_time() - began - QUICK_S)
