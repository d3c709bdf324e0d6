"""Pictures get the same place by every door, from a real daemon with an emulated autopilot."""

import asyncio
import contextlib
import json
import signal
import time

import pytest

from tests.capture.photos import SYDNEY, clock_tags, geotag, photo
from tests.daemon.fleets import command, fleet, stored, wait_until_delivered
from uav_runtime.ground.geodesy import ground_distance_m
from uav_sitl.autopilot import EmulatedAutopilot, scripted_flight
from uav_sitl.processes import free_port, wait_for


@contextlib.contextmanager
def flying(folder):
    """North at 10 m/s and 70 m. The autopilot's GPS time is days away from this machine's clock."""
    port = free_port()
    (folder / "photos").mkdir()
    tables = {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}, "watch": {"folder": folder / "photos"}}
    with fleet(folder / "fleet", drone=tables, radios=False) as bench:
        autopilot = EmulatedAutopilot(scripted_flight(lambda time_s: (10 * time_s, 0.0, 70.0)), port)
        running = asyncio.run_coroutine_threadsafe(autopilot.run(), bench.loop)
        wait_for(lambda: (bench.drones[0].status()["position"] or {}).get("gps_time_s"), "GPS time")
        yield bench
        running.cancel()


def here(drone):
    return wait_for(lambda: drone.status()["position"], "a position")


def placed(bench, count):
    wait_for(lambda: bench.drones[0].status()["watch"]["done"] == count, "the pictures", 60)
    wait_until_delivered(bench.drones[0])
    return {record.picture: record.result.position for record in stored(bench) if record.result.status == "ok"}


def apart_m(position, truth):
    return ground_distance_m(position.lat_deg, position.lon_deg, truth["lat_deg"], truth["lon_deg"])


def test_submit_and_the_client_place_a_geotagged_still_as_the_folder_does(tmp_path):
    with flying(tmp_path) as bench, bench.drones[0].client() as client:
        drone = bench.drones[0]
        (tmp_path / "far.png").write_bytes(photo(SYDNEY, form="PNG"))
        line = json.loads(command("submit", "--config", drone.config, tmp_path / "far.png").stdout)
        truth = here(drone)
        (tmp_path / "photos" / "near.jpg").write_bytes(near := photo(geotag(truth["lat_deg"], truth["lon_deg"])))
        by_client = client.run("anomaly", near).position
        positions = placed(bench, 1)
    assert (line["position"]["lon_deg"], line["position"]["height_m"]) == (pytest.approx(151.2), None)
    assert positions[str(tmp_path / "far.png")].lon_deg == pytest.approx(151.2)
    for position in (by_client, positions["near.jpg"]):
        assert (apart_m(position, truth), position.height_m) == pytest.approx((0, 70), abs=0.5)


def test_an_old_picture_is_not_put_where_the_drone_is_now(tmp_path):
    with flying(tmp_path) as bench, bench.drones[0].client() as client:
        assert client.run("anomaly", photo(camera=clock_tags(time.time() - 86_000))).position is None
        assert "camera.clock" in [fault["code"] for fault in client.status()["faults"]]
        assert client.run("anomaly", photo()).position


def test_a_slow_camera_clock_and_reloads_cost_no_picture_its_place(tmp_path):
    with flying(tmp_path) as bench:
        drone, truths = bench.drones[0], {}
        for index in range(24):
            truths[f"{index}.jpg"] = truth = here(drone)
            (tmp_path / "photos" / f"{index}.jpg").write_bytes(
                photo(camera=clock_tags(truth["gps_time_s"] - 34), shade=index)
            )
            if index % 5 == 2:
                drone.signal(signal.SIGHUP)
            time.sleep(0.5)
        positions = placed(bench, 24)
        assert "reloading" in drone.log.read_text()
    assert max(apart_m(positions[name], truth) for name, truth in truths.items()) < 15
