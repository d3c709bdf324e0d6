"""Tells before a flight what the camera will see of the ground, or what must be set before that can be known."""

import contextlib
import math
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.camera import CameraConfig
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.capture.files import read_file
from uav_runtime.drone.capture.last_picture import LastPicture, described
from uav_runtime.drone.capture.placing import CHECKED_CLOCK_ERROR_S
from uav_runtime.drone.capture.tags import read_tags
from uav_runtime.drone.capture.viewing import above_home_error_m, position_error_m
from uav_runtime.drone.sources.folder.scanner import Scanner, is_raw
from uav_runtime.ground.projection import Cameras
from uav_runtime.ground.view import Array, PoseErrors, View

HEIGHTS_M = (30, 60, 120)
SPEED_MPS = 10
FROM_HOME_M = 1000.0
USUAL_SIZE = (4000, 3000)  # until a picture has been seen
NONE_COUNTS = "no ground is seen well enough to count as examined"


def newest_picture(config: DroneConfig) -> LastPicture | None:
    """In the watched folder. Blocking."""
    if config.watch:
        folder = Path(config.watch.folder)
        with contextlib.suppress(OSError):  # The daemon reports a folder that cannot be read.
            times = {name: stamp[1] for name, stamp in Scanner(folder).look(()).items() if stamp and not is_raw(name)}
            if times and (found := read_file(folder / max(times, key=times.__getitem__))):
                return described(read_tags(found[0]))
    return None


def check_camera(config: DroneConfig, picture: LastPicture | None, gimbal_pitch_deg: float | None) -> list[Diagnosis]:
    """Nothing for a drone whose pictures have no position."""
    if not (config.mavlink or (picture and picture.geotagged)):
        return []
    tagged_pitch_deg = picture.pitch_deg if picture else None
    if not config.mavlink and tagged_pitch_deg is None:
        message = "the pictures have a geotag but no pose, so finds are marked at the drone and coverage is unknown"
        return [Diagnosis("camera.pose", "warn", message, "connect the autopilot, in [mavlink]")]
    reported_deg = gimbal_pitch_deg if tagged_pitch_deg is None else tagged_pitch_deg
    mount = config.camera if reported_deg is None else CameraConfig(pitch_deg=reported_deg)
    hfov_deg = (config.camera and config.camera.hfov_deg) or (picture and picture.hfov_deg)
    if not (mount and hfov_deg):
        return [*([] if mount else [_no_mounting(picture)]), *([] if hfov_deg else [_no_lens(picture)])]
    view = View(
        None, mount.yaw_deg, mount.pitch_deg, mount.roll_deg, hfov_deg, (picture and picture.errors) or PoseErrors()
    )
    # A still is timed by the camera's clock or its file, unless it has a pose of its own or the autopilot triggers it.
    roughly_timed = bool(config.watch) and tagged_pitch_deg is None
    found = {height_m: _footprint(view, height_m, picture, roughly_timed) for height_m in HEIGHTS_M}
    if not any(found.values()):
        fix = "tilt the camera down, or use larger pictures or a wider lens"
        return [Diagnosis("camera.footprint", "warn", f"at {HEIGHTS_M[0]} to {HEIGHTS_M[-1]} m, {NONE_COUNTS}", fix)]
    return [Diagnosis("camera.footprint", "ok", f"at {at_m} m, {said or NONE_COUNTS}") for at_m, said in found.items()]


def _no_mounting(picture: LastPicture | None) -> Diagnosis:
    message = "the camera's mounting is unknown, so finds are marked at the drone and coverage is unknown"
    fix = "add a [camera] table with its pitch_deg (-90 is straight down)"
    return Diagnosis("camera.mounting", "warn", message, fix if picture else fix + ", unless its pictures give that")


def _no_lens(picture: LastPicture | None) -> Diagnosis:
    fix = "set camera.hfov_deg, the angle across the picture's width"
    if picture:
        return Diagnosis("camera.lens", "warn", "the pictures do not give their lens, so coverage is unknown", fix)
    message = "the lens is not yet known, since no picture has been seen"
    return Diagnosis("camera.lens", "warn", message, f"take a picture and check again, or {fix}")


def _footprint(view: View, height_m: float, picture: LastPicture | None, roughly_timed: bool) -> str | None:
    """Flying north, so that the lanes lie side by side from west to east."""
    errors = replace(view.errors, height_m=above_home_error_m(height_m, FROM_HOME_M))
    rough = replace(errors, position_m=position_error_m(SPEED_MPS * CHECKED_CLOCK_ERROR_S))
    views = [replace(view, above_ground_m=height_m, errors=each) for each in (errors, rough)]
    cameras = Cameras(views, [(picture.width, picture.height) if picture else USUAL_SIZE] * 2)
    lanes_m, rough_lanes_m = map(_lane_spacing_m, cameras.footprints())
    if not lanes_m:
        return None
    across_m, along_m = np.ptp(cameras.footprints(margin=False)[0], axis=0)
    message = f"a picture shows {across_m:.0f} m across and {along_m:.0f} m along"
    if not picture:
        message += " (if it is 4:3; its pixels are not yet known)"
    elif math.isfinite(pixel_m := cameras.pixel_m()[0]):
        message += f", at {pixel_m * 100:.1f} cm a pixel"
    message += f"; lanes up to {lanes_m} m apart leave no gap"
    if roughly_timed:
        message += f" ({rough_lanes_m} m at {SPEED_MPS} m/s, for stills that the autopilot does not trigger)"
    return message


def _lane_spacing_m(corners: Array) -> int:
    """Lanes are flown to and fro, so a camera that looks to one side looks at every other strip twice."""
    if np.isnan(corners).any():
        return 0
    left_m, right_m = np.sort(corners[:, 0]).reshape(2, 2).mean(axis=1)
    return int(max(2 * min(-left_m, right_m), (right_m - left_m) / 2))
