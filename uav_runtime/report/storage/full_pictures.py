"""Where the edge keeps the full pictures of finds, and what it says of one that it is fetching."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import msgspec
from msgspec import Meta

from uav_runtime.protocol.notes import RunName

PICTURES_FOUND = "pictures/found"  # in the state folder


class PictureOf(msgspec.Struct, frozen=True):
    """The picture of one task."""

    drone: Annotated[str, Meta(min_length=1, max_length=200)]
    run: RunName
    task: int

    def path(self, state_dir: Path, exact: bool = True) -> Path:
        """It has the bytes that a workload would be given, in whatever format. One that is not exact is a light copy,
        or was shrunk."""
        name = f"{self.run}-{self.task}.{'exact' if exact else 'reduced'}"
        return state_dir / PICTURES_FOUND / drone_folder(self.drone) / name


class PictureRequest(msgspec.Struct):
    """The operator's, for a picture that only the drone has."""

    picture: PictureOf
    picture_id: Annotated[str, Meta(max_length=64)] | None = None  # as in its record
    lte: bool = True
    asked_at_s: float = 0.0


class Fetching(msgspec.Struct):
    state: Literal["absent", "fetching", "waiting", "failed"] = "absent"
    reason: str | None = None
    held: int = 0
    size: int | None = None


def drone_folder(drone: str) -> str:
    return quote(drone, safe="").replace(".", "%2E")
