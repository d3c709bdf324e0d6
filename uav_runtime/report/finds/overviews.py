"""Lays one picture over another, by the details that their overviews share."""

import io
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from uav_runtime.ground.view import Array

# OpenCV's settings for finding details. A glance takes a fifth of the time, and serves for two pictures from one
# height that share most of their ground.
GLANCE = {"nfeatures": 150, "nlevels": 1, "fastThreshold": 15}
CLOSE_LOOK = {"nfeatures": 500, "nlevels": 4, "fastThreshold": 7}
MOST_PIXELS = 1_000_000  # No drone makes a larger overview.
DISTINCT = 0.8  # A detail's best match must be this much closer than its second best.
FIT_WIDTHS = 0.006  # A shared detail fits within this share of the picture's width: three pixels of an overview.
LEAST_SHARED = 15  # Overviews of different ground share up to 6 details by chance.
LEAST_SPREAD = 0.02  # of the picture. Details that are all on one object may be on another just like it.


class Details(NamedTuple):
    points: Array  # in widths of the picture
    descriptors: Array


def details_of(overview: bytes, closely: bool) -> Details | None:
    """None if it has too few, or is damaged."""
    try:
        image = Image.open(io.BytesIO(overview), formats=["JPEG"])
        if image.width * image.height > MOST_PIXELS:
            return None
        finder: Any = cv2.ORB.create(scaleFactor=1.25, edgeThreshold=16, **(CLOSE_LOOK if closely else GLANCE))
        points, descriptors = finder.detectAndCompute(np.asarray(image.convert("L")), None)
    except Exception:  # Pillow and OpenCV raise many kinds.
        return None
    if len(points) < LEAST_SHARED:
        return None
    return Details((np.asarray(cv2.KeyPoint.convert(points)) + 0.5) / image.width, descriptors)


def overlay(source: Details, target: Details) -> Array | None:
    """The homography that takes the points of one picture to the other. None if they are not seen to overlap."""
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
    return np.asarray(homography) if spread >= LEAST_SPREAD else None
