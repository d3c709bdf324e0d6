"""Real stills, from their bytes to the ground. The geometry that they are held against shares nothing with ours."""

import math
import re

import pytest

from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import read_tags
from uav_runtime.ground.projection import Cameras

SIZE = (4000, 2250)
FOCAL_PX = 4.73 / 6.17 * 4000  # the Mavic Pro's lens and sensor, in mm
# Things on the ground that both Minsk stills show, with their pixels in each. They are model-labelled.
LANDMARKS = {
    "west planter": ((1115, 228), (1536, 1728)),
    "middle planter": ((2077, 349), (1668, 1228)),
    "east planter": ((3014, 462), (1764, 863)),
    "corner of the lawn": ((832, 761), (1909, 1904)),
    "corner of the kerb": ((3360, 1104), (2102, 764)),
    "bus shelter": ((1005, 1937), (2720, 1758)),
}


def place_of(path):
    return Placer().place(Clues(read_tags(path.read_bytes()), None))


def ours(path, pixel):
    (offset_m,), (radius_m,) = Cameras([place_of(path).view], [SIZE]).sightings([pixel])
    return tuple(offset_m), radius_m


def by_hand(path, pixel):
    """East and north of the drone, by the triangles of a camera that does not roll."""
    height_m, yaw, pitch = (
        float(re.search(name + rb'="([-+.\d]+)"', path.read_bytes())[1])
        for name in (b"RelativeAltitude", b"GimbalYawDegree", b"GimbalPitchDegree")
    )
    right_px, below_px, yaw = pixel[0] - 2000, pixel[1] - 1125, math.radians(yaw)
    dip = math.radians(-pitch) + math.atan(below_px / FOCAL_PX)
    ahead_m, right_m = height_m / math.tan(dip), height_m / math.sin(dip) * right_px / math.hypot(FOCAL_PX, below_px)
    return ahead_m * math.sin(yaw) + right_m * math.cos(yaw), ahead_m * math.cos(yaw) - right_m * math.sin(yaw)


@pytest.fixture
def minsk(shared_data):
    return [shared_data / "images/minsk-stills" / name for name in ("DJI_0010.JPG", "DJI_0020.JPG")]


@pytest.mark.parametrize("pixel", [(2000, 1125), (0, 0), (4000, 0), (0, 2250), (4000, 2250), (2600, 400)])
def test_minsk_agrees_with_a_projection_by_hand(minsk, pixel):
    """EXIF rounds the lens to 26 mm, which is 2 % from the maker's figures."""
    for path in minsk:
        expected = by_hand(path, pixel)
        from_middle_m = math.dist(expected, by_hand(path, (2000, 1125)))
        assert math.dist(ours(path, pixel)[0], expected) < 0.01 + 0.04 * from_middle_m


@pytest.mark.parametrize("name", LANDMARKS)
def test_a_landmark_is_in_one_place_from_above_and_from_the_side(minsk, name):
    (above, above_m), (side, side_m) = map(ours, minsk, LANDMARKS[name])
    one, other = (place_of(path).position for path in minsk)
    east_m, north_m = (other.lon_deg - one.lon_deg) * 65_700, (other.lat_deg - one.lat_deg) * 111_300  # at 53.9 N
    apart_m = math.dist(above, (east_m + side[0], north_m + side[1]))
    print(f"{apart_m:.1f} m apart, with radii of {above_m:.1f} and {side_m:.1f} m")
    assert apart_m < math.hypot(above_m, side_m) < math.hypot(east_m, north_m) / 2


def test_caliterra_has_its_lens_and_no_pose(shared_data):
    views = [place_of(path).view for path in (shared_data / "images/caliterra").iterdir()]
    assert {(each.above_ground_m, each.yaw_deg, each.pitch_deg) for each in views} == {(None, None, None)}
    assert [each.hfov_deg for each in views] == pytest.approx([69.1] * 5, abs=0.1)  # 4.5 mm before 6.2 mm


def test_seneca_keeps_its_lens_though_it_was_resized(shared_data):
    views = [place_of(path).view for path in (shared_data / "images/seneca").iterdir()]
    assert [each.hfov_deg for each in views] == pytest.approx([71.6] * 5, abs=0.1)  # 4.3 mm before 6.2 mm
    assert all(each.lacks is None and each.pitch_deg < -70 for each in views)
