"""The map in real daemons, one of which has an emulated autopilot."""

import asyncio

from tests.daemon.fleets import command, fleet, stored
from uav_runtime.flightlog.records import Sample
from uav_sitl.autopilot import EmulatedAutopilot, scripted_flight
from uav_sitl.processes import amend_config, free_port, wait_for


def lte_map(drone):
    return drone.status()["learning"]["map"]["radios"]["lte"]


def test_the_map_reaches_the_fleet_and_the_ground_and_lasts_until_it_is_reset(tmp_path):
    with fleet(tmp_path, 2, drone={"learning": {"interval_s": 0.2}}, radios=False, start=False) as bench:
        (flying, parked), port = bench.drones, free_port()
        amend_config(flying.config, {"mavlink": {"url": f"udpin:127.0.0.1:{port}"}})
        bench.start()
        autopilot = EmulatedAutopilot(scripted_flight(lambda time_s: (25 * time_s, 0.0, 70.0)), port)
        running = asyncio.run_coroutine_threadsafe(autopilot.run(), bench.loop)
        with flying.client() as client:  # An idle LTE link is seldom heard, and so is not read.
            wait_for(lambda: client.run("checksum", b"x", route="lte") and lte_map(parked)["from_fleet"], "news", 60)
        wait_for(lambda: any(sample.link_map for sample in stored(bench, Sample)), "a reading to reach the edge")
        running.cancel()
        assert "from the fleet" in command("status", "--config", parked.config).stdout

        flying.stop()
        parked.stop()
        assert command("model", "reset", "--config", flying.config).returncode == 0
        parked.start()
        assert lte_map(parked)["from_earlier"] > 0
        assert command("model", "reset", "--config", parked.config).returncode == 0
        assert lte_map(parked)["places"] == 0
        flying.start()
        assert lte_map(flying)["places"] == 0
