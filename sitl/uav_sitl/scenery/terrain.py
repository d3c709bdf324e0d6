"""Rough pasture with tracks, bushes and trees, which goes on for ever and never repeats.

It is drawn in square tiles as they are needed. Each level has pixels twice as large as the one before. Columns run east
and rows north, and the middle of pixel (0, 0) is the chart's origin.
"""

import functools
import itertools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Colour = tuple[int, int, int]

FINEST_M = 0.1  # a pixel of level 0
SUBPIXEL_BITS = 4  # OpenCV draws to fractions of a pixel, given as whole numbers
_TILE_PX = 256
_TILES_KEPT = 400  # 80 MB, which holds a view to the horizon
_SOILS = [(52, 74, 40), (84, 108, 56), (112, 126, 68), (146, 138, 92), (134, 112, 84)]  # scrub, grass, bare soil
_PALETTE = np.stack([np.interp(range(256), np.linspace(50, 206, 5), band) for band in zip(*_SOILS, strict=True)], 1)
_DRYNESS = (0, 0, 14, 18, 22, 26, 34, 40, 40, 30)  # how much each level's noise adds to the place in the palette
_SHADE = (9, 9, 7, 6, 6, 6)  # and to the brightness: tufts, stones and hollows
_CELL_M, _COPSE_M = 40.0, 14.0  # Each cell has its own bushes, and may have a copse that reaches this far.
_FOLIAGE = [(0.5, 0.9, (34, 46, 30)), (0.0, 0.9, (44, 70, 36)), (-0.2, 0.4, (62, 92, 46))]  # shadow, crown, sunlit
_LEAFY_LEVELS, _WOODED_LEVELS = 3, 5  # From the first on a tree is one spot, and from the second it is too small.
_TRACKS_APART_M, _BENDS_M, _RUTS_APART_M, _RUT_M, _RUT = 170.0, 40.0, 1.5, 0.5, (150, 136, 102)


def pixel_m(level: int) -> float:
    return FINEST_M * 2.0**level


def random_at(seed: int, *where: int) -> np.random.Generator:
    """The same numbers whenever it is asked about the same place."""
    return np.random.default_rng([seed, *(each % 2**32 for each in where)])


def patch(seed: int, level: int, low_m: Array, high_m: Array) -> tuple[Array, Array]:
    """An RGB picture that takes in the ground between two corners, and where its first pixel is."""
    first, last = ((np.array([low_m, high_m]) / pixel_m(level) + [[-1], [1]]) // _TILE_PX).astype(int).tolist()
    columns, rows = range(first[0], last[0] + 1), range(first[1], last[1] + 1)
    picture = np.vstack([np.hstack([_tile(seed, level, column, row) for column in columns]) for row in rows])
    return picture, np.array(first) * _TILE_PX * pixel_m(level)


@functools.lru_cache(_TILES_KEPT)
def _tile(seed: int, level: int, column: int, row: int) -> Array:
    square = level, column * _TILE_PX, row * _TILE_PX, _TILE_PX
    dryness = (128 + _noise(2 * seed, _DRYNESS, *square)).clip(0, 255).astype(np.uint8)
    soil = cv2.LUT(cv2.merge([dryness] * 3), _PALETTE.astype(np.uint8)[None])
    corner_m = np.array([column, row]) * _TILE_PX * pixel_m(level)
    if level < _WOODED_LEVELS:
        _draw_tracks(soil, seed, level, corner_m)
        _draw_trees(soil, seed, level, corner_m)
    return cv2.add(soil, cv2.merge([_noise(2 * seed + 1, _SHADE, *square)] * 3), dtype=cv2.CV_8U)


def _noise(seed: int, spreads: tuple[int, ...], level: int, left: int, top: int, side: int) -> Array:
    """A square of this level's noise, on top of all the coarser levels'. Neighbouring squares join without a seam."""
    if level >= len(spreads):
        return np.zeros((side, side), np.float32)
    coarser = cv2.pyrUp(_noise(seed, spreads, level + 1, left // 2 - 2, top // 2 - 2, side // 2 + 5))
    noise = coarser[4 + top % 2 :, 4 + left % 2 :][:side, :side]
    if not spreads[level]:
        return noise
    starts = random_at(seed, level).integers(2**32, size=(2, 1)) + np.array([[left], [top]])
    across, up = _scrambled((starts + np.arange(side)).astype(np.uint32))
    even = _scrambled(across + up[:, None]).view(np.int32).astype(np.float32)
    return np.asarray(noise + even * np.float32(spreads[level] * 3**0.5 / 2**31))


def _scrambled(numbers: Array) -> Array:
    """A hash of each. The factors are those that end MurmurHash3."""
    for factor in (0x85EBCA6B, 0xC2B2AE35):
        numbers = (numbers ^ (numbers >> np.uint32(15))) * np.uint32(factor)
    return numbers


def _subpixels(metres: Array, level: int) -> Array:
    return np.asarray(metres / pixel_m(level) * 2**SUBPIXEL_BITS).round().astype(np.int32)


def _cells(low_m: float, level: int, cell_m: float, reach_m: float) -> range:
    """Along one axis, those whose contents may reach into the tile that starts at `low_m`."""
    return range(int((low_m - reach_m) // cell_m), int((low_m + _TILE_PX * pixel_m(level) + reach_m) // cell_m) + 1)


def _draw_tracks(tile: Array, seed: int, level: int, corner_m: Array) -> None:
    east_m = corner_m[0] + np.linspace(-8, _TILE_PX + 8, 35) * pixel_m(level)
    for number in _cells(corner_m[1], level, _TRACKS_APART_M, _BENDS_M):
        rng = random_at(seed, number, 1)
        bends = np.sin(east_m[:, None] / rng.uniform((25, 70), (50, 200)) + rng.uniform(0, 7, 2)) @ (0.25, 0.75)
        north_m = (number + rng.uniform()) * _TRACKS_APART_M + _BENDS_M * bends
        ruts = [_subpixels(np.stack([east_m, north_m + side], 1) - corner_m, level) for side in (0, _RUTS_APART_M)]
        cv2.polylines(tile, ruts, False, _RUT, max(1, round(_RUT_M / pixel_m(level))), cv2.LINE_AA, SUBPIXEL_BITS)


def _draw_trees(tile: Array, seed: int, level: int, corner_m: Array) -> None:
    for cell in itertools.product(*(_cells(low_m, level, _CELL_M, _COPSE_M) for low_m in corner_m)):
        spots_m, colours = _foliage(seed, *cell, level < _LEAFY_LEVELS)
        spots = _subpixels(spots_m - (*corner_m, 0), level)
        middle = _TILE_PX * 2**SUBPIXEL_BITS // 2
        for index in np.flatnonzero((abs(spots[:, :2] - middle) < middle + 2 * spots[:, 2:]).all(axis=1)):
            x, y, radius = spots[index].tolist()
            cv2.circle(tile, (x, y), radius, colours[index], cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)


@functools.lru_cache(4096)
def _foliage(seed: int, column: int, row: int, leafy: bool) -> tuple[Array, list[Colour]]:
    """A cell's round spots in the order of drawing, as metres east, north and of radius, and their colours."""
    rng, corner_m = random_at(seed, column, row, 2), np.array([column, row]) * _CELL_M
    count = rng.integers(4, 14) if rng.uniform() < 0.7 else 0
    trees = rng.uniform(0, _CELL_M, 2) + rng.normal(0, 5, (count, 2)).clip(4 - _COPSE_M, _COPSE_M - 4)
    if not leafy:
        return np.column_stack([corner_m + trees, np.full(count, 1.5)]), [_FOLIAGE[1][2]] * count
    bushes = rng.uniform(0, _CELL_M, (10, 2))
    sizes = np.concatenate([rng.uniform(0.25, 0.6, len(bushes)), rng.uniform(0.8, 1.3, count)])[:, None, None]
    middles, spots, colours = corner_m + np.vstack([bushes, trees])[:, None], [], []
    for shift_m, radius_m, colour in _FOLIAGE:
        places = middles + sizes * (shift_m + rng.normal(0, 0.55, (len(sizes), 6, 2)).clip(-1.2, 1.2))
        spots.append(np.column_stack([places.reshape(-1, 2), np.repeat(sizes * radius_m, 6)]))
        colours += [colour] * len(spots[-1])
    return np.vstack(spots), colours
