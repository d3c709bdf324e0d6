"""Holds the crops of tasks that ran at the edge until they are on its disk. No drone has a copy of them."""

import logging
import threading
from itertools import islice

from uav_runtime.report.store import SheetKey, Store

log = logging.getLogger(__name__)

MAX_HELD_BYTES = 256_000_000  # about 200,000 crops
AT_ONCE = 64  # in one transaction, so that a little free space is enough to go on


class HeldCrops:
    """Thread-safe. It outlasts a reload."""

    def __init__(self) -> None:
        self.bytes = 0
        self.dropped = 0
        self._sheets: dict[SheetKey, bytes] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._sheets)

    def hold(self, key: SheetKey, sheet: bytes) -> None:
        with self._lock:
            if self.bytes + len(sheet) > MAX_HELD_BYTES:
                self.dropped += 1
                if self.dropped.bit_count() == 1:  # ever more seldom
                    log.error("the crops of %d find(s) are lost: the disk has taken none for too long", self.dropped)
            elif key not in self._sheets:
                self._sheets[key] = sheet
                self.bytes += len(sheet)

    def save(self, store: Store) -> None:
        """Saves all that were held when it was called, or raises OSError. Only one thread may call it at a time."""
        for _ in range(0, len(self), AT_ONCE):
            with self._lock:
                some = dict(islice(self._sheets.items(), AT_ONCE))
            store.add_crops(some)
            with self._lock:
                self.bytes -= sum(len(self._sheets.pop(key)) for key in some)
