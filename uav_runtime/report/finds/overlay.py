"""Lays one picture over another, by the details that their overviews share."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from uav_runtime.ground.view import Array

DETAILS = 500  # in each overview
LEAST_SIDE_PX = 64
DISTINCT = 0.8  # A detail's best match must be this much closer than its second best.
FIT_WIDTHS = 0.006  # A shared detail fits within this share of the picture's width: three pixels of an overview.
LEAST_SHARED = 15  # Overviews of different ground share up to 6 details by chance.
LEAST_SPREAD = 0.02  # of the picture. Details that are all on one object may be on another just like it.


class Details(NamedTuple):
    points: Array  # in widths of the picture
    descriptors: Array


def details_of(overview: Array) -> Details | None:
    """None if the grey overview has too few."""
    if min(overview.shape) < LEAST_SIDE_PX:
        return None
    finder: Any = cv2.ORB.create(DETAILS, scaleFactor=1.25, nlevels=4, edgeThreshold=16, fastThreshold=7)
    points, descriptors = finder.detectAndCompute(overview, None)
    if len(points) < LEAST_SHARED:
        return None
    return Details((np.asarray(cv2.KeyPoint.convert(points)) + 0.5) / overview.shape[1], descriptors)


def overlay(source: Details, target: Details) -> tuple[Array, Array] | None:
    """The homography from one picture to the other, and the points that it fits there. None if no overlap is seen."""
    matches = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(source.descriptors, target.descriptors, k=2)
    # Only one detail of the source may claim each of the target's.
    pairs = {best.trainIdx: best.queryIdx for best, second in matches if best.distance < DISTINCT * second.distance}
    if len(pairs) < LEAST_SHARED:
        return None
    there, here = source.points[list(pairs.values())], target.points[list(pairs)]
    homography, fits = cv2.findHomography(there, here, cv2.RANSAC, FIT_WIDTHS, maxIters=500)
    if homography is None or fits.sum() < LEAST_SHARED:
        return None
    spread = min(cv2.contourArea(cv2.convexHull(each[fits.ravel() > 0].astype(np.float32))) for each in (there, here))
    return (np.asarray(homography), here[fits.ravel() > 0]) if spread >= LEAST_SPREAD else None
