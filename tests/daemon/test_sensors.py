"""Emulated devices feed a real daemon through its drivers, and `doctor` judges them."""

import asyncio
import contextlib
import json
import time

import pytest

from tests.daemon.fleets import command, fleet, payload, stored, wait_until_delivered
from tests.daemon.test_watch import photo
from uav_sitl.autopilot import HOME, SCRIPT_EPOCH_S, EmulatedAutopilot, scripted_flight
from uav_sitl.modem import EmulatedModem
from uav_sitl.processes import amend_config, free_port, wait_for

NORTH_MPS = 20.0
M_PER_DEG = 111_000


@contextlib.contextmanager
def flying(bench, port):
    autopilot = EmulatedAutopilot(scripted_flight(lambda time_s: (NORTH_MPS * time_s, 0.0, 50.0)), port)

    async def start():
        return asyncio.create_task(autopilot.run())

    task = bench.run(start())
    try:
        yield autopilot
    finally:
        bench.call(task.cancel)


def checks(drone):
    done = command("doctor", "--config", drone.config, "--json")
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    assert all(check["fix"] for check in report["checks"] if check["level"] == "fail")
    return {check["code"]: check["level"] for check in report["checks"]}


def test_readings_reach_status_results_and_the_ground_station_then_go_stale_and_recover(tmp_path):
    port = free_port()
    (tmp_path / "photos").mkdir()
    with EmulatedModem() as modem, fleet(tmp_path / "fleet", radios=False, start=False) as bench:
        drone = bench.drones[0]
        south = {"lat_deg": HOME.lat_deg - 5000 / M_PER_DEG, "lon_deg": HOME.lon_deg}
        amend_config(bench.edge.config, {"base": south})
        amend_config(
            drone.config,
            {
                "links": {"lte": {"modem": modem.path, "budget_mb": 1.0}},
                "mavlink": {"url": f"udpin:127.0.0.1:{port}"},
                "watch": {"folder": tmp_path / "photos"},
            },
        )
        modem.set_signal(-95, -11, 7)
        bench.start()
        with flying(bench, port) as autopilot, drone.client() as client:
            wait_for(lambda: client.status()["flight"]["origin"] == "base", "the edge's place")
            wait_for(lambda: autopilot.time_s > 5, "some track")
            status = client.status()
            assert [status["links"]["lte"][key] for key in ("rsrp_dbm", "rsrq_db", "sinr_db")] == [-95, -11, 7]
            assert 5000 - 100 < status["flight"]["distance_m"] < 5000 + NORTH_MPS * autopilot.time_s + 100

            now_s, flown_s = time.time(), autopilot.time_s
            wait_for(lambda: autopilot.time_s > flown_s + 1, "the track to pass that moment")
            now, earlier, unknown = (
                client.run("checksum", b"x", captured_at=now_s - ago).position for ago in (0, 2, 900)
            )
            assert (now.lat_deg - earlier.lat_deg) * M_PER_DEG == pytest.approx(2 * NORTH_MPS, abs=8)
            assert (now.height_m, unknown) == (50, None)
            assert now.gps_time_s == pytest.approx(
                SCRIPT_EPOCH_S + (now.lat_deg - HOME.lat_deg) * M_PER_DEG / NORTH_MPS, abs=0.5
            )

            for name, taken_s in (("then.jpg", now_s - 2), ("long ago.jpg", now_s - 9000)):
                stamp = time.strftime("%Y:%m:%d %H:%M:%S", time.localtime(taken_s))
                (tmp_path / "photos" / name).write_bytes(photo(camera={0x9003: stamp}))
            wait_for(lambda: client.status()["watch"]["done"] == 2, "the stills")
            wait_until_delivered(drone)
            places = {record.picture: record.result.position for record in stored(bench)}
            assert places["long ago.jpg"] is None
            assert (places["then.jpg"].lat_deg - earlier.lat_deg) * M_PER_DEG == pytest.approx(0, abs=NORTH_MPS)

            not_ok = {code: level for code, level in checks(drone).items() if level != "ok"}
            assert not_ok == {"camera.mounting": "warn", "camera.lens": "warn"}
            client.run("checksum", payload(850_000), route="lte")
            wait_for(
                lambda: any("LTE data" in getattr(sent, "text", "") for sent in list(autopilot.received)), "a warning"
            )
            kinds = {sent.get_type() for sent in list(autopilot.received)}
            assert kinds <= {"HEARTBEAT", "COMMAND_LONG", "NAMED_VALUE_FLOAT", "STATUSTEXT"}

        modem.unplug()
        wait_for(lambda: not any(sensor["fresh"] for sensor in drone.status()["sensors"].values()), "staleness")
        status = drone.status()
        assert (status["links"]["lte"]["rsrq_db"], status["flight"]["distance_m"], status["position"]) == (None,) * 3
        assert checks(drone)["modem.port"] == "fail"
        modem.plug()
        wait_for(lambda: drone.status()["links"]["lte"]["rsrq_db"] == -11, "the modem to return")


def test_doctor_needs_no_daemon_and_names_what_is_missing(tmp_path):
    with EmulatedModem() as modem, fleet(tmp_path, radios=False, start=False) as bench:
        drone = bench.drones[0]
        amend_config(drone.config, {"links": {"lte": {"modem": modem.path}}})
        assert [checks(drone)[code] for code in ("daemon", "wifi.edge")] == ["warn", "fail"]
        bench.edge.start()
        found = checks(drone)
        assert {found[code] for code in ("wifi.edge", "lte.edge", "modem.port", "model", "workload.match", "disk")} == {
            "ok"
        }
        amend_config(drone.config, {"links": {"wifi": {"interface": "nosuch0"}}, "nonsense": 1})
        assert checks(drone) == {"config": "fail"}
        amend_config(drone.config, {"nonsense": None})
        assert "there is no interface nosuch0" in command("doctor", "--config", drone.config).stdout
