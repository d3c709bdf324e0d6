"""A drone may try to examine one picture several times. Only the best of those attempts goes on the map.

Attempts that may be at the same picture share a key. Each is compared only with the best under each of its keys, so the
work does not grow with how many there are.
"""

import hashlib
from collections.abc import Sequence
from typing import Protocol

import msgspec

from uav_runtime.common.detections import Detection, detections_in
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.ground.sightings import ExaminedPicture, picture_size
from uav_runtime.ground.view import View
from uav_runtime.report.records.places import SAME_PLACE_M, apart_m, usable
from uav_runtime.report.records.times import finite, gps_s

MAX_WHY_CHARS = 200
OMITTED = [Detection("(output too large for the log)")]
_NO_VIEW = View()


class Attempt(msgspec.Struct, gc=False):
    """One attempt at one picture: the part of a task's record that the map needs."""

    run: str
    id: int
    at_s: float
    time_s: float
    picture: str | None
    picture_id: str | None
    deadline_s: float
    position: Position | None
    why_missed: str | None  # None if it was examined. A blind picture was not, though it may have detections.
    route: str
    latency_s: float
    energy_j: float
    energy_source: str
    workload: str
    model_hash: str | None
    detections: list[Detection]
    view: View
    check: PictureCheck | None
    size: tuple[float, float] | None  # of the upright picture
    put_back: list[int] = []  # the numbers of earlier tasks that have no record
    light: bool = False  # It was at a light copy of the picture.
    only_check: bool = False  # of the camera, on the ground
    made_by: str | None = None

    @property
    def settles(self) -> bool:
        """Whether the workload answered for the exact picture, which outranks any light copy."""
        return not self.light and (self.why_missed is None or self.why_missed.startswith("blind"))

    @property
    def examined(self) -> ExaminedPicture:
        return ExaminedPicture(self.position, self.view, self.size, self.detections)

    @property
    def taken_s(self) -> float | None:
        """When a picture file with a position was taken, which may be long before the run that examined it."""
        return (gps_s(self.position) or finite(self.time_s)) if self.picture and self.position else None


class FileAttempts(Protocol):
    """All of one aircraft's attempts at picture files, in whatever run."""

    def best(self, key: bytes) -> Attempt | None:
        """The one with the highest `rank` of those that have this among their `keys`."""

    def taken(self, start_s: float, stop_s: float) -> Sequence[Attempt]:
        """Those whose `taken_s` is in this time."""


def attempt_of(run: str, task: TaskRecord) -> Attempt:
    result, check = task.result, task.check
    if result.status == "ok":
        detections = OMITTED if task.output_omitted else detections_in(result.output)
        why_missed = f"blind: the picture is {check.blind}" if check and check.blind else None
    else:
        detections, why_missed = [], f"{result.status}: {result.error or 'no reason recorded'}"[:MAX_WHY_CHARS]
    return Attempt(
        run,
        task.id,
        finite(task.at_s),
        task.time_s,
        task.picture,
        task.picture_id,
        finite(task.deadline_s),
        usable(result.position),
        why_missed,
        result.route or "local",
        finite(result.latency_s),
        finite(result.energy_j),
        result.energy_source,
        result.workload,
        result.model_hash,
        detections,
        task.view or _NO_VIEW,
        check,
        picture_size(check, result.output) if check or detections else None,
        light=task.light,
        put_back=task.put_back,
        only_check=task.purpose == "check",
        made_by=result.made_by,
    )


def keys(attempt: Attempt) -> list[bytes]:
    """The results store keeps these and `rank`, so a change to either needs a new store format."""
    found = []
    if attempt.picture_id:
        found.append(content_key(attempt))
        if attempt.light and attempt.detections:
            found.append(light_key(attempt))
    if attempt.picture:
        # Cameras use names again, and shrinking changes the size, but every try carries the same time.
        found.append(_key(attempt, "file", attempt.picture, attempt.time_s))
        if attempt.detections:  # This key leaves out the folder, which may have been renamed.
            found.append(_key(attempt, "find", attempt.picture.rpartition("/")[2], attempt.time_s, attempt.detections))
    return found


def content_key(attempt: Attempt) -> bytes:
    return _key(attempt, "content", attempt.picture_id)


def light_key(attempt: Attempt) -> bytes:
    return _key(attempt, "light", attempt.picture_id)


def _key(attempt: Attempt, *parts: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode([attempt.workload, *parts])).digest()[:12]


def rank(attempt: Attempt) -> str:
    """Text that sorts higher for a better attempt. Of equally good ones in a run, the first is best."""
    examined = attempt.why_missed is None
    final = attempt.why_missed is None or attempt.why_missed.startswith(("failed", "blind"))
    merits = (attempt.settles, examined, bool(attempt.detections), bool(attempt.position), final)
    return "".join(str(int(each)) for each in merits) + f" {attempt.run} {2**64 - attempt.id:020d}"


def is_best(attempt: Attempt, files: FileAttempts) -> bool:
    """False if a better attempt at the same picture takes its place."""
    others = (files.best(key) for key in keys(attempt))
    return not any(other and rank(other) > rank(attempt) and _replaces(other, attempt) for other in others)


def _replaces(better: Attempt, worse: Attempt) -> bool:
    """Whether two attempts that share a key were at one picture, so that the worse need not be shown."""
    same_content = bool(worse.picture_id) and better.picture_id == worse.picture_id
    if worse.light:  # Its detections outlast it, unless `provisional.standings` finds them replaced.
        return same_content
    if worse.why_missed and not worse.detections:
        # A file that was cut short and then completed has two contents, and is one picture.
        return not _apart(better, worse) or (same_content and not better.why_missed)
    if better.picture_id and worse.picture_id:  # Here too, `provisional.standings` keeps what only the worse one found.
        return same_content
    if worse.detections and better.model_hash != worse.model_hash and better.detections != worse.detections:
        return False  # Another model may have seen other things.
    # Release 0.1.0 recorded no `picture_id`. Within one run it examined a picture twice only if it had been renamed.
    twice = better.run != worse.run or bool(worse.detections and better.detections == worse.detections)
    return twice and not _apart(better, worse)


def _apart(a: Attempt, b: Attempt) -> bool:
    """A camera whose clock has stopped gives one name and time to pictures of different places."""
    here, there = a.position, b.position
    return bool(here and there and apart_m(here.lon_deg, here.lat_deg, there.lon_deg, there.lat_deg) > SAME_PLACE_M)
