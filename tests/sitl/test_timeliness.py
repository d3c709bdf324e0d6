from types import SimpleNamespace

import pytest

from uav_sitl.flights.flying import Answer, FlyingDrone, TakenPicture
from uav_sitl.flights.pictures import Shown
from uav_sitl.flights.timeliness import emptying_s, finding_s, late_pct
from uav_sitl.scenery.camera import Pose
from uav_sitl.scenery.chart import Chart, Place
from uav_sitl.scenery.ground import JACKETS, Target

CHART = Chart(Place(50.0, 8.0))
TARGET, BOX = Target(CHART.origin, JACKETS[0], 0.0), (10.0, 10.0, 30.0, 30.0)


def shot(time_s, *answers):
    """60 m long, at 10 m/s."""
    corners = [CHART.place(east_m, 10 * time_s + ahead_m) for east_m in (0, 80) for ahead_m in (0, 60)]
    return TakenPicture(time_s, None, time_s, Shown(Pose(CHART.origin, 60), corners, {TARGET: BOX}, {}), list(answers))


def answer(after_s, route="wifi", status="ok", light=False, found=False):
    output = {"detections": [{"label": "person", "score": 0.9, "box": list(BOX)}] * found}
    return Answer(SimpleNamespace(status=status, route=route, output=output), after_s, light)


def test_ground_is_due_from_its_first_picture_and_any_picture_of_it_may_be_in_time():
    assert late_pct([shot(0), shot(2, answer(27)), shot(4, answer(5, status="failed"))], 30) == pytest.approx(40)
    assert late_pct([shot(0), shot(2, answer(29)), shot(4, answer(5, light=True))], 30) == pytest.approx(40)
    assert late_pct([shot(0), shot(2, answer(29))], 30) == pytest.approx(75)
    assert late_pct([TakenPicture(0, None, 0, None)], 30) is None


def test_a_find_on_board_is_heard_of_only_when_a_radio_works():
    shots = [shot(0, answer(1)), shot(2, answer(6, "local", found=True))]
    assert finding_s([FlyingDrone(None, None, shots=shots, in_reach_s=[7, 20])]) == [20]
    assert finding_s([FlyingDrone(None, None, shots=shots, in_reach_s=[7])]) == []


def test_a_backlog_that_still_waits_adds_its_daemons_estimate():
    drone = FlyingDrone(None, None, shots=[shot(0, answer(3, light=True)), shot(2, answer(1))], stopped_s=12)
    drone.status = {"backlog": {"needs_s": 5}}
    assert emptying_s(drone) == 15
    drone.shots[0].answers.append(answer(9))
    assert emptying_s(drone) == 7
