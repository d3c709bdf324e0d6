"""Works out how the camera saw the ground, from the best sources that a picture has, and how well that is known."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uav_runtime.common.result import Position
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.sensors.autopilot.readings import Pose
from uav_runtime.ground.geodesy import ground_distance_m
from uav_runtime.ground.view import Array, PoseErrors, View, angles_deg, rotation

USUAL = PoseErrors()
UNKNOWN_LEAN_DEG = 10.0  # A multirotor leans about this much at a search's speed, or in a wind.
# The ground is seldom level with home. Pilots fly higher over rougher ground, and it differs more further off.
RELIEF_PER_HEIGHT, RELIEF_PER_DISTANCE = 0.07, 0.002
# An error in time moves the camera along one line. A round error this much smaller holds it 9 times in 10 as well.
ALONG_ONE_LINE = 0.77


class Moment(NamedTuple):
    """The drone's state when the picture may have been taken."""

    position: Position | None
    pose: Pose = Pose()


class _Aim(NamedTuple):
    turn: Array  # as `rotation` gives it
    has_heading: bool
    errors: PoseErrors = USUAL


def view_of(camera: CameraConfig | None, best: Moment, others: Sequence[Moment] = ()) -> View | None:
    """`others` are one standard deviation of the picture's time before and after the `best` moment."""
    if camera is None and best.position is None:
        return None
    aim = _aim(camera, best)
    errors = aim.errors if aim else USUAL
    above_ground_m, height_error_m = _height_m(best)
    moved_m, climbed_m = _moved_m(best, others)
    tilted_deg, turned_deg = _turned_deg(aim, [_aim(camera, each) for each in others]) if aim else (0.0, 0.0)
    errors = PoseErrors(
        round(math.hypot(errors.position_m, ALONG_ONE_LINE * moved_m), 1),
        round(math.hypot(height_error_m, climbed_m), 1),
        round(math.hypot(errors.tilt_deg, ALONG_ONE_LINE * tilted_deg), 1),
        round(math.hypot(errors.yaw_deg, turned_deg), 1),
    )
    hfov_deg = camera.hfov_deg if camera else None
    if aim is None:
        return View(above_ground_m, hfov_deg=hfov_deg, errors=errors)
    yaw_deg, pitch_deg, roll_deg = angles_deg(aim.turn)
    return View(above_ground_m, yaw_deg if aim.has_heading else None, pitch_deg, roll_deg, hfov_deg, errors)


def above_home_error_m(height_m: float, from_home_m: float = 0.0) -> float:
    """Of the height above home, taken for the height above the ground."""
    return math.hypot(USUAL.height_m, RELIEF_PER_HEIGHT * height_m, RELIEF_PER_DISTANCE * from_home_m)


def _aim(camera: CameraConfig | None, moment: Moment) -> _Aim | None:
    if camera is None:
        return None
    position, attitude = moment.position, moment.pose.attitude
    heading_deg = attitude[0] if attitude else position.heading_deg if position else None
    mount = rotation(camera.yaw_deg, camera.pitch_deg, camera.roll_deg)
    if attitude and not camera.stabilised:
        return _Aim(rotation(*attitude) @ mount, True)
    errors = USUAL if camera.stabilised else PoseErrors(tilt_deg=UNKNOWN_LEAN_DEG)
    return _Aim(rotation(heading_deg or 0.0, 0.0, 0.0) @ mount, heading_deg is not None, errors)


def _height_m(moment: Moment) -> tuple[float | None, float]:
    """Above the ground, and its error."""
    position, pose = moment
    if position is None or position.height_m is None:
        return None, USUAL.height_m
    return position.height_m, above_home_error_m(position.height_m, pose.from_home_m)


def _moved_m(best: Moment, others: Sequence[Moment]) -> tuple[float, float]:
    """How far the other moments are from the best, over the ground and in height."""
    here, places = best.position, [each.position for each in others if each.position]
    if here is None:
        return 0.0, 0.0
    return (
        _typical([ground_distance_m(here.lat_deg, here.lon_deg, each.lat_deg, each.lon_deg) for each in places]),
        _typical([(each.height_m or 0.0) - (here.height_m or 0.0) for each in places]),
    )


def _turned_deg(best: _Aim, others: Sequence[_Aim | None]) -> tuple[float, float]:
    """How far the other aims are from the best, in tilt and about the vertical."""
    changes = [each.turn @ best.turn.T for each in others if each and each.has_heading]
    tilts = [math.acos(np.clip(change[2, 2], -1, 1)) for change in changes]
    turns = [math.atan2(change[1, 0] - change[0, 1], change[0, 0] + change[1, 1]) for change in changes]
    return math.degrees(_typical(tilts)), math.degrees(_typical(turns))


def _typical(differences: Sequence[float]) -> float:
    return math.hypot(*differences) / math.sqrt(len(differences) or 1)
