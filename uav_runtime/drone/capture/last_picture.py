"""What a picture shows of its camera, for `status` and the preflight check."""

import msgspec

from uav_runtime.drone.capture.tags import Tags
from uav_runtime.ground.view import PoseErrors


class LastPicture(msgspec.Struct, frozen=True):
    """As it is stored, by its own tags. None is unknown."""

    width: int
    height: int
    geotagged: bool = False
    hfov_deg: float | None = None
    pitch_deg: float | None = None
    errors: PoseErrors | None = None  # of the pose in its tags


def described(tags: Tags) -> LastPicture | None:
    view = tags.view
    if view.size is None:
        return None
    pitch_deg, errors = (view.angles[1], view.errors) if view.angles else (None, None)
    return LastPicture(*view.size, tags.position is not None, view.hfov_deg, pitch_deg, errors)
