"""Tells a frozen camera: it gives the same picture again, although the drone has moved.

A picture's signature has a number for each corner of a coarse grid: how the four cells there differ crosswise. A video
codec hardly changes that. A lens's dark corners, a sensor's stripes and furrows along the track add nothing to it.
"""

from dataclasses import dataclass

import numpy as np

from uav_runtime.common.result import Position
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.projection import HIGHEST_M
from uav_runtime.ground.view import Array

GRID = (33, 25)  # cells across and down
SIGNATURE_BYTES = (GRID[0] - 1) * (GRID[1] - 1)
STEPS_PER_LEVEL = 4  # of a signature's numbers, for each level of 8-bit grey
CLEAR = 6  # steps: a smaller number may be a codec's doing
LEAST_DETAIL = 0.3  # of the numbers. Fewer may be a caption, or the aircraft's legs, over featureless ground.
LEAST_AGREEMENT = 0.7  # of the clear numbers. Those of different ground agree 1 time in 6.

LEAST_MOVE_M = 10.0  # A hovering drone's GPS wanders less than this.
LEAST_MOVE_HEIGHTS = 0.15  # From higher up, it takes a longer way to change the picture.
SAME_MOMENT_S = 0.5  # Two tries at one picture get times that differ by less.
REMEMBERED = 16  # different pictures: more than a camera has buffers, or than overtake each other on their routes


def signature(cells: Array) -> bytes:
    """`cells` are the mean grey levels of the `GRID`."""
    crosswise = np.diff(np.diff(cells, axis=0), axis=1) * STEPS_PER_LEVEL
    return bytes(crosswise.round().clip(-127, 127).astype(np.int8).tobytes())


def alike(numbers: Array, others: Array) -> Array:
    """For each row of `others`, whether it is the signature of the same picture."""
    larger = np.maximum(abs(numbers), abs(others))
    clear = larger >= CLEAR
    detail, agreed = clear.sum(axis=1), (clear & (2 * abs(numbers - others) <= larger)).sum(axis=1)
    # However faint the ground is, a sensor's grain never comes out the same twice.
    exact = (numbers == others).all(axis=1) & (np.count_nonzero(numbers) >= LEAST_DETAIL * SIGNATURE_BYTES)
    return np.asarray(exact | (detail >= LEAST_DETAIL * SIGNATURE_BYTES) & (agreed >= LEAST_AGREEMENT * detail))


@dataclass(slots=True)
class _Original:
    """The earliest that is known of the pictures that look the same."""

    numbers: Array
    time_s: float
    position: Position
    picture_id: str | None
    stuck: bool = False  # It has come from two places.


class Repeats:
    """Remembers the latest pictures of one series. They may be given in any order."""

    def __init__(self) -> None:
        self._originals: list[_Original] = []  # The one that was met last is last.

    def is_frozen(self, signature: bytes, time_s: float, position: Position | None, picture_id: str | None) -> bool:
        if len(signature) != SIGNATURE_BYTES or position is None:
            return False
        this = _Original(np.frombuffer(signature, np.int8).astype(np.int16), time_s, position, picture_id)
        original = self._take_like(this) or this
        self._originals = [*self._originals[1 - REMEMBERED :], original]
        if original is this or (picture_id and picture_id == original.picture_id):
            return False
        if not _has_moved(original.position, position):
            return original.stuck and time_s > original.time_s + SAME_MOMENT_S
        if time_s < original.time_s and not original.stuck:  # Its first repeat has overtaken it.
            this.stuck, self._originals[-1] = True, this
            return False
        original.stuck = True
        return True

    def _take_like(self, picture: _Original) -> _Original | None:
        if not self._originals:
            return None
        rows = np.flatnonzero(alike(picture.numbers, np.array([each.numbers for each in self._originals])))
        return self._originals.pop(rows[-1]) if len(rows) else None


def _has_moved(start: Position, end: Position) -> bool:
    height_m = HIGHEST_M if end.height_m is None else end.height_m
    way_m = ground_distance_m(start.lat_deg, start.lon_deg, end.lat_deg, end.lon_deg)
    return way_m > max(LEAST_MOVE_M, LEAST_MOVE_HEIGHTS * height_m)
