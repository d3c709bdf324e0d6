"""A picture's view by its own tags and `[camera]`, with no autopilot."""

import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx

from tests.capture.photos import SYDNEY, exif_of
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import read_tags
from uav_runtime.ground.projection import Cameras

FOCAL, FILM, RESOLUTION, UNIT, WIDTH, HEIGHT, ZOOM = 0x920A, 0xA405, 0xA20E, 0xA210, 0xA002, 0xA003, 0xA404
SENSOR = {FOCAL: 4.0, RESOLUTION: 500.0, UNIT: 3, WIDTH: 400, HEIGHT: 300}  # 8 mm wide, so 90 degrees across
DJI, PIX4D = "http://www.dji.com/drone-dji/1.0/", "http://pix4d.com/camera/1.0"


def still(lens=SENSOR, size=(400, 300), namespace=DJI, orientation=1, gps=SYDNEY, form="JPEG", make=None, **xmp):
    exif, file = exif_of(gps, lens, make), io.BytesIO()
    exif[0x0112] = orientation
    values = " ".join(f'a:{name}="{value}"' for name, value in xmp.items())
    packet = f'<x xmlns:a="{namespace}" {values}/>'.encode()
    Image.new("L", size).save(file, form, exif=exif.tobytes(), xmp=packet)
    return file.getvalue()


def view_of(data, camera=None):
    placer = Placer()
    placer.camera = camera
    return placer.place(Clues(read_tags(data), None)).view


def ground(view, pixel=(200, 0), size=(400, 300)):
    """East and north of the drone. By default, of the middle of the picture's top."""
    return tuple(Cameras([view], [size]).sightings([pixel])[0][0])


def dji(yaw, pitch, roll=0, flight_yaw=None, **more):
    angles = {"GimbalYawDegree": yaw, "GimbalPitchDegree": pitch, "GimbalRollDegree": roll}
    return still(RelativeAltitude="+100", FlightYawDegree=yaw if flight_yaw is None else flight_yaw, **angles, **more)


LENSES = {
    "the sensor's width": (still(), 90),
    "a PNG": (still(form="PNG"), 90),
    "a WebP": (still(form="WEBP"), 90),
    "a TIFF": (still(form="TIFF"), 90),
    "resized": (still(size=(200, 150)), 90),
    "resized, with the size updated": (still(SENSOR | {WIDTH: 200, HEIGHT: 150, FILM: 17}, (200, 150)), 91),
    "shrunk so far that the sensor is impossible": (still(SENSOR | {WIDTH: 40, HEIGHT: 30}, (40, 30)), None),
    "cropped": (still(size=(300, 300)), None),
    "35 mm at 3:2": (still({FILM: 18}, (300, 200)), 90),
    "35 mm at 4:3": (still({FILM: 24}), 71.6),
    "35 mm at 16:9, cut from 4:3": (still({FILM: 24}, (320, 180)), 71.6),
    "35 mm at 1:1, cut from 4:3": (still({FILM: 24}, (300, 300)), 56.8),
    "35 mm, stored upright": (still({FILM: 24}, (300, 400)), 56.8),
    "DJI's digital zoom": (still(SENSOR | {ZOOM: 2.0}, RelativeAltitude=1), 53.1),
    "another maker's digital zoom": (still(SENSOR | {ZOOM: 2.0}), None),
    "a fisheye": (still(namespace=PIX4D, ModelType="fisheye"), None),
    "a lens with no contacts": (still(SENSOR | {FOCAL: 0.0, FILM: 0}), None),
}


@pytest.mark.parametrize("name", LENSES)
def test_the_lens(name):
    data, hfov_deg = LENSES[name]
    assert view_of(data).hfov_deg == approx(hfov_deg, abs=0.1)


def test_xmp_outranks_the_configs_angles_and_the_config_outranks_exifs_lens():
    view = view_of(dji(90, -45), CameraConfig(hfov_deg=50, yaw_deg=10))
    assert (view.hfov_deg, ground(view, (200, 150))) == (50, approx((100, 0)))


@pytest.mark.parametrize("data", [dji(90, -90), dji(-90, -90, 180, flight_yaw=90), dji(0, -90, flight_yaw=90)])
def test_djis_ways_to_say_down_with_the_top_to_the_east(data):
    view = view_of(data)
    assert (ground(view), view.errors.yaw_deg) == (approx((75, 0), abs=1e-6), 5)


def test_a_gimbal_that_disagrees_with_its_aircraft_is_doubted():
    assert view_of(dji(120, -90, flight_yaw=90)).errors.yaw_deg > 15


@pytest.mark.parametrize("data", [still(), dji(0, 0, flight_yaw=90), still(namespace=PIX4D, Yaw=0, Pitch=0, Roll=0)])
def test_a_camera_is_not_assumed_to_look_down(data):
    assert (view_of(data).lacks, view_of(data, CameraConfig()).pitch_deg) == ("mounting", approx(-90))


def test_pix4ds_pitch_is_from_straight_down():
    def middle(pitch, roll, **more):
        data = still(namespace=PIX4D, Yaw=90, Pitch=pitch, Roll=roll, AboveGroundAltitude="1000/10", **more)
        return ground(view_of(data), (200, 150))

    assert middle(0, 0) + middle(45, 0) == approx((0, 0, 100, 0), abs=1e-6)
    assert middle(0, 45) == approx((0, 100), abs=1e-6)  # With the right wing down, the belly faces left.
    assert middle(0, 45, make="senseFly") == approx((0, -100), abs=1e-6)


@pytest.mark.parametrize(
    ("orientation", "upright_pixel"), [(1, (300, 50)), (3, (100, 250)), (6, (250, 300)), (8, (50, 100))]
)
def test_turning_a_picture_upright_moves_nothing_on_the_ground(orientation, upright_pixel):
    view = view_of(dji(30, -60, orientation=orientation))
    size = (300, 400) if orientation > 4 else (400, 300)
    assert ground(view, upright_pixel, size) == approx(ground(view_of(dji(30, -60)), (300, 50)))


@pytest.mark.parametrize(
    "data", [dji(30, -90, orientation=2), dji(30, -90, size=(300, 400))], ids=["mirrored", "turned"]
)
def test_a_picture_whose_top_is_lost_has_no_heading(data):
    assert view_of(data).lacks == "heading"


def test_a_geotag_and_the_config_give_what_is_known():
    view = view_of(still(gps=SYDNEY | {17: 40.0}), CameraConfig())
    assert (view.lacks, view.yaw_deg, view.errors.tilt_deg, view.errors.yaw_deg) == ("height", approx(40), 10, 10)


@given(st.lists(st.floats() | st.text("0123456789./-e", max_size=6), min_size=4, max_size=4), st.integers(0, 9))
def test_any_angles_give_a_view_of_plain_numbers(values, orientation):
    view = view_of(dji(*values, orientation=orientation))
    assert all(math.isfinite(each or 0) for each in (view.yaw_deg, view.pitch_deg, view.roll_deg, view.errors.yaw_deg))
