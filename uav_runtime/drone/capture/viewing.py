"""Works out how the camera saw the ground, from the best sources that a picture has, and how well that is known."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from uav_runtime.common.result import Position
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.tagged_view import TaggedView
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.drone.sensors.autopilot.readings import Pose
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.scatter import root_mean_square
from uav_runtime.ground.view import Array, PoseErrors, View, angles_deg, rotation

USUAL = PoseErrors()
UNKNOWN_LEAN_DEG = 10.0  # A multirotor leans about this much at a search's speed, or in a wind.
GEOTAG_ERROR_M = 5.0  # A camera's own receiver gives a fix a second, and its last one goes into the picture.
GEOTAG_HEADING_ERROR_DEG = 10.0  # a camera's compass among motors, or a course that was taken for a heading
# The ground is seldom level with home. Pilots fly higher over rougher ground, and it differs more further off.
RELIEF_PER_HEIGHT, RELIEF_PER_DISTANCE = 0.07, 0.002
# An error in time moves the camera along one line. A round error this much smaller holds it 9 times in 10 as well.
ALONG_ONE_LINE = 0.77


class DroneState(NamedTuple):
    """The drone's state, by its autopilot, when the picture may have been taken."""

    position: Position | None = None
    pose: Pose = Pose()


class _Aim(NamedTuple):
    turn: Array  # the sensor's, as `rotation` gives it
    has_heading: bool = True
    tilt_error_deg: float = USUAL.tilt_deg
    yaw_error_deg: float = USUAL.yaw_deg


def view_of(
    tags: Tags, camera: CameraConfig | None, best: DroneState, others: Sequence[DroneState] = ()
) -> View | None:
    """`others` are one standard deviation of the picture's time before and after the `best` moment."""
    tagged = tags.view
    hfov_deg = _upright_hfov_deg(camera.hfov_deg if camera and camera.hfov_deg else tagged.hfov_deg, tagged)
    aim = _aim(tags, camera, best)
    if not (aim or hfov_deg or best.position or tags.position):
        return None
    above_ground_m, height_error_m = _height_m(tags.position, best)
    moved_m, climbed_m = _moved_m(best, others)
    if tags.position:
        place_error_m = tagged.errors.position_m if tagged.angles else GEOTAG_ERROR_M
    else:
        place_error_m = position_error_m(moved_m)
    errors_m = round(place_error_m, 1), round(math.hypot(height_error_m, climbed_m), 1)
    if aim is None:
        return View(above_ground_m, hfov_deg=hfov_deg, errors=PoseErrors(*errors_m))
    tilted_deg, turned_deg = _turned_deg(aim, [_aim(tags, camera, each) for each in others])
    tilt_error_deg = round(math.hypot(aim.tilt_error_deg, ALONG_ONE_LINE * tilted_deg), 1)
    errors = PoseErrors(*errors_m, tilt_error_deg, round(math.hypot(aim.yaw_error_deg, turned_deg), 1))
    upright = aim.turn @ rotation(0.0, 0.0, tagged.upright_roll_deg) if tagged.upright_roll_deg else aim.turn
    yaw_deg, pitch_deg, roll_deg = angles_deg(upright)
    has_heading = aim.has_heading and tagged.upright_roll_deg is not None
    return View(above_ground_m, yaw_deg if has_heading else None, pitch_deg, roll_deg, hfov_deg, errors)


def position_error_m(moved_m: float) -> float:
    """Of a place on the track, if the drone moves this far in a standard deviation of the picture's time."""
    return math.hypot(USUAL.position_m, ALONG_ONE_LINE * moved_m)


def above_home_error_m(height_m: float, from_home_m: float = 0.0) -> float:
    """Of the height above home, taken for the height above the ground."""
    return math.hypot(USUAL.height_m, RELIEF_PER_HEIGHT * height_m, RELIEF_PER_DISTANCE * from_home_m)


def _aim(tags: Tags, camera: CameraConfig | None, moment: DroneState) -> _Aim | None:
    """By the picture's XMP, else a gimbal's report, else the config. None if the mounting is unknown."""
    if angles := tags.view.angles:
        return _Aim(rotation(*angles), True, tags.view.errors.tilt_deg, tags.view.errors.yaw_deg)
    position, pose = moment
    if pose.gimbal is not None:
        mount, is_level = pose.gimbal, True
    elif camera and not pose.has_gimbal:  # A gimbal that has fallen silent may point anywhere.
        mount, is_level = _mount(camera.yaw_deg, camera.pitch_deg, camera.roll_deg), camera.stabilised
    else:
        return None
    if pose.attitude:
        return _Aim((rotation(pose.attitude[0], 0.0, 0.0) if is_level else rotation(*pose.attitude)) @ mount)
    heading_deg, yaw_error_deg = position.heading_deg if position else None, USUAL.yaw_deg
    # A geotag's direction may be the picture's or the aircraft's, which are the same only if the camera is not turned.
    if heading_deg is None and tags.position and camera and camera.yaw_deg == camera.roll_deg == 0:
        heading_deg, yaw_error_deg = tags.position.heading_deg, GEOTAG_HEADING_ERROR_DEG
    tilt_error_deg = USUAL.tilt_deg if is_level else UNKNOWN_LEAN_DEG
    return _Aim(rotation(heading_deg or 0.0, 0.0, 0.0) @ mount, heading_deg is not None, tilt_error_deg, yaw_error_deg)


@functools.lru_cache(maxsize=1)
def _mount(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    return rotation(yaw_deg, pitch_deg, roll_deg)


def _upright_hfov_deg(hfov_deg: float | None, tagged: TaggedView) -> float | None:
    if hfov_deg is None or not tagged.on_its_side:
        return hfov_deg
    if tagged.size is None:
        return None
    return math.degrees(2 * math.atan(math.tan(math.radians(hfov_deg) / 2) * tagged.size[1] / tagged.size[0]))


def _height_m(geotag: Position | None, moment: DroneState) -> tuple[float | None, float]:
    """Above the ground, and its error."""
    position, pose = moment
    if pose.ground and position and position.alt_msl_m is not None:
        return position.alt_msl_m - pose.ground.alt_msl_m, pose.ground.error_m
    for place in (position, geotag):
        if place and place.height_m is not None:
            return place.height_m, above_home_error_m(place.height_m, pose.from_home_m)
    return None, USUAL.height_m


def _moved_m(best: DroneState, others: Sequence[DroneState]) -> tuple[float, float]:
    """How far the other moments are from the best, over the ground and in height."""
    here, places = best.position, [each.position for each in others if each.position]
    if here is None:
        return 0.0, 0.0
    apart_m = [ground_distance_m(here.lat_deg, here.lon_deg, each.lat_deg, each.lon_deg) for each in places]
    above_m = [(each.alt_msl_m or 0.0) - (here.alt_msl_m or 0.0) for each in places]
    return root_mean_square(apart_m), root_mean_square(above_m)


def _turned_deg(best: _Aim, others: Sequence[_Aim | None]) -> tuple[float, float]:
    """How far the other aims are from the best, in tilt and about the vertical."""
    changes = [each.turn @ best.turn.T for each in others if each and each.has_heading]
    tilts = [math.acos(max(-1.0, min(change[2, 2], 1.0))) for change in changes]
    turns = [math.atan2(change[1, 0] - change[0, 1], change[0, 0] + change[1, 1]) for change in changes]
    return math.degrees(root_mean_square(tilts)), math.degrees(root_mean_square(turns))
