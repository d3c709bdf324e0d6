"""Compares two pictures by their overviews and crops. It loads OpenCV, which is slow, so import it only at need."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image

from uav_runtime.ground.view import Array
from uav_runtime.report.finds import appearance, pairing
from uav_runtime.report.finds.overlay import Details, details_of, overlay
from uav_runtime.report.finds.pairing import Comparison
from uav_runtime.report.finds.sighted import SightedPicture
from uav_runtime.report.finds.surroundings import Surroundings, likeness, reduced, surroundings
from uav_runtime.report.storage.decided import PictureKey

MOST_PIXELS = 1_300_000  # No drone makes a larger overview or sheet of crops.
KEPT = 500  # overviews' details, and as many sightings' surroundings, at 25 kB each
MOST_LIKENESSES = 100  # for two pictures. The rest of a crowd is left to their details.
ALIKE, CLEAR_LEAD = 0.5, 0.1  # On the bench, four in five true pairs reach these, and 1 in 700 false ones.
VERY_ALIKE = 0.7  # It takes this to overrule the poses.
APART = 2.0  # times the furthest that two boxes of one object may be


class Comparer:
    def __init__(
        self, overview_of: Callable[[PictureKey], bytes | None], sheet_of: Callable[[PictureKey], bytes | None]
    ) -> None:
        self._overview_of, self._sheet_of = overview_of, sheet_of
        self._grey = lru_cache(4)(self._decode)
        self._reduced = lru_cache(4)(self._reduce)
        self._details = lru_cache(KEPT)(self._find_details)
        self._surroundings = lru_cache(KEPT)(self._cut_surroundings)

    def by_surroundings(self, new: SightedPicture, old: SightedPicture, asked: Array) -> Comparison:
        """It is quick, and bears a steep view, but needs both poses."""
        shifts_m, unlike = np.full(asked.shape, np.nan), np.zeros(asked.shape, bool)
        needed = np.where(pairing.may_be_same(new, old, pairing.LIKELY_RADII), ALIKE, VERY_ALIKE)
        for mine, its in np.argwhere(asked)[:MOST_LIKENESSES].tolist():
            one, other = self._surroundings(new, mine), self._surroundings(old, its)
            if one and other and (found := likeness(one, other)):
                if found.score >= needed[mine, its] and found.lead >= CLEAR_LEAD:
                    shifts_m[mine, its] = found.shift_m
                unlike[mine, its] = found.score < ALIKE
        sides_m = new.sides * new.width_m, old.sides * old.width_m
        allowed_m = pairing.allowed(*sides_m, pairing.SLACK_M)
        same = pairing.sole(shifts_m, (shifts_m <= allowed_m) & pairing.alike_in_size(*sides_m, pairing.SLACK_M))
        return Comparison(same, shifts_m > APART * allowed_m, unlike)

    def by_details(self, new: SightedPicture, old: SightedPicture, asked: Array) -> Comparison:
        """It needs no pose."""
        target, source = self._details(new), self._details(old)
        laid = overlay(source, target) if target and source else None
        return pairing.by_overlay(new, old, *laid) if laid else Comparison([])

    def look_alike(self, *both: tuple[SightedPicture, int]) -> bool:
        """Whether the crops of two detections show the same thing. It needs both."""
        one, other = (self._crop(*each) for each in both)
        return one is not None and other is not None and appearance.alike(one, other)

    def _crop(self, picture: SightedPicture, cell: int) -> appearance.Crop | None:
        sheet, box = _decoded(self._sheet_of(picture.key), "RGB"), picture.detections[cell].box
        return appearance.crop_in(sheet, cell, box, picture.size) if sheet is not None and box else None

    def _decode(self, picture: SightedPicture) -> Array | None:
        return _decoded(self._overview_of(picture.key), "L")

    def _find_details(self, picture: SightedPicture) -> Details | None:
        return None if (grey := self._grey(picture)) is None else details_of(grey)

    def _reduce(self, picture: SightedPicture) -> tuple[Array, Array] | None:
        posed = np.isfinite(picture.from_ground).all() and picture.width_m > 0
        return reduced(picture, grey) if posed and (grey := self._grey(picture)) is not None else None

    def _cut_surroundings(self, picture: SightedPicture, row: int) -> Surroundings | None:
        small = self._reduced(picture)
        return surroundings(picture, row, *small) if small else None


def _decoded(jpeg: bytes | None, mode: str) -> Array | None:
    try:
        image = Image.open(io.BytesIO(jpeg or b""), formats=["JPEG"])
        return np.asarray(image.convert(mode)) if image.width * image.height <= MOST_PIXELS else None
    except Exception:  # Pillow raises many kinds.
        return None
