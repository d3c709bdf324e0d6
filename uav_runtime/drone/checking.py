"""The drone's share of checking pictures: which are worth it, which are frozen repeats, and when to tell the pilot."""

from collections import defaultdict, deque
from typing import NamedTuple

from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.picture_check import Blindness, Inspection, PictureCheck
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.containers import JPEG, metadata
from uav_runtime.ground.repeats import Repeats

RUN = 3  # blind pictures in a row make a fault; a gust or a glint spoils fewer
OVERTAKING = 6  # A workload's latest pictures are among the last so many that were answered.
REMEMBERED = 32  # answers, of all workloads: the fault of one that is no longer used passes
LANDED_M = 2.0  # above home. So near the ground a sound camera is out of focus.
FIXES: dict[Blindness, str] = {
    "black": "take off the lens cap, or check the exposure and the light",
    "blown out": "shorten the exposure, or make it automatic",
    "blank": "check the camera's cable and its stream",
    "blurred": "clean the lens, set the focus to infinity, and shorten the exposure or fly more slowly",
    "tiny": "send the camera's full pictures, and not its thumbnails",
    "frozen": "restart the camera, or the program that reads it",
}


def shows_pose(payload: memoryview) -> bool:
    """Whether a JPEG's XMP names a pitch, as every maker's tags for the camera's pose do. It takes microseconds."""
    return payload[:2] == JPEG and b"Pitch" in bytes(metadata(payload).xmp or b"")


class _Verdict(NamedTuple):
    time_s: float
    workload: str
    blind: Blindness | None


class Checker:
    """It outlasts a reload. Each workload's pictures are a series of their own: two may share a camera, or not."""

    def __init__(self) -> None:
        self._repeats: dict[str, Repeats] = defaultdict(Repeats)
        self._verdicts: deque[_Verdict] = deque(maxlen=REMEMBERED)

    def check(self, workload: str, inspection: Inspection, origin: Origin, news: bool = True) -> PictureCheck:
        """The worker's check, with what only the drone can know. Only `news` tells how the camera is now."""
        check, position = inspection.check, origin.position
        if self._repeats[workload].is_frozen(inspection.signature, origin.time_s, position, origin.picture_id):
            check = replace(check, blind="frozen")
        landed = position is not None and position.height_m is not None and abs(position.height_m) < LANDED_M
        excused = landed and check.blind == "blurred"
        if news:
            self._verdicts.append(_Verdict(origin.time_s, workload, None if excused else check.blind))
        return check

    @property
    def fault(self) -> Diagnosis | None:
        """Its message is short enough for a ground station's status text."""
        for workload in self._repeats:
            answered = [each for each in self._verdicts if each.workload == workload][-OVERTAKING:]
            latest = [each.blind for each in sorted(answered, key=lambda each: each.time_s)[-RUN:]]
            if len(latest) == RUN and all(latest) and (kind := latest[-1]):
                return Diagnosis("camera.blind", "fail", f"Camera blind: pictures are {kind}", FIXES[kind])
        return None
