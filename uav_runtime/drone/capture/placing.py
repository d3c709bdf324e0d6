"""Gives a picture its time, place and view, from its tags, the drone's track and whichever clock can be believed."""

import datetime
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.capture.triggers import ShotMatcher
from uav_runtime.drone.capture.viewing import DroneState, view_of
from uav_runtime.drone.sensors.autopilot.link import Autopilot
from uav_runtime.drone.sensors.autopilot.readings import Pose, Shot
from uav_runtime.ground.camera_clock import EARLIEST_S, LATEST_S, Arrival, ClockOffset, clock_offset
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.scatter import root_mean_square
from uav_runtime.ground.view import View

SAME_PLACE_M = 25.0  # Two GPS receivers on one aircraft, a second apart, agree this well.
SEARCH_STEP_S = 0.1
TRACK_DELAY_S = 5.0  # The autopilot's positions may be this late, as during a reload.
CAMERA_QUIET_S = 12.0  # After this long with no picture, no more are waited for to check its clock.
MAX_CAMERAS = 16
KEPT_PICTURES = 500  # for each camera

# The standard deviation of a picture's time, by what tells it.
TRUSTED_CLOCK_ERROR_S = 0.3  # EXIF's whole seconds
CHECKED_CLOCK_ERROR_S = 0.7  # Those, and a clock that is only about right.
ESTIMATED_ERROR_S = 1.0  # A clock that was corrected by pictures' arrival, or the track's nearest point to a geotag.
WRITTEN_ERROR_S = 0.5  # A picture is encoded before it is written or handed in.
LEAST_ERROR_S = 0.04  # Less is within the autopilot's usual errors.

T = TypeVar("T")
TrackAt = Callable[[float], Position | None]  # where the drone was at a time on the monotonic clock


class Clues(NamedTuple):
    """All that is known of when a picture was taken. Times that end in `_at` are on our monotonic clock."""

    tags: Tags
    arrived_at: float | None  # None for a file that was there before the daemon
    stated_at: float | None = None  # A client's `captured_at`. It outranks the camera's clock.
    written_at: float | None = None  # the file's modification time, or the client's call
    camera_is_right: bool = False  # The config says so.
    stated_error_s: float = 0.0  # the standard deviation of `stated_at`
    is_file: bool = False


class Place(NamedTuple):
    time_s: float  # by the drone's wall clock; if that cannot be told, as the camera or the file gives it
    position: Position | None
    view: View | None


class _When(NamedTuple):
    at: float
    error_s: float
    shot: Shot | None = None


def on_monotonic_clock(unix_s: float) -> float:
    return time.monotonic() - (time.time() - unix_s)


def on_wall_clock(at: float) -> float:
    return time.time() - (time.monotonic() - at)


class Placer:
    """It lasts as long as the daemon, so a reload forgets nothing of the cameras' clocks."""

    def __init__(self) -> None:
        self.track_at: TrackAt | None = None  # None without an autopilot
        self.pose_at: Callable[[float], Pose] = lambda at: Pose()
        self.shots: Callable[[], Sequence[Shot]] = tuple
        self.camera: CameraConfig | None = None
        self.last_tags = Tags()  # of the latest picture whose size is known
        self.fault: Diagnosis | None = None
        self._arrivals: dict[str, deque[Arrival]] = {}  # by camera
        self._matchers: dict[str, ShotMatcher] = {}

    def follow(self, camera: CameraConfig | None, autopilot: Autopilot | None) -> None:
        """At the start, and after a reload."""
        self.camera, self.track_at = camera, autopilot.position_at if autopilot else None
        if autopilot:
            self.pose_at, self.shots = autopilot.pose_at, autopilot.shots

    def arrived(self, clues: Clues) -> None:
        """Tell it of every picture of a batch before placing any, since each is evidence for the others."""
        camera, camera_s = clues.tags.camera, clues.tags.camera_s
        if camera_s is not None and clues.arrived_at is not None and clues.stated_at is None:
            arrivals = _lately_used(self._arrivals, camera, lambda: deque[Arrival](maxlen=KEPT_PICTURES))
            arrivals.append(Arrival(camera_s, clues.arrived_at - camera_s))

    def can_place(self, clues: Clues) -> bool:
        """False while waiting may give a better answer: from the next pictures, or from the autopilot."""
        if self.track_at is None or clues.arrived_at is None:
            return True
        camera_s = clues.tags.camera_s
        if self.track_at(clues.arrived_at):
            return bool(clues.tags.position or camera_s is None or self._clock(clues, last_chance=False))
        if time.monotonic() - clues.arrived_at > TRACK_DELAY_S:
            return True
        reading = self._clock(clues, last_chance=False)
        return bool(camera_s is not None and reading and self.track_at(camera_s + reading.offset_s))

    def place(self, clues: Clues, for_now: bool = False) -> Place:
        """`for_now` says that it will be asked again, so that no shot is used up."""
        tags, geotag = clues.tags, clues.tags.position
        if tags.view.size:
            self.last_tags = tags
        if self.track_at and clues.arrived_at is not None:
            when = self._geotag_on_track(self.track_at, geotag, clues) if geotag else self._taken_at(clues)
            if when and not geotag and when.at > clues.arrived_at - EARLIEST_S:  # It is in the future.
                return Place(on_wall_clock(when.at), None, view_of(tags, self.camera, DroneState()))
            if when:
                when = when if for_now else self._by_trigger(when, clues)
                return self._on_track(self.track_at, tags, when, clues.arrived_at)
        view = view_of(tags, self.camera, DroneState())
        if clues.stated_at is None and tags.camera_s is not None:
            return Place(tags.camera_s, geotag, view)
        at = next(at for at in (clues.stated_at, clues.written_at, time.monotonic()) if at is not None)
        return Place(on_wall_clock(at), geotag, view)

    def _on_track(self, track_at: TrackAt, tags: Tags, when: _When, arrived_at: float) -> Place:
        """A geotag keeps its latitude and longitude, and the track completes it."""
        at, error_s, shot = when.at if tags.position else min(when.at, arrived_at), when.error_s, when.shot
        here, pose = track_at(at), self.pose_at(at)
        if shot and here:
            here = replace(shot.position, gps_time_s=here.gps_time_s)
            pose = pose._replace(attitude=shot.attitude)
        # Between readings, about half of a turn's change goes unseen.
        error_s = math.hypot(error_s, pose.unseen_s / 2)
        has_mounting = self.camera or pose.has_gimbal or tags.view.angles  # Without one, finer errors are of no use.
        times_at = (at - error_s, at + error_s) if has_mounting and error_s > LEAST_ERROR_S else ()
        others = [DroneState(track_at(each), self.pose_at(each)) for each in times_at]
        view = view_of(tags, self.camera, DroneState(here, pose), others)
        if here and (geotag := tags.position):
            height_m = geotag.height_m if here.height_m is None else here.height_m
            here = replace(here, lat_deg=geotag.lat_deg, lon_deg=geotag.lon_deg, height_m=height_m)
        return Place(on_wall_clock(when.at), here or tags.position, view)

    def _by_trigger(self, when: _When, clues: Clues) -> _When:
        """The time of the picture's shot, if the autopilot triggered it. A video frame is never a shot."""
        tags, shots = clues.tags, self.shots()
        stamp_s = clues.written_at if tags.camera_s is None and clues.is_file else tags.camera_s
        if not shots or stamp_s is None or clues.stated_at is not None or clues.arrived_at is None:
            return when
        matcher = _lately_used(self._matchers, tags.camera, ShotMatcher)
        came_at = min(clues.arrived_at, stamp_s if tags.camera_s is None else when.at + LATEST_S)
        awaited = matcher.awaited(shots, came_at)
        by_clock = tags.camera_s is not None
        shot = matcher.match(shots, came_at, stamp_s, by_clock, when.at if by_clock and clues.camera_is_right else None)
        if (
            shot
            and abs(shot.at - when.at) <= LATEST_S
            and _apart_m(tags.position or shot.position, shot.position) <= SAME_PLACE_M
        ):
            return _When(shot.at, shot.error_s, shot)
        # It is of one of these, and nothing tells which.
        doubt_s = root_mean_square([each.at - when.at for each in awaited if came_at - each.at <= LATEST_S])
        return when if by_clock else when._replace(error_s=max(when.error_s, doubt_s))

    def _taken_at(self, clues: Clues) -> _When | None:
        """For a picture with no usable geotag."""
        tags = clues.tags
        if clues.stated_at is not None:
            return _When(clues.stated_at, clues.stated_error_s)
        if tags.camera_s is None:
            return None if tags.geotagged or clues.written_at is None else _When(clues.written_at, WRITTEN_ERROR_S)
        reading = self._clock(clues, last_chance=True)
        self.fault = _clock_fault(tags.camera, reading)
        return _by_clock(tags.camera_s, reading, clues) if reading else None

    def _clock(self, clues: Clues, last_chance: bool) -> ClockOffset | None:
        camera_s, arrivals = clues.tags.camera_s, self._arrivals.get(clues.tags.camera)
        if camera_s is None or clues.arrived_at is None or arrivals is None:
            return None
        right_offsets_s = self._right_offsets_s(clues.arrived_at)
        if clues.camera_is_right:
            return ClockOffset(right_offsets_s[0], 0.0)
        return clock_offset(Arrival(camera_s, clues.arrived_at - camera_s), arrivals, right_offsets_s, last_chance)

    def _right_offsets_s(self, at: float) -> list[float]:
        """What to add to GPS time (if the track has it) and to our wall clock, to get the monotonic clock's time."""
        here = self.track_at(at) if self.track_at else None
        gps = [at - here.gps_time_s] if here and here.gps_time_s is not None else []
        return [*gps, on_monotonic_clock(0.0)]

    def _geotag_on_track(self, track_at: TrackAt, geotag: Position, clues: Clues) -> _When | None:
        """A time is believed only if the drone was at the geotag then."""
        assert clues.arrived_at is not None

        def apart_m(at: float) -> float:
            return _apart_m(geotag, track_at(at))

        camera_s, offsets_s = clues.tags.camera_s, self._right_offsets_s(clues.arrived_at)
        times = [] if clues.stated_at is None else [_When(clues.stated_at, clues.stated_error_s)]
        if geotag.gps_time_s is not None:
            times.append(_When(geotag.gps_time_s + offsets_s[0], CHECKED_CLOCK_ERROR_S))
        if camera_s is not None and (reading := self._clock(clues, last_chance=False)):
            times.append(_by_clock(camera_s, reading, clues))
        just_before = [clues.arrived_at - step * SEARCH_STEP_S for step in range(round(LATEST_S / SEARCH_STEP_S) + 1)]
        times.append(_When(min(just_before, key=apart_m), ESTIMATED_ERROR_S))
        if camera_s is not None:
            times += [_When(camera_s + offset_s, ESTIMATED_ERROR_S) for offset_s in offsets_s]
        return next((when for when in times if apart_m(when.at) <= SAME_PLACE_M), None)


def place_by_file(tags: Tags, modified_s: float, camera: CameraConfig | None) -> Place:
    """For a picture that no daemon saw come."""
    return Place(tags.camera_s or modified_s, tags.position, view_of(tags, camera, DroneState()))


def _apart_m(one: Position, other: Position | None) -> float:
    return ground_distance_m(one.lat_deg, one.lon_deg, other.lat_deg, other.lon_deg) if other else math.inf


def _lately_used(by_camera: dict[str, T], camera: str, make: Callable[[], T]) -> T:
    """The camera's entry. The cameras that were used longest ago are forgotten."""
    by_camera[camera] = by_camera.pop(camera) if camera in by_camera else make()
    if len(by_camera) > MAX_CAMERAS:
        del by_camera[next(iter(by_camera))]
    return by_camera[camera]


def _by_clock(camera_s: float, reading: ClockOffset, clues: Clues) -> _When:
    error_s = ESTIMATED_ERROR_S if reading.slow_s else CHECKED_CLOCK_ERROR_S
    return _When(camera_s + reading.offset_s, TRUSTED_CLOCK_ERROR_S if clues.camera_is_right else error_s)


def _clock_fault(camera: str, reading: ClockOffset | None) -> Diagnosis | None:
    whose = f"the clock of the camera {camera!r}" if camera else "the camera's clock"
    if reading is None:
        message = f"{whose} does not fit when its pictures arrive, so they have no position"
        fix = "set it, and pass each picture on as it is taken; or give `captured_at`, or set watch.trust_camera_clock"
        return Diagnosis("camera.clock", "fail", message, fix)
    if reading.slow_s:
        seconds = round(abs(reading.slow_s))
        error = f"{seconds} s" if seconds < 120 else datetime.timedelta(seconds=seconds)
        message = f"{whose} is {error} {'slow' if reading.slow_s > 0 else 'fast'}, and is corrected"
        fix = "set it; if it is right and its pictures take that long to arrive, set watch.trust_camera_clock"
        return Diagnosis("camera.clock", "warn", message, fix)
    return None
