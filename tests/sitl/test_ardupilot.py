"""Real ArduCopter SITL. Set UAV_ARDUCOPTER to the binary; each test takes about a minute."""

import os
import threading
from pathlib import Path

import pytest

from tests.sitl.commands import summary_of
from uav_sitl.commands import fly
from uav_sitl.commands.display import route_of
from uav_sitl.flights import flying
from uav_sitl.flights.camera import Feed, choose_workload, plan_camera
from uav_sitl.flights.coverage import RadioCoverage
from uav_sitl.flights.pictures import GroundPictures
from uav_sitl.flights.truth import PoseError

PROGRAM = os.environ.get("UAV_ARDUCOPTER")
AUTO, RTL = 3, 6
pytestmark = [pytest.mark.skipif(not PROGRAM, reason="set UAV_ARDUCOPTER to an arducopter"), pytest.mark.timeout(900)]


def fly_out_and_back(folder: Path, watch, stop, speedup, parameters=None):
    (vehicle,), _ = fly.launched(PROGRAM, "out-and-back", 1, speedup, parameters)
    aircraft = flying.FlyingDrone(vehicle, RadioCoverage((0, 0), {}))
    pictures = GroundPictures(0, PoseError())
    camera = plan_camera(*choose_workload(None, None, None), pictures, 1, Feed())
    fleets = [flying.FlyingFleet(folder / "fleet", [aircraft], pictures)]
    flying.fly(fleets, camera, lambda time_s: watch(vehicle, time_s), stop, kind=fly.bench_kind("auto")[0])
    return aircraft


def test_routes_move_with_distance(tmp_path):
    aircraft = fly_out_and_back(tmp_path, lambda *_: None, threading.Event(), 6)
    shots = [(shot.place.distance_m, route_of(shot)) for shot in aircraft.shots if shot.place]
    assert aircraft.vehicle.doing == "landed" and shots[-1][0] < 20
    assert max(shots)[0] == pytest.approx(1500, abs=30)
    near, far = [r for d, r in shots if d < 150], [r for d, r in shots if d > 1200]
    assert near.count("wifi") > len(near) / 3
    assert far.count("lte") + far.count("local") > 0.8 * len(far)
    assert aircraft.status["flight"]["distance_m"] < 20 and aircraft.status["tasks"]["pending"] == 0


def test_three_vehicles_learn_together(tmp_path):
    summary = summary_of(tmp_path, "fly", "--ardupilot", PROGRAM, "--vehicles", 3, "--speedup", 5)
    assert summary["answered"] == summary["submitted"]
    for drone in summary["drones"].values():
        assert drone["farthest_m"] > 950
        assert drone["learning"]["peers"] == 2
    learned = [drone["status"]["learning"] for drone in summary["drones"].values()]
    print(learned)
    assert all(each["updates"] > 0 for each in learned)
    assert all(each["disagreement"] < each["drift"] / 2 for each in learned)  # they have moved, and together


def test_the_daemon_does_not_mask_the_ground_station_failsafe(tmp_path):
    # At most 4 s between the daemon's heartbeats on the vehicle's clock: were they counted, this would never fire.
    (parameters := tmp_path / "failsafe.parm").write_text("FS_GCS_ENABLE 1\nFS_GCS_TIMEOUT 20\n")
    stop, seen = threading.Event(), {}

    def watch(vehicle, time_s):
        if not vehicle.under_way or stop.is_set():
            return
        mode = vehicle.station.latest["HEARTBEAT"].custom_mode
        if not vehicle.station_silent and vehicle.place and vehicle.place.distance_m > 300:
            seen.update(before=(mode, list(vehicle.station.said)), frames=vehicle.daemon_datagrams)
            vehicle.station_silent = True
        elif vehicle.station_silent and mode != AUTO and any("GCS Failsafe" in text for text in vehicle.station.said):
            seen.update(after=mode, distance_m=vehicle.place.distance_m)
            stop.set()

    vehicle = fly_out_and_back(tmp_path, watch, stop, 4, parameters).vehicle
    assert seen["before"][0] == AUTO and not any("Failsafe" in text for text in seen["before"][1])
    assert seen.get("after") == RTL and seen["distance_m"] < 700
    assert vehicle.daemon_datagrams >= seen["frames"] + 3, "the daemon was not talking meanwhile"
