"""The readings that a map holds of one radio, in bounded memory."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from uav_runtime.routing.link_map.cells import Grid

Rows = NDArray[np.intp]
Table = NDArray[np.void]

# Who a reading is from. Each neighbour has two more numbers: for what it measured today, and for what it passes on.
TODAY, EARLIER, FIRST_NEIGHBOUR = 0, 1, 2
MAX_READINGS = 4096  # of the drone's own, and as many of others': 120 km of lanes each
FIRST_ROOM = 64
GUESS_WEIGHT = 0.25  # of a rate that is guessed from the signal


def is_first_hand(sources: Rows) -> NDArray[np.bool_]:
    return np.equal(sources % 2, 0)


class Reading(msgspec.Struct):
    """What a radio did in one cell."""

    cell: int
    at: float
    up: float  # the share of the time that it worked
    log_bps: float  # of its rate while it did
    rate_weight: float  # 1 for a measured rate, less for a guess from the signal, and 0 for none


class Readings:
    """A cell has two places: for the drone's own reading and for another's. So none can count twice."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._room = np.zeros(FIRST_ROOM, _COLUMNS)
        self._room_points = np.zeros((FIRST_ROOM, 3))
        self.table, self.points = self._room[:0], self._room_points[:0]

    def __len__(self) -> int:
        return len(self.table)

    def find(self, cell: int, own: bool) -> int | None:
        for row in (self.table["cell"] == cell).nonzero()[0].tolist():
            if self.table["own"][row] == own:
                return int(row)
        return None

    def put(self, row: int | None, reading: Reading, own: bool, source: int, visits: float = 1.0) -> None:
        """Into the `row` that `find` gave."""
        if row is None:
            row = self._free_row(own)
            self.points[row] = self.grid.points(np.array([reading.cell]))[0]
        self.table[row] = (*msgspec.structs.astuple(reading), visits, source, own)

    def fill(self, table: Table) -> None:
        self.table = self._room = table
        self.points = self._room_points = self.grid.points(table["cell"])

    def _free_row(self, own: bool) -> int:
        table, count = self.table, len(self.table)
        if count >= MAX_READINGS and len(rows := (table["own"] == own).nonzero()[0]) >= MAX_READINGS:
            # The source with the most gives way, so that a neighbour that floods the map pushes out only its own.
            sources = table["source"][rows]
            rows = rows if own else rows[sources == np.bincount(sources).argmax()]
            return int(rows[table["at"][rows].argmin()])
        if count == len(self._room):
            room = min(max(2 * count, FIRST_ROOM), 2 * MAX_READINGS)
            self._room, self._room_points = np.resize(self._room, room), np.resize(self._room_points, (room, 3))
        self.table, self.points = self._room[: count + 1], self._room_points[: count + 1]
        return count


def empty_table(count: int) -> Table:
    return np.zeros(count, _COLUMNS)


_COLUMNS = np.dtype(
    [
        ("cell", np.int64),
        ("at", np.float64),
        ("up", np.float32),
        ("log_bps", np.float32),
        ("rate_weight", np.float32),
        ("visits", np.float32),
        ("source", np.int32),
        ("own", np.bool_),
    ],
    align=True,
)
