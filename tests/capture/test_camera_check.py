"""What `doctor` says of the camera."""

import os

import msgspec
import pytest

from tests.capture.test_views import dji, still
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.camera_check import check_camera, newest_picture
from uav_runtime.drone.capture.last_picture import LastPicture

MAVLINK = {"mavlink": {"url": "udpin:127.0.0.1:14551"}}
STILL = LastPicture(4000, 3000, hfov_deg=67.4)


def said(tables, picture=None, gimbal_pitch_deg=None):
    config = msgspec.convert(tables, DroneConfig)
    return check_camera(config, picture or newest_picture(config), gimbal_pitch_deg)


@pytest.mark.parametrize(
    ("tables", "picture", "codes"),
    [
        ({}, STILL, []),
        (MAVLINK, None, ["camera.mounting", "camera.lens"]),
        (MAVLINK, STILL, ["camera.mounting"]),
        (MAVLINK | {"camera": {}}, LastPicture(640, 480), ["camera.lens"]),
        ({"camera": {}}, LastPicture(640, 480, geotagged=True), ["camera.pose"]),
        (MAVLINK | {"camera": {"pitch_deg": 30}}, STILL, ["camera.footprint"]),
    ],
)
def test_it_warns_of_what_is_missing_only_where_pictures_have_a_position(tables, picture, codes):
    assert [(each.code, each.level, bool(each.fix)) for each in said(tables, picture)] == [
        (code, "warn", True) for code in codes
    ]


def test_it_tells_the_footprint_the_pixel_and_the_lanes():
    expected = (
        "at 60 m, a picture shows 80 m across and 60 m along, at 2.0 cm a pixel; lanes up to 55 m apart leave no gap"
    )
    assert said(MAVLINK | {"camera": {}}, STILL)[1].message == expected
    assert said(MAVLINK, STILL, gimbal_pitch_deg=-90)[1].message == expected
    assert "60 m across and 80 m along" in said(MAVLINK | {"camera": {"yaw_deg": 90}}, STILL)[1].message
    assert "pixels are not yet known" in said(MAVLINK | {"camera": {"hfov_deg": 67.4}})[1].message


def test_the_newest_watched_picture_gives_the_lens_and_may_give_the_mounting(tmp_path):
    watch = {"watch": {"folder": str(tmp_path)}}
    (tmp_path / "old.jpg").write_bytes(dji(10, -90))
    assert "60 m across and 45 m along, at 15.0 cm" in said(watch)[0].message
    os.utime(tmp_path / "old.jpg", (0, 0))
    (tmp_path / "new.jpg").write_bytes(still())
    assert [each.code for each in said(watch)] == ["camera.pose"]
    assert "at 10 m/s, for stills" in said(watch | MAVLINK | {"camera": {}})[0].message
