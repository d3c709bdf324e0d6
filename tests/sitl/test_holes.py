"""A real daemon's coverage, against what its pictures truly showed."""

import pytest

from benchmarks.holes import fly_with_holes, judge
from uav_sitl.flights.truth import PoseError
from uav_sitl.scenery.camera import Camera


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holes") / "fleet"
    fly_with_holes({0: folder}, PoseError(), Camera((640, 480), stabilised=True), speedup=16)
    return folder


@pytest.mark.parametrize("with_area", [True, False])
def test_the_unexamined_ground_takes_in_every_hole_and_only_a_margin_more(flight, with_area):
    verdict = judge(flight, with_area)
    assert verdict.reported == ["lens covered", "no pictures", "lanes too far apart"]
    assert verdict.holes_m2 > 5000
    assert verdict.missed_m2 < (1 if with_area else 200)  # Without one, the open end of a gap has no sure edge.
    assert verdict.depth_m < verdict.widest_margin_m + 8 < 25  # At this speed, 8 m is 50 ms.
    assert verdict.slivers_m2 < verdict.holes_m2 / 20
