"""Holds the crops of tasks that ran at the edge until they are on its disk. No drone has a copy of them."""

import logging
import threading
from itertools import islice

from uav_runtime.common.picture_check import Crops
from uav_runtime.report.storage.store import SheetKey, Store

log = logging.getLogger(__name__)

MAX_HELD_BYTES = 256_000_000  # about 200,000 crops
MAX_HELD_WITH_OVERVIEWS_BYTES = 32_000_000  # Past this, the room is kept for the sheets, which the operator needs.
AT_ONCE = 64  # in one transaction, so that a little free space is enough to go on


class HeldCrops:
    """Thread-safe. It outlasts a reload."""

    def __init__(self) -> None:
        self.bytes = 0
        self.dropped = 0
        self._crops: dict[SheetKey, Crops] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._crops)

    def hold(self, key: SheetKey, crops: Crops) -> None:
        with self._lock:
            if self.bytes > MAX_HELD_WITH_OVERVIEWS_BYTES:
                crops = Crops(crops.sheet)
            if self.bytes + crops.size > MAX_HELD_BYTES:
                self.dropped += 1
                if self.dropped.bit_count() == 1:  # ever more seldom
                    log.error("the crops of %d find(s) are lost: the disk has taken none for too long", self.dropped)
            elif key not in self._crops:
                self._crops[key] = crops
                self.bytes += crops.size

    def save(self, store: Store) -> None:
        """Saves all that were held when it was called, or raises OSError. Only one thread may call it at a time."""
        for _ in range(0, len(self), AT_ONCE):
            with self._lock:
                some = dict(islice(self._crops.items(), AT_ONCE))
            store.add_crops(some)
            with self._lock:
                self.bytes -= sum(self._crops.pop(key).size for key in some)
