"""What a worker notes of a picture, besides the workload's output, to tell whether its ground was seen."""

from typing import Literal

import msgspec

Blindness = Literal["black", "blown out", "blank", "blurred", "tiny", "frozen"]


class PictureCheck(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Flight logs keep these fields in this order, so new ones go at the end."""

    width: int  # of the upright picture, in the pixels that its boxes are in
    height: int
    blind: Blindness | None = None


class Inspection(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What comes back to the drone with the output. Only the `check` is recorded."""

    check: PictureCheck
    signature: bytes = b""  # by which a repeat of the picture is known; empty if it is blind


class Crops(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The JPEGs that are kept of a picture whose detections have boxes. They stay on the machine that ran the task."""

    sheet: bytes | None = None  # a cell for each detection
    overview: bytes | None = None  # the whole upright picture, small and grey

    @property
    def size(self) -> int:
        return len(self.sheet or b"") + len(self.overview or b"")
