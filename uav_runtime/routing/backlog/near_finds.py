"""Which waiting pictures show the place of a find. A second look there confirms it or rules it out."""

from collections import defaultdict, deque
from itertools import product

from uav_runtime.routing.picture import Picture

CELL_M = 200.0  # pictures are filed in squares that are wider than a footprint's reach
RECENT_FINDS = 16  # pictures that come after a find are checked against so many


class NearFinds:
    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], list[Picture]] = defaultdict(list)
        self._finds: deque[complex] = deque(maxlen=RECENT_FINDS)

    def add(self, picture: Picture) -> None:
        if (place := picture.place) is not None:
            self._cells[_cell(place)].append(picture)
            picture.near_find = any(abs(find - place) < picture.reach_m for find in self._finds)

    def discard(self, picture: Picture) -> None:
        if picture.place is not None:
            cell = _cell(picture.place)
            self._cells[cell].remove(picture)
            if not self._cells[cell]:
                del self._cells[cell]

    def found(self, place: complex) -> list[Picture]:
        """The pictures that this find is the first to be near."""
        self._finds.append(place)
        east, north = _cell(place)
        return [
            picture
            for cell in product(range(east - 1, east + 2), range(north - 1, north + 2))
            for picture in self._cells.get(cell, ())
            if not picture.near_find and picture.place is not None and abs(picture.place - place) < picture.reach_m
        ]


def _cell(place: complex) -> tuple[int, int]:
    return int(place.real // CELL_M), int(place.imag // CELL_M)
