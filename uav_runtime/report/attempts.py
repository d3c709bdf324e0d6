"""Picks, of all the attempts at one picture, the one that stands for it.

Attempts that may be at the same picture share a key. Each is compared only with the best under each of its keys, so the
work does not grow with how many there are.
"""

import hashlib
from collections.abc import Sequence
from typing import Protocol

import msgspec

from uav_runtime.report.shots import SAME_PLACE_M, Shot, apart_m


class Stills(Protocol):
    """All of one aircraft's attempts at picture files, in whatever run."""

    def best(self, key: bytes) -> Shot | None:
        """The one with the highest `rank` of those that have this among their `keys`."""

    def taken(self, start_s: float, stop_s: float) -> Sequence[Shot]:
        """By `taken_s`."""


def keys(shot: Shot) -> list[bytes]:
    """The results store keeps these and `rank`, so a change to either needs a new store format."""
    found: list[tuple[object, ...]] = []
    if shot.picture_id:
        found.append(("content", shot.picture_id))
    if shot.picture:
        # Cameras use names again, and shrinking changes the size, but every try carries the same time.
        found.append(("file", shot.picture, shot.time_s))
        if shot.detections:  # Its folder may have been renamed.
            found.append(("find", shot.picture.rpartition("/")[2], shot.time_s, shot.detections))
    return [hashlib.sha256(msgspec.json.encode([shot.workload, *each])).digest()[:12] for each in found]


def rank(shot: Shot) -> str:
    """Higher is better. Of a run's equals, the first is best."""
    final = shot.why is None or shot.why.startswith("failed")
    merits = (shot.why is None, bool(shot.detections), bool(shot.position), final)
    return "".join(str(int(each)) for each in merits) + f" {shot.run} {2**64 - shot.id:020d}"


def stands(shot: Shot, stills: Stills) -> bool:
    """False if a better attempt at the same picture takes its place."""
    others = (stills.best(key) for key in keys(shot))
    return not any(other and rank(other) > rank(shot) and _replaces(other, shot) for other in others)


def _replaces(better: Shot, shot: Shot) -> bool:
    """The two share a key."""
    if shot.why:  # A file that was cut short and then completed has two contents, and is one picture.
        return not _apart(better, shot) or bool(not better.why and shot.picture_id and _same_content(better, shot))
    if shot.detections and better.model_hash != shot.model_hash and better.detections != shot.detections:
        return False  # Another model may have seen other things.
    if better.picture_id and shot.picture_id:
        return _same_content(better, shot)
    # Release 0.1.0 names no content. It examined a picture twice in one run only under two names.
    twice = better.run != shot.run or bool(shot.detections and better.detections == shot.detections)
    return twice and not _apart(better, shot)


def _same_content(a: Shot, b: Shot) -> bool:
    return a.picture_id == b.picture_id


def _apart(a: Shot, b: Shot) -> bool:
    """A camera whose clock has stopped gives one name and time to pictures of different places."""
    if not (a.position and b.position):
        return False
    return apart_m(a.position.lat_deg, a.position.lon_deg, b.position.lat_deg, b.position.lon_deg) > SAME_PLACE_M
