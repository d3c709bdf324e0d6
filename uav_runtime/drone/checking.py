"""Which pictures are worth checking. Only one that may have a footprint is decoded for that alone."""

from uav_runtime.drone.capture.containers import JPEG, metadata


def shows_pose(payload: memoryview) -> bool:
    """Whether a JPEG's XMP names a pitch, as every maker's tags for the camera's pose do. It takes microseconds."""
    return payload[:2] == JPEG and b"Pitch" in bytes(metadata(payload).xmp or b"")
