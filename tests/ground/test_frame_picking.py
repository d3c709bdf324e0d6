"""The picked frames' footprints are held against all the ground that the camera passed over."""

import numpy as np
import pytest
import shapely

from uav_runtime.common.result import Position
from uav_runtime.ground.frame_picking import FramePicker, Vantage
from uav_runtime.ground.geodesy import moved
from uav_runtime.ground.projection import Cameras
from uav_runtime.ground.view import View

SIZE = (1920, 1080)


def flown(seconds, place=lambda at: (0, 0), view=lambda at: View(60, 0, -90, 0, 66), lon_deg=8.0):
    """The times that were picked, and every time. `place` gives metres east and north."""
    picker, picked, times = FramePicker(), [], [step / 10 for step in range(10 * seconds)]
    for at in times:
        position = place(at) and Position(*moved(47.0, lon_deg, *place(at)[::-1]), None, 60.0)
        if picker.wants(vantage := Vantage(at, position, view(at))):
            assert picker.picked(vantage, SIZE) or at - picked[-1] < 1.1
            picked.append(at)
    return picked, times


FLIGHTS = {
    "ahead": (lambda at: (0, 10 * at), lambda at: View(60, 0, -90, 0, 66), 17),
    "low and fast": (lambda at: (0, 15 * at), lambda at: View(30, 0, -90, 0, 66), 70),
    "sideways": (lambda at: (10 * at, 0), lambda at: View(60, 0, -90, 0, 66), 9),
    "crabbing": (lambda at: (0, 10 * at), lambda at: View(60, 25, -90, 0, 66), 19),
    "oblique": (lambda at: (0, 10 * at), lambda at: View(60, 0, -50, 0, 66), 11),
    "spinning": (lambda at: (0, 0), lambda at: View(60, 45 * at % 360, -90, 0, 66), 46),
    "panning": (lambda at: (0, 0), lambda at: View(60, 20 * at % 360, -45, 0, 40), 45),
}


@pytest.mark.parametrize("name", FLIGHTS)
def test_few_frames_cover_the_ground(name):
    place, view, most = FLIGHTS[name]
    picked, times = flown(30, place, view, lon_deg=179.999)

    def ground(some):
        corners = Cameras([view(at) for at in some], [SIZE] * len(some)).footprints()
        return shapely.union_all(shapely.polygons(corners + np.array([place(at) for at in some])[:, None]))

    covered, passed_over = ground(picked), ground([at for at in times if at <= picked[-1]])
    assert covered.geom_type == "Polygon" and covered.area > 0.88 * passed_over.area
    assert len(picked) <= most


def test_a_hover_is_looked_at_slowly_and_an_unknown_footprint_steadily():
    assert flown(12)[0] == flown(12, view=lambda at: View())[0] == [0, 5, 10]
    assert flown(3, place=lambda at: None)[0] == [0, 1, 2]
    assert flown(3, place=lambda at: (10 * at, 0), view=lambda at: View(60, 0, -90))[0] == [0, 1, 2]


def test_ground_between_two_frames_is_noticed():
    picker, view = FramePicker(), View(60, 0, -90, 0, 66)
    places = [Position(*moved(47.0, 8.0, north_m, 0), None, 60.0) for north_m in (0, 20, 80)]
    assert [picker.picked(Vantage(at, place, view), SIZE) for at, place in enumerate(places)] == [True, True, False]
