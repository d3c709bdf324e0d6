"""Covers a large picture in overlapping tiles, and merges what was seen in them so that each object comes out once.

The whole picture, shrunk, is one more view: it sees the objects that are too large for any tile.
"""

import math

import numpy as np

from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.boxes import Array, area, best_first, enclose, groups, intersect, iou
from uav_runtime.workloads.inputs import Rect, Size

# A box that the model gave for one view, before it is known whether another box shows the same object.
CANDIDATE = np.dtype([("box", float, 4), ("score", float), ("class", int), ("view", float, 4)])

SEAM_MARGIN = 0.01  # of a tile's side: a box this near a seam is taken to be cut by it
SAME_IOU = 0.5  # two views' boxes of one object overlap at least this much, where both views see it
ROUGH_IOU = 0.2  # as SAME_IOU, when one of them is the overview's
OVERVIEW_ERROR_PX = 2  # how far a box's side may be off, in the overview's own pixels
INSIDE = 0.7  # a piece with this much of its area in a whole object's box is a piece of that object
IN_SIGHT = 0.9  # a tile that holds this much of a box's area has seen that object


def plan(picture: Size, tile: Size, overlap: float) -> list[Rect]:
    """The fewest tiles of equal size that overlap by at least `overlap`, spread evenly."""
    spans = []
    for length, side in zip(picture, map(min, picture, tile), strict=True):
        steps = math.ceil((length - side) / (side * (1 - overlap)))
        starts = [round(step * (length - side) / max(steps, 1)) for step in range(steps + 1)]
        spans.append([(start, start + side) for start in starts])
    return [(x0, y0, x1, y1) for y0, y1 in spans[1] for x0, x1 in spans[0]]


def suppress(seen: Array, most_iou: float, limit: int, stop: Stop, *, across_views: bool = False) -> Array:
    """Non-maximum suppression within each class. Returns at most `limit` candidates, best first."""
    seen = best_first(seen)
    alive = np.ones(len(seen), bool)
    kept: list[int] = []
    while len(kept) < limit and alive.any():
        stop.check()
        kept.append(best := int(alive.argmax()))
        alive[best] = False
        rivals = np.flatnonzero(alive & (seen["class"] == seen["class"][best]))
        if across_views:
            rivals = rivals[(seen["view"][rivals] != seen["view"][best]).any(axis=1)]
        alive[rivals] = iou(seen["box"][best], seen["box"][rivals]) <= most_iou
    return seen[kept]


def merge(
    overview: Array, tiled: Array, picture: Size, overlap_px: float, scale: float, limit: int, stop: Stop
) -> Array:
    """One candidate per object, from those in the whole picture, shrunk by `scale`, and those in its tiles."""
    views = tiled["view"]
    margins = SEAM_MARGIN * np.tile(views[:, 2:] - views[:, :2], 2)
    cut = ((np.abs(tiled["box"] - views) <= margins) & (views != (0, 0, *picture))).any(axis=1)
    whole = suppress(tiled[~cut], SAME_IOU, limit, stop, across_views=True)
    large = overview[[not _seen_closer(each, whole, overlap_px) for each in overview]]
    whole = np.concatenate([whole, large])
    slack = np.where(np.arange(len(whole)) < len(whole) - len(large), 0, OVERVIEW_ERROR_PX / scale)
    reach = whole["box"] + slack[:, None] * (-1, -1, 1, 1)
    pieces = best_first(tiled[cut])[: 4 * limit]  # an object on a corner is in four tiles
    pieces = pieces[[not _part_of(each, whole, reach, stop) for each in pieces]]
    return best_first(np.concatenate([whole, _join(pieces, stop)]))[:limit]


def _seen_closer(distant: Array, whole: Array, overlap_px: float) -> bool:
    """Whether a tile has a better box for this candidate from the overview."""
    box, alike = distant["box"], whole[whole["class"] == distant["class"]]
    boxes = alike["box"]
    if max(box[2:] - box[:2]) < overlap_px:  # a few pixels across in the overview, so its box is only rough
        return bool((area(intersect(box, boxes)) > ROUGH_IOU * np.minimum(area(box), area(boxes))).any())
    in_sight = area(intersect(box, alike["view"])) > IN_SIGHT * area(box)  # a second object there has its own box
    return bool((iou(box, boxes) > np.where(in_sight, ROUGH_IOU, SAME_IOU)).any())


def _part_of(piece: Array, whole: Array, reach: Array, stop: Stop) -> bool:
    """Whether a box cut by a seam belongs to an object seen whole, which lies within its `reach`."""
    stop.check()
    box, visible = piece["box"], intersect(whole["box"], piece["view"])
    agreement = iou(box, visible)
    alike = (whole["class"] == piece["class"]) & (
        (agreement > SAME_IOU) | (area(intersect(box, reach)) > INSIDE * area(box))
    )
    mistaken = (agreement > INSIDE) & (area(visible) < INSIDE * area(whole["box"]))  # half a car can pass for a boat
    return bool(((alike | mistaken) & (whole["view"] != piece["view"]).any(axis=1)).any())


def _join(pieces: Array, stop: Stop) -> Array:
    """Put together the objects that no view saw whole: their pieces agree where the tiles overlap."""
    links = []
    for index, piece in enumerate(pieces):
        stop.check()
        others = pieces[:index]
        agree = iou(intersect(piece["box"], others["view"]), intersect(others["box"], piece["view"])) > SAME_IOU
        same = agree & (others["class"] == piece["class"]) & (others["view"] != piece["view"]).any(axis=1)
        links += [(index, other) for other in np.flatnonzero(same)]
    left, right = np.array(links, int).reshape(-1, 2).T
    order, firsts = groups(len(pieces), left, right, stop)
    joined: Array = pieces[order[firsts]]  # the best of each group, since the pieces came best first
    joined["box"] = enclose(pieces["box"][order], firsts)
    return joined
