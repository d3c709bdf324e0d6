"""Where a drone's pictures come from: the bench's ground, or the user's files."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from PIL import Image

from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_PAYLOAD_BYTES, too_large
from uav_runtime.drone.capture.containers import APP1, JPEG, jpeg_segments
from uav_runtime.workloads.pictures import FORMATS
from uav_sitl.flights.lanes import HEIGHT_M
from uav_sitl.flights.truth import PoseError
from uav_sitl.scenery.camera import Box, Camera, Pose
from uav_sitl.scenery.chart import Place
from uav_sitl.scenery.ground import Ground, Target

_JPEG_COMMENT = 0xFE
_SHARED = 8  # The fleets that are compared take the same pictures, so the last few are kept.


class Shown(NamedTuple):
    """The truth about a picture."""

    pose: Pose  # with its errors
    footprint: list[Place]
    boxes: dict[Target, Box]  # as in `Picture`
    cut: dict[Target, Box]


class PictureSource(Protocol):
    @property
    def about(self) -> str:
        """A sentence for the user."""

    @property
    def take_s(self) -> float:
        """The time to allow this machine for making a picture."""

    @property
    def table(self) -> dict[str, Any] | None:
        """The daemons' `[camera]`."""

    def take(self, drone: int, number: int, pose: Pose | None) -> tuple[bytes | None, Shown | None]:
        """That drone's picture, if it takes one, and what it shows, if that is known."""


class GroundPictures:
    """Without a `ground`, one with a target in every hectare is laid where the first picture is taken."""

    take_s = 0.15  # over twice what it needs, as the same process runs the radios and the vehicles

    def __init__(self, seed: int, error: PoseError, ground: Ground | None = None, camera: Camera | None = None) -> None:
        self._seed, self._error, self._ground, self._camera = seed, error, ground, camera or Camera()
        self._rendered = functools.lru_cache(_SHARED)(self._render)

    @property
    def about(self) -> str:
        error = ", with pose errors of {:g} m and {:g}°".format(*self._error) if any(self._error) else ""
        return f"The camera sees a generated ground with people on it{error}."

    @property
    def table(self) -> dict[str, Any] | None:
        return self._camera.table

    def take(self, drone: int, number: int, pose: Pose | None) -> tuple[bytes | None, Shown | None]:
        if pose:
            return self._rendered(drone, number, pose)
        elsewhere = Ground(self._seed, Place(0.0, 0.0))  # Nobody knows where the vehicle is, so any ground will do.
        pose = Pose(elsewhere.chart.place(0, number * HEIGHT_M), HEIGHT_M)
        return self._camera.picture(elsewhere, pose, number).jpeg(), None

    def _render(self, drone: int, number: int, pose: Pose) -> tuple[bytes, Shown]:
        # Its origin is rounded, so that it matters little which drone is first.
        self._ground = ground = self._ground or Ground(self._seed, Place(*map(round, pose.place)))
        pose = self._error.added_to(pose, (self._seed, drone), number)
        picture = self._camera.picture(ground, pose, number)
        return picture.jpeg(), Shown(pose, self._camera.footprint(ground, pose), picture.boxes, picture.cut)


@dataclass(frozen=True)
class FilePictures:
    """They come round again and again, and show none of the ground flown over. So no camera is described."""

    files: Sequence[Path]
    about = "The pictures are your own, so they are not put on the ground. Repeats may count as a frozen camera."
    take_s = 0.0
    table = None

    def take(self, drone: int, number: int, pose: Pose | None) -> tuple[bytes | None, Shown | None]:
        """A JPEG goes without its tags, so that it counts as taken on the emulated flight and not on its own."""
        file = self.files[number % len(self.files)]
        try:
            return without_tags(file.read_bytes()), None
        except OSError as error:
            raise UserError(f"cannot read {file}: {error.strerror}") from error


def without_tags(data: bytes) -> bytes:
    """EXIF and XMP become comments, so the size stays the same."""
    plain = bytearray(data)
    for kind, start, _ in jpeg_segments(data) if data.startswith(JPEG) else ():
        if kind == APP1:
            plain[start - 3] = _JPEG_COMMENT
    return bytes(plain)


def find_pictures(folder: Path) -> list[Path]:
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}
    files = [f for f in sorted(folder.iterdir()) if f.suffix.lower() in suffixes and f.name[0] != "." and f.is_file()]
    if not files:
        raise UserError(f"{folder} holds no pictures ({', '.join(FORMATS)}); folders inside it are not read")
    for file in files:
        if (size := file.stat().st_size) > MAX_PAYLOAD_BYTES:
            raise UserError(f"{file}: {too_large(size)}")
    return files
