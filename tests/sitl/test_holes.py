"""Coverage, from telemetry and pictures to the report, against what the pictures truly showed.

The flight runs on a made-up clock. Through a real daemon, as in the benchmark, a busy machine would move the pictures.
"""

import pytest

from benchmarks.holes import WAYPOINTS, WithHoles, judge
from benchmarks.made_up_flights import numbered, sample, task
from tests.autopilot.bench import ScriptedConversation
from tests.report.flights import write_log
from uav_runtime.config.camera import CameraConfig
from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import Tags
from uav_runtime.workloads.base import Stop
from uav_runtime.workloads.inspection import inspect
from uav_sitl.flights.flying import CAMERA_DELAY_S
from uav_sitl.flights.lanes import KinematicFlight
from uav_sitl.flights.scoring import TruePicture, write_truth
from uav_sitl.flights.truth import PoseError
from uav_sitl.flights.vehicle import Replay
from uav_sitl.scenery.camera import Camera

GAP_S, FIRST_S = 2.0, 4.0


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holes")
    vehicle = Replay(KinematicFlight(WAYPOINTS, wait_s=FIRST_S).recording())
    pictures = WithHoles(0, PoseError(), Camera((640, 480), stabilised=True))
    talk, placer = ScriptedConversation(), Placer()
    placer.follow(CameraConfig(**pictures.table), talk.conversation)
    records, truth, due_s = [], [], FIRST_S
    for now_s, frame in vehicle._passed_on():
        talk.step(frame, now_s)
        if now_s < due_s + CAMERA_DELAY_S:
            continue
        taken_s, pose = vehicle.truth.latest(due_s)
        _, position, view = placer.place(Clues(Tags(), taken_s, stated_at=taken_s))
        payload, shown = pictures.take(0, round(due_s), pose)
        records.append(sample(taken_s, position))
        if payload:
            inspection, _ = inspect(payload, None, [], Stop())
            records.append(task(0, taken_s, position, view=view, check=inspection.check))
        if shown:
            truth.append(TruePicture("drone-1", taken_s, shown.pose, shown.footprint, [], []))
        due_s += GAP_S
    write_log(folder / "drone-1/state/log", numbered(records))
    write_truth(truth, folder)
    return folder


@pytest.mark.parametrize("with_area", [True, False])
def test_the_unexamined_ground_takes_in_every_hole_and_only_a_margin_more(flight, with_area):
    verdict = judge(flight, with_area)
    assert verdict.reported == ["lens covered", "no pictures", "lanes too far apart"]
    assert verdict.holes_m2 > 5000
    assert verdict.missed_m2 < (1 if with_area else 20)  # Without one, the open end of a gap has no sure edge.
    assert verdict.depth_m < verdict.widest_margin_m + 0.1 < 13
    assert verdict.slivers_m2 < verdict.holes_m2 / 20
