"""Tells a picture that does not show its ground. Ground with nothing on it, such as snow or water, is shown well.

Levels are of 8-bit grey. A "bend" is a second difference, which an even slope of light does not have.
`python -m benchmarks.blindness` counts the catches and the false alarms.
"""

import math

import numpy as np
from PIL import Image

from uav_runtime.common.picture_check import Blindness
from uav_runtime.workloads.boxes import Array
from uav_runtime.workloads.pictures import DecodedPicture

LEAST_SIDE_PX = 96  # The smallest thermal cameras that are flown give 160 × 120.
MOST = 0.5  # of a picture: with more than this lost, its footprint must not count
CAPTION_SHARE = 0.12  # of the height, at the top and the bottom: a burnt-in caption is bright and sharp in any picture
CLIPPED = 252  # White is 255, less a JPEG's ripple. Snow that is well exposed stays below it.
# A decoder that has lost its picture gives mid-grey, in either range of levels, or the green of zeroed memory.
DECODER_COLOURS, DECODER_TOLERANCE = [(129, 129, 129), (0, 135, 0)], 2

BLACK = 8  # Nobody can be made out in less.
DARK = 45  # Automatic gain lifts a covered lens to a grainy level below this, in every colour.
WARM = 100  # over four pixels, which one stuck pixel does not reach
ALL_BUT_SPOTS = 0.9  # of a thermal frame. Black that ends at a large bright part is more likely a cover.
BLOCK_PX, FAR_BLOCKS = 6, 6  # Grain differs as much between neighbouring blocks as between far ones. Ground does not.
GRAIN_SPREAD = 1.15  # Grain's far bends may be this many times its near ones, once a JPEG has smoothed it.
LEAST_DUSK_BEND = 2.0  # between far blocks, beyond the grain. A JPEG's steps of brightness give up to this.

LEAST_CONTRAST = 45  # Ground with weaker bends than this may be smooth by nature, so its blur cannot be told.
LEAST_CONTRAST_ALONG = 16  # in the direction of the blur. Along a road or a shore, nothing is sharp by nature.
CONTRAST_REACH = 1 / 10  # of the longer side: even a bad blur leaves the bends that are this wide
LEAST_SHARPNESS = 0.14  # the sharpest bend between neighbouring pixels, as a share of the contrast
DIRECTIONS = [(0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1)]  # Motion blurs along only one.


def blindness(picture: DecodedPicture, grey: Image.Image) -> Blindness | None:
    """`grey` is the picture at the size at which all are judged."""
    if min(picture.width, picture.height) < LEAST_SIDE_PX:
        return "tiny"
    levels = np.asarray(grey)
    if np.count_nonzero(levels >= CLIPPED) > MOST * levels.size:
        return "blown out"
    colours = np.asarray(picture.image.resize((16, 12), Image.Resampling.NEAREST), np.int16).reshape(-1, 3)
    if _is_black(grey, colours):
        return "black"
    is_flat = np.ptp(levels) <= 2 * DECODER_TOLERANCE
    if is_flat and any(abs(colours - each).max() <= DECODER_TOLERANCE for each in DECODER_COLOURS):
        return "blank"
    return "blurred" if _is_blurred(levels.astype(np.int16)) else None


def _is_black(grey: Image.Image, colours: Array) -> bool:
    darker_half = colours[np.argsort(colours.sum(axis=1))[: len(colours) // 2]]
    if darker_half.mean(axis=0).max() > DARK:  # Deep water is dark, but not in blue.
        return False
    blocks = np.asarray(grey.convert("F").reduce(BLOCK_PX))
    # A thermal frame is scaled to its warmest thing, which can leave all of its ground dark.
    has_warm_thing = not np.ptp(colours, axis=1).any() and _uncaptioned(np.asarray(grey.reduce(2))).max() >= WARM
    if (black_share := np.mean(blocks < BLACK)) > MOST:
        return not (has_warm_thing and black_share > ALL_BUT_SPOTS)
    if has_warm_thing or np.mean(blocks < DARK) <= MOST:
        return False
    dark = np.where(blocks < DARK, blocks, np.nan)
    near, far = (_high_bend(dark, [(step, 0), (0, step)], 0.8) for step in (1, FAR_BLOCKS))
    return far**2 - (GRAIN_SPREAD * near) ** 2 < LEAST_DUSK_BEND**2


def _is_blurred(levels: Array) -> bool:
    """Whether there is much to see, and yet in some direction nothing at all is sharp."""
    inner, reach = _uncaptioned(levels), round(CONTRAST_REACH * max(levels.shape) / 4)
    rows = inner[1:] + inner[:-1]
    sums = rows[:, 1:] + rows[:, :-1]  # of four pixels, which halves the grain
    sparse = sums[::4, ::4] / np.float32(4)  # Wide bends need only every fourth place.
    contrast = _high_bend(sparse, [(reach, 0), (0, reach)], 0.985)
    if contrast < LEAST_CONTRAST:
        return False
    for down, across in DIRECTIONS:
        length = math.hypot(down, across)
        if _bends(sums, down, across).max(initial=0) / 4 < LEAST_SHARPNESS * contrast * length:
            steps = round(reach / length)
            if _high_bend(sparse, [(steps * down, steps * across)], 0.75) >= LEAST_CONTRAST_ALONG:
                return True
    return False


def _uncaptioned(levels: Array) -> Array:
    margin = round(CAPTION_SHARE * len(levels))
    return levels[margin : len(levels) - margin]


def _high_bend(levels: Array, steps: list[tuple[int, int]], share: float) -> float:
    """This share of the bends over these steps are no larger. Those that touch a NaN are left out."""
    bends = np.concatenate([_bends(levels, *step) for step in steps], axis=None)
    bends = bends[~np.isnan(bends)]
    return float(np.partition(bends, rank := int(share * len(bends)))[rank]) if len(bends) else math.nan


def _bends(levels: Array, down: int, across: int) -> Array:
    """The size of the second difference over this step, wherever it fits."""
    height, width = max(len(levels) - 2 * down, 0), max(levels.shape[1] - 2 * abs(across), 0)
    before, middle, after = (
        levels[step * down :, abs(across) + (step - 1) * across :][:height, :width] for step in range(3)
    )
    return np.asarray(abs(before + after - middle - middle))
