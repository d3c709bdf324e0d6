"""Three drones lose all coverage, and one is killed meanwhile. UAV_OUTAGE_S=120 makes the outage two minutes."""

import asyncio
import contextlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event

import pytest

from tests.daemon.fleets import command, wait_until_delivered
from uav_runtime.common.result import Result
from uav_runtime.ground.geodesy import METRES_PER_DEG, ground_distance_m, moved
from uav_sitl.autopilot import HOME, EmulatedAutopilot, scripted_flight
from uav_sitl.bench import Bench
from uav_sitl.flights.scenes import found, scene
from uav_sitl.processes import amend_config, free_port, wait_for

OUTAGE_S = float(os.environ.get("UAV_OUTAGE_S", "8"))
NORTH_MPS, HEIGHT_M, LANE_M = 15.0, 20.0, 300.0
FRAME_S = 0.25
GPS_ERROR_M = 5.0  # telemetry comes every 3.75 m
UNVOUCHED_M = HEIGHT_M  # a picture vouches for the ground this near it, and no further
# What befalls each drone during the outage, and the kind of gap that it should leave on the map.
GAP_KINDS = {"camera capped": "no_pictures", "daemon killed": "no_record", "pictures corrupt": "missed"}

pytestmark = pytest.mark.timeout(300 + OUTAGE_S)


@dataclass
class Shot:
    answered_north_m: float  # where the drone truly was when the answer came
    targets: list
    result: Result


class Flight:
    """A drone flying north along its lane, and its camera."""

    def __init__(self, bench, drone, lane):
        self.drone, self.east_m, self.shots = drone, lane * LANE_M, []
        self.capped = Event()  # the camera takes nothing
        self.corrupt = Event()  # its pictures cannot be decoded
        port = free_port()
        amend_config(drone.config, {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}})
        self.telemetry = asyncio.run_coroutine_threadsafe(EmulatedAutopilot(self._packets(), port).run(), bench.loop)

    def _packets(self):
        self._began_at = time.monotonic()
        yield from scripted_flight(lambda at_s: (NORTH_MPS * at_s, self.east_m, HEIGHT_M))

    def north_m(self):
        return NORTH_MPS * (time.monotonic() - self._began_at)

    def film(self, scenes, stop, after_answer):
        with self.drone.client() as client:
            wait_for(lambda: client.status()["position"], "a position", 60)
            while not stop.wait(FRAME_S):
                if not self.capped.is_set():
                    picture = scenes[len(self.shots) % len(scenes)]
                    result = client.run("anomaly", b"noise" if self.corrupt.is_set() else picture.jpeg, 10)
                    after_answer(self, result)
                    self.shots.append(Shot(self.north_m(), picture.targets, result))

    def examined(self):
        return [shot for shot in self.shots if shot.result.status == "ok"]

    def await_shots(self, count, status="ok"):
        before = len(self.shots)
        wait_for(lambda: sum(each.result.status == status for each in self.shots[before:]) >= count, "pictures", 90)


def north_of(point):
    return (point[1] - HOME.lat_deg) * METRES_PER_DEG


def fly(bench, flights):
    scenes, stop, kill = [scene(seed, (320, 240)) for seed in range(7)], Event(), Event()
    blind, doomed, garbled = flights

    def after_answer(flight, result):
        """The worst moment: the client has its find, and the card may not."""
        if flight is doomed and kill.is_set() and result.status == "ok":
            kill.clear()
            flight.drone.kill()

    def set_coverage(rate_mbps):
        for flight in flights:
            for link in flight.drone.relays:
                bench.set_link(flight.drone, link, rate_mbps)

    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as filming:
        filming.callback(stop.set)
        cameras = [pool.submit(flight.film, scenes, stop, after_answer) for flight in flights]
        for flight in flights:
            flight.await_shots(4)
        set_coverage(0)
        began_at = time.monotonic()
        time.sleep(OUTAGE_S / 8)
        kill.set()
        blind.capped.set()
        garbled.corrupt.set()
        doomed.drone.process.wait(60)
        time.sleep(max(4.0, OUTAGE_S / 8))
        doomed.drone.start()
        blind.capped.clear()
        garbled.corrupt.clear()
        for flight in flights:
            flight.await_shots(8)
        time.sleep(max(began_at + OUTAGE_S - time.monotonic(), 0))
        assert all(flight.drone.status()["delivery"]["pending_finds"] >= 8 for flight in flights)
        set_coverage(15)
        for flight in flights:
            flight.await_shots(4)
    for camera in cameras:
        camera.result()


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """By trouble, that drone's flight and its features on the operator's map."""
    folder = tmp_path_factory.mktemp("outage")
    with Bench(folder / "fleet", 3, edge={"workers": 1}) as bench:
        flights = [Flight(bench, drone, lane) for lane, drone in enumerate(bench.drones)]
        try:
            bench.start()
            fly(bench, flights)
            for flight in flights:
                wait_until_delivered(flight.drone)
        finally:
            for flight in flights:
                flight.telemetry.cancel()
    store, out = bench.edge.folder / "state" / "results.sqlite", folder / "map.geojson"
    assert command("report", store, "--out", folder / "report.html", "--geojson", out).returncode == 0
    features = json.loads(out.read_text())["features"]
    return {
        trouble: (flight, [each for each in features if each["properties"]["drone"] == flight.drone.name])
        for trouble, flight in zip(GAP_KINDS, flights, strict=True)
    }


@pytest.mark.parametrize("trouble", GAP_KINDS)
def test_every_examined_target_reaches_the_edge_once(flown, trouble):
    flight, features = flown[trouble]
    check_finds(flight, flight.examined(), [each for each in features if each["properties"]["kind"] == "detection"])


@pytest.mark.parametrize("trouble", GAP_KINDS)
def test_unexamined_ground_is_on_the_map_with_its_cause(flown, trouble):
    flight, features = flown[trouble]
    gaps = [each for each in features if each["properties"]["kind"] != "detection" and each["geometry"]]
    assert check_gaps([shot for shot in flight.examined() if shot.result.position], gaps) >= 10
    assert GAP_KINDS[trouble] in {each["properties"]["kind"] for each in gaps}


def check_finds(flight, examined, detections):
    pictures = {}
    for each in sorted(detections, key=lambda each: each["properties"]["task"]):
        pictures.setdefault((each["properties"]["run"], each["properties"]["task"]), []).append(each)
    runs = sorted({run for run, _ in pictures}, key=lambda run: _first_north_m(detections, run))
    in_order = [pictures[key] for key in sorted(pictures, key=lambda key: (runs.index(key[0]), key[1]))]
    assert len(in_order) == len(examined)
    for shot, shown in zip(examined, in_order, strict=True):
        boxes = [each["properties"] for each in shown]
        assert len(boxes) == len(shot.result.output["detections"])
        assert found(shot.targets, {"detections": boxes}) == len(shot.targets)
        for each in shown:
            assert bool(each["geometry"]) == bool(shot.result.position)  # a daemon that has just started has none
            if each["geometry"]:
                north_m = north_of((0, shot.result.position.lat_deg))
                in_lane = moved(HOME.lat_deg, HOME.lon_deg, north_m, flight.east_m)
                assert ground_distance_m(*in_lane, *reversed(each["geometry"]["coordinates"])) < GPS_ERROR_M
                assert north_m < shot.answered_north_m + GPS_ERROR_M, "it is placed where the drone had not yet been"


def _first_north_m(detections, run):
    placed = (each for each in detections if each["properties"]["run"] == run and each["geometry"])
    return north_of(next(placed)["geometry"]["coordinates"])


def check_gaps(examined, gaps):
    """Each metre of the lane that is far from every examined picture lies on a gap. Returns how many there are."""
    places = [north_of((0, shot.result.position.lat_deg)) for shot in examined]
    lines = [each["geometry"]["coordinates"] for each in gaps if each["geometry"]["type"] == "LineString"]
    spans = [(north_of(line[0]), north_of(line[-1])) for line in lines]
    bare = [at for at in range(int(places[0]), int(places[-1])) if min(abs(at - each) for each in places) > UNVOUCHED_M]
    assert [at for at in bare if not any(start <= at <= end for start, end in spans)] == []
    return len(bare)
