"""Tells which sightings in two pictures are of one object. In doubt, they are not.

A pair is a row of the new picture's arrays and a row of the older one's.
"""

from typing import NamedTuple

import numpy as np

from uav_runtime.ground.projection import NINE_IN_TEN, holds
from uav_runtime.ground.view import Array
from uav_runtime.report.finds.sighted import SightedPicture

Pairs = list[tuple[int, int]]

# By their poses, two sightings of one object are more radii apart than the first 1 time in 200. Poses may be worse
# than they claim, so pictures that look the same may be as far apart as the second.
LIKELY_RADII, FURTHEST_RADII = 1.5, 2.5
SIZE_RATIO = 2.5  # A detector's boxes of one object differ by up to this much across.
# With the pictures laid over each other, two boxes of one object are within a share of its side, and a slack for its
# own height and the ground's unevenness.
SIDE_SHARE, SLACK_WIDTHS, SLACK_M = 0.35, 0.0125, 1.5
# An overlay is trusted only at a sighting with so many shared details within this share of the picture's width.
NEAR_DETAILS, NEAR_WIDTHS = 4, 0.2

# Where the pictures cannot be laid over each other, the sightings' own pattern must do.
WIDEST_BY_PLACE_M = 15.0  # With a wider radius, chance brings too many other objects near.
MOST_BY_PLACE = 12  # sightings in either picture. In a crowd, some always fit by chance.
TWIST = 0.12  # The poses' errors turn and stretch a pattern by up to this share.
UNSEEN = 2.3  # How much less likely a pairing is, as a logarithm, for each object that only one picture shows.
CLEAR_LEAD = 2.0  # The best pairing must lead any other by this much, which is 7 to 1.


class Comparison(NamedTuple):
    """The masks have a row for each of the new sightings, and a column for each of the old."""

    same: Pairs
    apart: Array | bool = False  # They are seen to be at different places.
    unlike: Array | bool = False  # Their ground does not look the same, so their places alone may not join them.


def may_be_same(new: SightedPicture, old: SightedPicture, radii: float = FURTHEST_RADII) -> Array:
    apart_m = np.linalg.norm(new.offsets_m(new.places)[:, None] - new.offsets_m(old.places), axis=2)
    near = apart_m <= radii * np.hypot(new.errors_m[:, None], old.errors_m)
    return np.asarray(near & (new.labels[:, None] == old.labels))


def by_overlay(new: SightedPicture, old: SightedPicture, homography: Array, details: Array) -> Comparison:
    mapped = np.column_stack([old.centres, np.ones(len(old.centres))]) @ homography.T
    with np.errstate(all="ignore"):  # A point beyond the other picture's horizon has no place in it.
        centres = mapped[:, :2] / mapped[:, 2:]
        sides = old.sides * np.sqrt(np.linalg.det(homography) / mapped[:, 2] ** 3)
        slack = np.fmin(SLACK_WIDTHS, SLACK_M / new.width_m)
    apart = np.linalg.norm(new.centres[:, None] - centres, axis=2)
    trusted = (np.linalg.norm(new.centres[:, None] - details, axis=2) <= NEAR_WIDTHS).sum(axis=1) >= NEAR_DETAILS
    fits = trusted[:, None] & (apart <= allowed(new.sides, sides, slack)) & alike_in_size(new.sides, sides, slack)
    # Writing on the picture may be all that matched, so the places must agree too.
    return Comparison(sole(apart, fits & may_be_same(new, old)), trusted[:, None] & ~fits)


def by_places(new: SightedPicture, old: SightedPicture, asked: Array) -> Comparison:
    """One error moves all of a picture's sightings, so each pair that may be one object proposes a shift."""
    if max(len(new.cells), len(old.cells)) > MOST_BY_PLACE:
        return Comparison([])
    here_m, there_m = new.offsets_m(new.places), new.offsets_m(old.places)
    exact = np.maximum(new.errors_m[:, None], old.errors_m) <= WIDEST_BY_PLACE_M
    possible = (
        may_be_same(new, old, LIKELY_RADII)
        & exact
        & alike_in_size(new.sides * new.width_m, old.sides * old.width_m, SLACK_M)
    )
    scores: dict[frozenset[tuple[int, int]], float] = {}
    for mine, its in np.argwhere(possible).tolist():
        shift_m = there_m[its] - here_m[mine]
        apart_m = np.linalg.norm((here_m + shift_m)[:, None] - there_m, axis=2)
        allowed_m = SLACK_M + TWIST * np.linalg.norm(here_m - here_m[mine], axis=1)
        pairs = sole(apart_m, possible & (apart_m <= allowed_m[:, None]))
        unseen = _unseen(old, here_m + shift_m, new, [each for each, _ in pairs])
        unseen += _unseen(new, there_m - shift_m, new, [each for _, each in pairs])
        if pairs and unseen <= len(pairs):
            variance = (new.errors_m[mine] ** 2 + old.errors_m[its] ** 2) / NINE_IN_TEN**2
            score = UNSEEN * (len(pairs) - unseen) - shift_m @ shift_m / (2 * variance)
            scores[frozenset(pairs)] = max(score, scores.get(frozenset(pairs), score))
    if not scores:
        return Comparison([])
    best = max(scores, key=scores.__getitem__)
    rivals = [pairs for pairs, score in scores.items() if score > scores[best] - CLEAR_LEAD and not pairs <= best]
    return Comparison([pair for pair in sorted(best.intersection(*rivals)) if asked[pair]])


def _unseen(picture: SightedPicture, places_m: Array, origin: SightedPicture, paired: list[int]) -> int:
    """How many of these places, which are from `origin`'s camera, are in the picture and yet not paired."""
    corners_m = picture.corners_m + origin.offsets_m(picture.camera)
    return int(holds(corners_m, np.delete(places_m, paired, axis=0)).sum())


def allowed(sides: Array, others: Array, slack: float) -> Array:
    """How far apart two boxes of one object may be."""
    return np.asarray(SIDE_SHARE * np.minimum(sides[:, None], others) + slack)


def alike_in_size(sides: Array, others: Array, slack: float) -> Array:
    """Small boxes get some of the slack, since they are only a few pixels across."""
    smaller, larger = np.minimum(sides[:, None], others), np.maximum(sides[:, None], others)
    return np.asarray(larger <= SIZE_RATIO * (smaller + slack / 4))


def sole(apart: Array, fits: Array) -> Pairs:
    """The pairs that fit, where neither sighting fits another that is less than twice as far."""
    apart = np.where(fits, apart, np.inf)
    rivals = [(apart <= 2 * apart.min(axis=axis, keepdims=True)) & fits for axis in (0, 1)]
    sole = [each & (each.sum(axis=axis, keepdims=True) == 1) for axis, each in enumerate(rivals)]
    return [(mine, its) for mine, its in np.argwhere(sole[0] & sole[1]).tolist()]
