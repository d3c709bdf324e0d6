"""Tells whether two sightings have the same ground around them. Each picture's pose turns its ground north up."""

from typing import NamedTuple

import cv2
import numpy as np

from uav_runtime.ground.view import Array
from uav_runtime.report.finds.sighted import SightedPicture

PIXEL_M = 0.5
SIDE_PX = 56  # of the ground around a sighting
SHIFT_PX = 12  # One is slid over the other by up to this much each way.
OWN_M, OWN_SIDES = 1.0, 0.7  # The object itself, with its shadow, is taken to reach so far from its box's middle.
BROAD_PX = 3.5  # Shading that is broader than this is taken out, since it changes with the light and fits anywhere.
NOISE = 1.0  # grey levels: ground that varies by no more than this shows nothing
ELSEWHERE_PX = 6
LEAST_SHARED_PX = 300  # 75 m²


class Surroundings(NamedTuple):
    detail: Array  # 0 where it is not `shown`
    shown: Array  # 1, or 0 outside the picture and on the object itself, since another may look just like it


class Likeness(NamedTuple):
    score: float  # the correlation where they fit best
    lead: float  # over the best fit that is some way from there
    shift_m: float  # how far from each other the two sightings are then


def reduced(picture: SightedPicture, overview: Array) -> tuple[Array, Array]:
    """The grey overview with pixels of about `PIXEL_M`, and the homography from the ground to those."""
    height, width = overview.shape
    columns = int(np.clip(picture.width_m / PIXEL_M, 1, width))
    small = cv2.resize(overview, (columns, max(1, round(columns * height / width))), interpolation=cv2.INTER_AREA)
    to_pixels = np.array([[columns, 0, -0.5], [0, len(small) * width / height, -0.5], [0, 0, 1]])
    return np.dstack([small, np.ones_like(small)]).astype(np.float32), to_pixels @ picture.from_ground


def surroundings(picture: SightedPicture, row: int, small: Array, to_small: Array) -> Surroundings | None:
    """Of one sighting, from what `reduced` gave. None if that ground is bare, or hardly in the picture."""
    (east_m, north_m), half_m = picture.offsets_m(picture.places[row]), PIXEL_M * (SIDE_PX - 1) / 2
    to_ground = np.array([[PIXEL_M, 0, east_m - half_m], [0, -PIXEL_M, north_m + half_m], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpPerspective(small, to_small @ to_ground, (SIDE_PX, SIDE_PX), flags=flags)
    own_px = round(min((OWN_M + OWN_SIDES * picture.sides[row] * picture.width_m) / PIXEL_M, SIDE_PX))
    cv2.circle(patch, (SIDE_PX // 2, SIDE_PX // 2), own_px, (0, 0), cv2.FILLED)
    shown = (patch[..., 1] > 0.999).astype(np.float32)
    patch = patch * shown[..., None]
    broad = cv2.GaussianBlur(patch, (0, 0), BROAD_PX)
    detail = (patch[..., 0] - broad[..., 0] / (broad[..., 1] + 1e-6)) * shown
    return Surroundings(detail, shown) if (detail**2).sum() > NOISE**2 * max(shown.sum(), LEAST_SHARED_PX) else None


def likeness(one: Surroundings, other: Surroundings) -> Likeness | None:
    """None if they have too little ground in common."""
    detail, shown = (each[SHIFT_PX:-SHIFT_PX, SHIFT_PX:-SHIFT_PX] for each in one)

    def slid(over: Array, template: Array) -> Array:
        return np.asarray(cv2.matchTemplate(over, template, cv2.TM_CCORR))

    shared = slid(other.shown, shown)
    if shared[SHIFT_PX, SHIFT_PX] < LEAST_SHARED_PX:
        return None
    noise = NOISE**2 * np.maximum(shared, 1)
    spread = np.sqrt((slid(other.detail**2, shown) + noise) * (slid(other.shown, detail**2) + noise))
    scores = np.where(shared >= LEAST_SHARED_PX, slid(other.detail, detail) / spread, 0.0)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    rows, columns = np.indices(scores.shape)
    elsewhere = np.hypot(rows - row, columns - column) >= ELSEWHERE_PX
    best = float(scores[row, column])
    shift_m = PIXEL_M * float(np.hypot(row - SHIFT_PX, column - SHIFT_PX))
    return Likeness(best, best - float(scores[elsewhere].max()), shift_m)
