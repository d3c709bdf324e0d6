"""The `[camera]` table, which describes the pictures of every source."""

from typing import Annotated

import msgspec
from msgspec import Meta

from uav_runtime.config.workloads import Text

_Turn = Annotated[float, Meta(ge=-360, le=360)]
_Side = Annotated[int, Meta(ge=16, le=16_384)]


class CameraConfig(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The angles are the camera's on the aircraft, in the order and senses of `ground.view`."""

    hfov_deg: Annotated[float, Meta(ge=1, le=170)] | None = None  # across the width. None: from the picture's EXIF
    pitch_deg: Annotated[float, Meta(ge=-180, le=90)] = -90.0  # straight down, with the top towards the nose
    yaw_deg: _Turn = 0.0
    roll_deg: _Turn = 0.0
    stabilised: bool = False  # A gimbal keeps it level.
    source: Text | Annotated[int, Meta(ge=0)] | None = None  # a stream's URL, a V4L2 device or a video file
    # The rest are for `source`.
    workload: str = "anomaly"
    delay_s: Annotated[float, Meta(ge=0, le=10)] | None = None  # from the exposure to a frame's quickest arrival
    size: Annotated[list[_Side], Meta(min_length=2, max_length=2)] | None = None  # what to ask a device for
