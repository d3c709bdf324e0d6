"""Tells one picture from another."""

import hashlib

from uav_runtime.drone.capture.containers import Data, pixels_start
from uav_runtime.drone.capture.tags import Tags


def picture_id(data: Data, tags: Tags, modified_ns: int) -> str | None:
    """The same for every copy of a picture, whatever its name or geotag. Equal pixels taken at another time differ."""
    if not data:
        return None
    digest = hashlib.sha256(memoryview(data)[pixels_start(data) :])
    digest.update(repr(tags.camera_s or tags.position or modified_ns).encode())
    return digest.hexdigest()[:24]
