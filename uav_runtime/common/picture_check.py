"""What a worker notes of a picture, besides the workload's output, to tell whether its ground was seen."""

from typing import Literal

import msgspec

Blindness = Literal["black", "blown out", "blurred", "tiny", "frozen"]


class PictureCheck(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Flight logs keep these fields in this order, so new ones go at the end."""

    width: int  # of the upright picture, in the pixels that its boxes are in
    height: int
    blind: Blindness | None = None
