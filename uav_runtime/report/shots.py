"""The little of a task's record that the map needs."""

import math
import time

import msgspec

from uav_runtime.common.detections import Detection, detections_in
from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import TaskRecord

MAX_TEXT = 200
METRES_PER_DEG = 111_195.0
SAME_PLACE_M = 25.0
# This computer's clock may be far behind, but not by ten years once it is raised to the start of 2027. A receiver that
# miscounts GPS weeks is out by 19.6 years.
LATEST_S = max(time.time(), 1_798_761_600.0) + 10 * 365 * 86400
OMITTED = "(output too large for the log)"


class Shot(msgspec.Struct, gc=False):
    """One attempt at one picture."""

    run: str
    id: int
    at_s: float
    time_s: float
    picture: str | None
    picture_id: str | None
    deadline_s: float
    position: Position | None
    why: str | None  # it was missed; None if it was examined
    route: str
    latency_s: float
    energy_j: float
    energy_source: str
    workload: str
    model_hash: str | None
    detections: list[Detection]


def shot_of(run: str, task: TaskRecord) -> Shot:
    result = task.result
    ok = result.status == "ok"
    return Shot(
        run,
        task.id,
        finite(task.at_s),
        task.time_s,
        task.picture,
        task.picture_id,
        finite(task.deadline_s),
        usable(result.position),
        None if ok else f"{result.status}: {result.error or 'no reason recorded'}"[:MAX_TEXT],
        result.route or "local",
        finite(result.latency_s),
        finite(result.energy_j),
        result.energy_source,
        result.workload,
        result.model_hash,
        [] if not ok else [Detection(OMITTED)] if task.output_omitted else detections_in(result.output),
    )


def finite(value: float) -> float:
    return value if -1e12 < value < 1e12 else 0.0


def usable(position: Position | None) -> Position | None:
    """Receivers without a fix say 0, 0."""
    if position is None:
        return None
    lat, lon = position.lat_deg, position.lon_deg
    return position if -90 <= lat <= 90 and -180 <= lon <= 180 and (lat or lon) else None


def believable(time_s: float | None) -> float | None:
    """A time in the far future would make its records the newest for ever."""
    return time_s if time_s is not None and -1e12 < time_s < LATEST_S else None


def gps_s(position: Position | None) -> float | None:
    return (believable(position.gps_time_s) or None) if position else None


def taken_s(shot: Shot) -> float | None:
    """When a picture file with a position was taken, which may be long before the run that examined it."""
    return (gps_s(shot.position) or finite(shot.time_s)) if shot.picture and shot.position else None


def apart_m(lat_a: float, lon_a: float, lat_b: float, lon_b: float) -> float:
    east = ((lon_b - lon_a + 180) % 360 - 180) * math.cos(math.radians(lat_a))
    return math.hypot(east, lat_b - lat_a) * METRES_PER_DEG
