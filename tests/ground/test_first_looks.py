"""Which stills are chosen to cover the ground."""

import numpy as np
import pytest

from tests.routing.sweeping import still_at
from uav_runtime.common.result import Position
from uav_runtime.ground.first_looks import REMEMBERED, FirstLooks
from uav_runtime.ground.footprint import Footprint, Footprints, area_m2
from uav_runtime.ground.view import PoseErrors, View, angles_deg, rotation


def chosen(footprints, gap_s=2.0, looks=None):
    looks, picked = looks or FirstLooks(patience_s=7.5), []
    for number, footprint in enumerate(footprints):
        looks.add(number, footprint, number * gap_s)
        picked += looks.choose(number * gap_s)
    return picked + looks.choose(len(footprints) * gap_s, at_once=True)


def test_a_lane_is_covered_by_the_stills_that_reach_furthest():
    picked = chosen([still_at(11.0 * number) for number in range(100)], gap_s=1.0)
    assert set(np.diff([look.still for look in picked[:-1]])) == {5}
    assert sum(look.area_m2 for look in picked) == pytest.approx(80 * 1150, rel=0.15)
    for look in picked[1:-1]:  # Its new ground begins 20 m behind its middle, and came into view 50 m before.
        assert 4 <= look.still - look.photographed_at <= 5


def test_stills_that_do_not_overlap_are_all_chosen_even_faster_than_they_are_remembered():
    count = 2 * REMEMBERED
    assert len(chosen([still_at(60.0 * number) for number in range(count)], gap_s=0.001)) == count


def test_a_hover_is_looked_at_once_a_minute_and_never_late():
    picked = chosen([still_at(0.0)] * 100)
    assert len(picked) in (3, 4)
    assert all(0 <= 2 * look.still - look.photographed_at <= 8 for look in picked)


def test_ground_seen_twice_as_closely_is_new():
    assert len(chosen([still_at(0.0)] * 6 + [still_at(0.0, scale=0.6)] * 6)) == 1
    assert len(chosen([still_at(0.0)] * 6 + [still_at(0.0, scale=0.5)] * 6)) == 2


def test_a_blind_still_leaves_its_ground_to_the_others():
    looks = FirstLooks(patience_s=7.5)
    (first,) = chosen([still_at(0.0)] * 6, looks=looks)
    looks.useless(first.still)
    (second,) = looks.choose(20.0)
    assert second.still != first.still and second.photographed_at == 0


def test_a_footprint_with_no_area_is_refused():
    for corners in ([(0.0, 0.0)] * 4, still_at(0.0).corners[::-1], [(float("nan"), 0.0)] * 4):
        assert not FirstLooks(7.5).add(1, Footprint(corners, 0.02, 3.0), 0.0)


def test_footprints_share_one_frame():
    footprints, view = Footprints(), View(60.0, 0.0, -90.0, 0.0, 67.4)
    first = footprints.of(Position(47.0, 8.0, 500.0, 60.0), view, (4000, 3000))
    second = footprints.of(Position(47.001, 8.0, 500.0, 60.0), view, (4000, 3000))
    assert area_m2(first.corners) == pytest.approx(4800, rel=0.01)
    assert first.middle == pytest.approx((0, 0), abs=0.1) and second.middle == pytest.approx((0, 111.2), abs=0.1)
    assert footprints.of(Position(47.0, 8.0, 500.0, 60.0), View(), (4000, 3000)) is None


def test_a_fixed_cameras_wobble_is_measured_and_a_gimbals_turns_are_none():
    def wobble_m(views):
        footprints = Footprints()
        return [footprints.of(Position(47.0, 8.0, 500.0, 60.0), view, (4000, 3000)) for view in views][-1].wobble_m

    leans = np.random.default_rng(0).normal(0, 2, (30, 2))
    fixed = [View(60.0, *angles_deg(rotation(0, pitch, roll) @ rotation(0, -90, 0)), 67.4) for pitch, roll in leans]
    assert wobble_m(fixed) == pytest.approx(60 * np.radians(2), rel=0.35)
    assert wobble_m([View(60.0, 90.0 * turn, -90.0, 0.0, 67.4) for turn in range(8)]) == pytest.approx(0)
    assert wobble_m([View(60.0, 0.0, -90.0, 0.0, 67.4, PoseErrors(tilt_deg=10))]) > 9


def test_a_wobbling_still_is_chosen_if_it_sticks_out_into_new_ground_but_not_into_the_lane_before():
    def is_chosen(out_m, wobble_m, lane_before=False):
        lanes = [still_at(20.0 * number, 55.0) for number in range(40 * lane_before)]
        lanes += [still_at(20.0 * number, out_m * (number == 7), error_m=5.0) for number in range(12)]
        picked = chosen([each._replace(wobble_m=wobble_m) for each in lanes])
        return len(lanes) - 5 in [look.still for look in picked]

    assert is_chosen(6.0, wobble_m=4.0)
    assert not (is_chosen(0.0, 4.0) or is_chosen(6.0, wobble_m=0.0) or is_chosen(6.0, 4.0, lane_before=True))


def test_noise_in_the_pose_adds_few_looks_and_leaves_no_hole():
    noise = np.random.default_rng(1).normal(0, 4, (300, 2))
    picked = chosen([still_at(24 * number + north, east, error_m=5.7) for number, (north, east) in enumerate(noise)])
    assert len(picked) < 160 and np.diff(sorted(look.still for look in picked)).max() == 2
