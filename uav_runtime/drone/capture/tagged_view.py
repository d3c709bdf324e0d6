"""What a picture's own tags say of its camera's angles and its lens."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from uav_runtime.drone.capture.fields import Fields, number, or_none, text
from uav_runtime.drone.sensors.autopilot.readings import Angles
from uav_runtime.ground.view import PoseErrors, angles_deg, rotation

Size = tuple[int, int]  # width and height

DJI_ERRORS = PoseErrors(position_m=3.0, tilt_deg=2.0, yaw_deg=5.0)  # Its gimbals level well, and drift in yaw.
SENSEFLY_ERRORS = PoseErrors(position_m=4.0, tilt_deg=5.0, yaw_deg=12.0)  # benchmarks/poses.py checks these
PIX4D_ERRORS = PoseErrors(position_m=3.0, tilt_deg=5.0, yaw_deg=8.0)  # Any camera may write these, so they are wide.
MOST_YAW_DOUBT_DEG = 15.0

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_UNITS_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # by FocalPlaneResolutionUnit
_SMALLEST_SENSOR_MM = 2.0  # A Pi camera's is 3.7 mm wide.
_SAME_SHAPE = 0.02  # A resize rounds the sides, and a raw file has a few more pixels than its JPEG.
_SAME_LENS = 0.15  # The 35 mm equivalent is rounded, and makers differ on what it is equivalent in.
_UPRIGHT_ROLLS_DEG = {1: 0.0, 3: 180.0, 6: -90.0, 8: 90.0}  # by EXIF orientation. The others are mirror images.


class TaggedView(NamedTuple):
    """All but `upright_roll_deg` are of the picture as it is stored. None is unknown."""

    angles: Angles | None = None
    errors: PoseErrors = PoseErrors()  # of those angles, and of the geotag beside them
    hfov_deg: float | None = None
    size: Size | None = None
    upright_roll_deg: float | None = 0.0  # from the sensor to the upright picture
    on_its_side: bool = False  # The upright picture's width is the stored one's height.

    @property
    def upright_size(self) -> Size | None:
        return (self.size[1], self.size[0]) if self.size and self.on_its_side else self.size


def tagged_view(exif: Fields, xmp: Fields, size: Size | None) -> TaggedView:
    both = xmp | exif
    orientation = or_none(lambda: int(exif["Orientation"])) or 1
    taken = or_none(lambda: (number(exif["ExifImageWidth"]), number(exif["ExifImageHeight"])))
    # A program that turns the pixels upright resets the orientation, so which way they were turned is lost.
    turned = bool(size and taken and (size[0] - size[1]) * (taken[0] - taken[1]) < 0)
    angles, errors = or_none(lambda: _angles(xmp, text(both.get("Make")))) or (None, PoseErrors())
    return TaggedView(
        angles,
        errors,
        or_none(lambda: _hfov_deg(both, size, taken)),
        size,
        None if turned else _UPRIGHT_ROLLS_DEG.get(orientation if 1 <= orientation <= 8 else 1),
        5 <= orientation <= 8,
    )


def _angles(xmp: Fields, make: str) -> tuple[Angles, PoseErrors] | None:
    def read(*names: str) -> list[float]:
        return [math.remainder(number(xmp[name]), 360) for name in names]

    if "GimbalPitchDegree" in xmp:
        yaw, pitch, roll = read("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree")
        return _dji(yaw, pitch, roll, or_none(lambda: number(xmp["FlightYawDegree"])))
    # The others give the angles of an aircraft whose camera looks straight down, with its top towards the nose.
    if "PitchAngle" in xmp:
        (yaw, pitch, roll), errors = read("Heading", "PitchAngle", "RollAngle"), SENSEFLY_ERRORS
    else:
        (yaw, pitch, roll), errors = read("Yaw", "Pitch", "Roll"), PIX4D_ERRORS
        if yaw == pitch == roll == 0:  # The camera has the tags, and nothing to fill them from.
            return None
        if make.lower() == "sensefly":  # Its own cameras count the roll the other way, as OpenDroneMap has found.
            roll = -roll
    return angles_deg(rotation(yaw, pitch, roll) @ rotation(0.0, -90.0, 0.0)), errors


def _dji(yaw: float, pitch: float, roll: float, flight_yaw: float | None) -> tuple[Angles, PoseErrors] | None:
    """Straight down, DJI often writes a roll of 180 with the opposite yaw. Taken together, they are the same turn."""
    if yaw == pitch == roll == 0:  # Some small models never fill them in.
        return None
    if flight_yaw is None:
        return (yaw, pitch, roll), DJI_ERRORS
    if yaw == roll == 0:  # Others fill in only the pitch. Their gimbals do not pan.
        yaw = flight_yaw
    # A gimbal's yaw can drift by tens of degrees from the aircraft's, which cannot be told from panning.
    apart_deg = abs(math.remainder(yaw + (180 if abs(roll) > 90 else 0) - flight_yaw, 360))
    yaw_error_deg = math.hypot(DJI_ERRORS.yaw_deg, min(apart_deg / 2, MOST_YAW_DOUBT_DEG))
    return (yaw, pitch, roll), replace(DJI_ERRORS, yaw_deg=yaw_error_deg)


def _hfov_deg(fields: Fields, size: Size | None, taken: tuple[float, float] | None) -> float | None:
    """`taken` is the size that EXIF gives, which a resize often leaves as it was."""
    if size is None or text(fields.get("ModelType")).lower() == "fisheye":
        return None
    taken = taken if taken and min(taken) > 0 else size
    shape = max(size) / min(size)
    if abs(shape / (max(taken) / min(taken)) - 1) > _SAME_SHAPE:  # It was cropped since, nobody knows where.
        return None
    by_sensor, by_film = or_none(lambda: _by_sensor(fields, max(taken))), or_none(lambda: _by_film(fields, shape))
    # The sensor's figures are finer, but wrong after a resize that updates the size alone.
    span = by_film if by_film and not (by_sensor and abs(by_sensor / by_film - 1) <= _SAME_LENS) else by_sensor
    zoom = max(or_none(lambda: number(fields["DigitalZoomRatio"])) or 1.0, 1.0)
    if span is None or (zoom > 1.01 and "dji" not in fields):  # Other makers may or may not have allowed for it.
        return None
    hfov_deg = math.degrees(2 * math.atan(span / zoom * size[0] / max(size) / 2))
    return hfov_deg if 1 <= hfov_deg <= 170 else None


def _by_sensor(fields: Fields, long_side_px: float) -> float | None:
    """The picture's long side, in focal lengths. Canon's RelatedImageWidth outlives any resize."""
    pixels = or_none(lambda: number(fields["RelatedImageWidth"])) or long_side_px
    unit_mm = _UNITS_MM[int(fields.get("FocalPlaneResolutionUnit", 2))]
    sensor_mm = pixels / number(fields["FocalPlaneXResolution"]) * unit_mm
    return sensor_mm / number(fields["FocalLength"]) if sensor_mm >= _SMALLEST_SENSOR_MM else None


def _by_film(fields: Fields, shape: float) -> float:
    """The same, by the 35 mm equivalent. That is of the whole sensor's diagonal, and 16:9 or 1:1 is cut from 4:3."""
    sensor_shape = shape if 1.2 <= shape <= 1.55 else 4 / 3
    long_side_mm = _FILM_DIAGONAL_MM * min(shape, sensor_shape) / math.hypot(sensor_shape, 1)
    return long_side_mm / number(fields["FocalLengthIn35mmFilm"])
