"""The geometry, against figures worked out by hand and against a scatter of wrong poses."""

import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from uav_runtime.ground.projection import COARSEST_PIXEL_M, Cameras, metres_per_deg
from uav_runtime.ground.view import PoseErrors, View, angles_deg, rotation

SIZE = (4000, 3000)
DOWN = View(60.0, 0.0, -90.0, 0.0, 90.0)


def sight(view, pixel, size=SIZE):
    places, radii = Cameras([view], [size]).sightings([pixel])
    return places[0], radii[0]


def footprint(view, size=SIZE, margin=True):
    corners = Cameras([view], [size]).footprints(margin)[0]
    return None if np.isnan(corners).any() else shapely.Polygon(corners)


@pytest.mark.parametrize(
    ("view", "pixel", "east_north"),
    [
        (DOWN, (2000, 1500), (0, 0)),
        (DOWN, (2000, 0), (0, 45)),
        (DOWN, (4000, 1500), (60, 0)),
        (replace(DOWN, yaw_deg=90.0), (2000, 0), (45, 0)),
        (replace(DOWN, yaw_deg=90.0), (4000, 1500), (0, -60)),
        (replace(DOWN, pitch_deg=-45.0, yaw_deg=180.0), (2000, 1500), (0, -60)),
        (replace(DOWN, pitch_deg=0.0, roll_deg=90.0), (4000, 1500), (0, 60)),
    ],
)
def test_a_pixel_lands_where_it_should(view, pixel, east_north):
    assert sight(view, pixel)[0] == pytest.approx(east_north, abs=1e-6)


def test_a_vehicle_banked_right_turns_a_fixed_camera_left():
    view = View(60.0, *angles_deg(rotation(0, 0, 45) @ rotation(0, -90, 0)), 90.0)
    assert sight(view, (2000, 1500))[0] == pytest.approx((-60, 0), abs=1e-6)


@given(st.floats(-360, 360), st.floats(-180, 180) | st.sampled_from([-90, 90]), st.floats(-180, 180))
@settings(max_examples=100, derandomize=True)
def test_angles_give_back_their_rotation(yaw, pitch, roll):
    matrix = rotation(yaw, pitch, roll)
    assert rotation(*angles_deg(matrix)) == pytest.approx(matrix, abs=1e-5)


def wrong_poses(view, count):
    rng, errors = np.random.default_rng(1), view.errors
    turns = rotation(*(rng.normal(0, [errors.yaw_deg, errors.tilt_deg, errors.tilt_deg], (count, 3)).T))
    true = turns @ rotation(view.yaw_deg, view.pitch_deg, view.roll_deg)
    heights = rng.normal(view.above_ground_m, errors.height_m, count)
    views = [View(height, *angles_deg(turn), view.hfov_deg) for height, turn in zip(heights, true, strict=True)]
    return Cameras(views, [SIZE] * count), rng.normal(0, errors.position_m, (count, 2))


@pytest.mark.parametrize("pitch", [-90.0, -60.0, -45.0])
@pytest.mark.parametrize("pixel", [(2000, 1500), (100, 2900), (3900, 700)])
def test_the_radius_holds_the_object_nine_times_in_ten(pitch, pixel):
    view = View(60.0, 30.0, pitch, 0.0, 66.0)
    place, radius_m = sight(view, pixel)
    cameras, shifts = wrong_poses(view, 2000)
    truths = cameras.sightings([pixel] * 2000)[0] + shifts
    assert 0.87 < np.mean(np.linalg.norm(truths - place, axis=1) <= radius_m) < 0.93


def test_a_footprints_corner_is_nearly_always_in_the_true_picture():
    view = View(60.0, 30.0, -90.0, 0.0, 66.0)
    cameras, shifts = wrong_poses(view, 1000)
    truths = shapely.polygons(cameras.footprints(margin=False) + shifts[:, None])
    for corner in footprint(view).exterior.coords:
        assert shapely.contains_xy(truths, *corner).mean() > 0.93


def test_a_footprint_is_the_picture_less_its_margin():
    assert footprint(DOWN, margin=False).bounds == pytest.approx((-60, -45, 60, 45))
    exact = replace(DOWN, errors=PoseErrors(1.0, 0.0, 0.0, 0.0))
    assert footprint(exact).bounds == pytest.approx((-58.04, -43.04, 58.04, 43.04))


def test_ground_too_far_off_to_resolve_a_person_does_not_count():
    assert footprint(replace(DOWN, above_ground_m=600.0)) is None
    assert footprint(DOWN, size=(320, 240)) is None
    ahead = View(60.0, 0.0, -30.0, 0.0, 66.0)
    far_m = footprint(ahead, (800, 600), margin=False).bounds[3]
    along_axis_m = far_m * math.cos(math.radians(30)) + 60 * math.sin(math.radians(30))
    assert along_axis_m / (400 / math.tan(math.radians(33))) == pytest.approx(COARSEST_PIXEL_M)


def test_a_margin_wider_than_the_picture_leaves_nothing():
    assert footprint(replace(DOWN, above_ground_m=2.0)) is None


def test_a_ray_near_the_horizon_has_no_position():
    ahead = replace(DOWN, pitch_deg=0.0)
    assert all(np.isnan(sight(ahead, (2000, row))[1]) for row in (0, 1500, 1800))
    assert sight(ahead, (2000, 2500))[0] == pytest.approx((0, 120))


@pytest.mark.parametrize("unknown", ["above_ground_m", "yaw_deg", "pitch_deg", "hfov_deg"])
def test_an_unknown_view_gives_the_drones_place_and_a_radius_that_reaches_the_object(unknown):
    view = replace(DOWN, **{unknown: None})
    place, radius_m = sight(view, (3900, 1500))
    assert tuple(place) == (0, 0) and 57 < radius_m < 400
    assert footprint(view) is None and view.lacks


numbers = st.none() | st.floats() | st.floats(-180, 180)


@given(st.builds(View, numbers, numbers, numbers, st.floats(-180, 180), numbers), st.floats(), st.floats())
@settings(max_examples=200, derandomize=True)
def test_any_view_gives_a_sound_footprint_or_none(view, x, y):
    shape = footprint(view)
    assert shape is None or (shape.is_valid and footprint(view, margin=False).buffer(1e-6).covers(shape))
    place, radius_m = sight(view, (x, y))
    assert np.isnan(radius_m) or (radius_m > 0 and np.isfinite(place).all())


@given(st.floats(20, 150), st.floats(-120, 10), st.floats(-180, 180), st.floats(20, 130))
@settings(max_examples=300, derandomize=True)
def test_a_real_view_gives_a_footprint_inside_its_picture(height, pitch, roll, hfov):
    view = View(height, 10.0, pitch, roll, hfov)
    if shape := footprint(view):
        assert shape.is_valid and footprint(view, margin=False).buffer(1e-6).covers(shape)


def test_a_degree_is_the_ellipsoids():
    assert metres_per_deg([0, 45]).tolist() == [
        pytest.approx(each, abs=1) for each in ([111_320, 110_574], [78_847, 111_132])
    ]
