"""The bench's camera, against figures worked out by hand."""

import math

import numpy as np
import pytest
import shapely

from tests.workloads.graphs import detect
from uav_sitl.flights.lanes import KinematicFlight, lanes
from uav_sitl.flights.scenes import found
from uav_sitl.scenery.camera import Camera, Pose
from uav_sitl.scenery.chart import Chart, Place, apart_m
from uav_sitl.scenery.ground import JACKETS, Ground, Target

CHART = Chart(HERE := Place(60.0, 179.9999))
SQUARE = {"size": (400, 400), "hfov_deg": 90}  # 200 pixels from the middle is 45° off the axis


def test_degrees_have_their_published_lengths():
    assert apart_m(HERE, Place(60.001, 179.9999)) == pytest.approx(111.412, abs=0.005)
    assert apart_m(HERE, Place(60.0, -179.9991)) == pytest.approx(55.800, abs=0.005)
    assert CHART.point(CHART.place(-70_000, 90_000)) == pytest.approx((-70_000, 90_000), abs=1e-3)


@pytest.mark.parametrize(
    ("mount", "attitude", "east_north_m", "pixel"),
    [
        ({}, (0, 0, 0), (10, 20), (250, 100)),  # The top of the picture is towards the nose.
        ({}, (90, 0, 0), (10, 20), (100, 150)),
        ({"yaw_deg": 90}, (0, 0, 0), (10, 20), (100, 150)),
        ({}, (0, 45, 0), (0, 40), (200, 200)),  # With the nose up, the belly faces ahead.
        ({}, (0, 0, 45), (-40, 0), (200, 200)),  # With the right side down, it faces left.
        ({"stabilised": True}, (0, 30, 30), (10, 20), (250, 100)),
        ({"pitch_deg": 0}, (90, 0, 0), (80, -20), (250, 300)),
        ({"pitch_deg": 0, "roll_deg": 90}, (0, 0, 0), (0, 80), (300, 200)),
    ],
)
def test_a_target_is_drawn_where_the_pose_puts_it(mount, attitude, east_north_m, pixel):
    target = Target(CHART.place(*east_north_m))
    picture = Camera(**SQUARE, **mount).picture(Ground(0, HERE, [target]), Pose(HERE, 40, *attitude))
    assert np.reshape(picture.boxes[target], (2, 2)).mean(axis=0) == pytest.approx(pixel, abs=1)
    redness = picture.rgb[..., 0].astype(int) - picture.rgb[..., 1]
    assert np.unravel_index(redness.argmax(), redness.shape)[::-1] == pytest.approx(pixel, abs=4)


def test_a_footprint_is_all_the_ground_in_the_picture():
    ground = Ground(0, Place(59.0, 179.0))  # far enough away for the chart's scale to be 3 % out

    def footprint(**mount):
        corners = Camera(**SQUARE, **mount).footprint(ground, Pose(HERE, 40))
        return shapely.Polygon([CHART.point(corner) for corner in corners])

    assert footprint().bounds == pytest.approx((-40, -40, 40, 40), abs=0.01)
    assert footprint(pitch_deg=-60).bounds[1::2] == pytest.approx(40 * np.tan(np.radians([-15, 75])), abs=0.01)
    assert footprint(pitch_deg=0).bounds[1] == pytest.approx(40, abs=0.01)
    assert footprint(pitch_deg=50).is_empty


def test_the_ground_stays_put_and_does_not_repeat():
    def grey(east_m, seed=0):
        picture = Camera(**SQUARE).picture(Ground(seed, HERE, []), Pose(CHART.place(east_m, 0), 40), east_m + seed)
        return picture.rgb.mean(axis=2)

    def likeness(one, other):
        return np.corrcoef(np.diff(one).ravel(), np.diff(other).ravel())[0, 1]

    assert likeness(grey(0)[:, 150:], grey(30)[:, :-150]) > 0.6  # The rest is the sensor's noise.
    assert all(abs(likeness(grey(0), other)) < 0.05 for other in (grey(256), grey(1024), grey(0, seed=1)))


def test_anomaly_finds_every_jacket_once_and_nothing_else():
    targets = [Target(CHART.place(5 * n, 0), jacket, 70 * n) for n, jacket in enumerate(JACKETS)]
    picture = Camera().picture(Ground(1, HERE, targets), Pose(HERE, 60, 30, -10, 5))
    output = detect(picture.jpeg())
    assert found(list(picture.boxes.values()), output) == len(output["detections"]) == len(JACKETS)


def test_the_kinematic_copter_keeps_to_its_lanes_and_banks_into_turns():
    flight = KinematicFlight(lanes(2, 200))
    out, turning, back = (flight.pose_at(time_s) for time_s in (10, 20, 35.5))
    assert apart_m(out.place, back.place) == pytest.approx(55, abs=0.2)
    assert (out.yaw_deg, abs(back.yaw_deg), turning.yaw_deg) == pytest.approx((0, 180, 45))
    assert out.pitch_deg == pytest.approx(-math.degrees(math.atan(0.9 / 9.81))) and turning.roll_deg > 15
