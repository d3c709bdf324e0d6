"""Real TCP in network namespaces, over paths that drop large packets or take seconds."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemon.fleets import WORKLOADS, command, stored
from tests.daemon.sample_workloads import checksum
from uav_runtime.drone import doctor
from uav_runtime.drone.links.edge_connection import GreetedStream
from uav_runtime.report.sources import find_sources
from uav_runtime.system import tls
from uav_runtime.transport import dial
from uav_sitl import namespaces
from uav_sitl.flights.scenes import scene
from uav_sitl.processes import wait_for


@contextlib.contextmanager
def wired(folder, drones):
    if why := namespaces.unavailable():
        pytest.skip(f"needs network namespaces: {why}")
    common = {"workloads": {name: WORKLOADS[name] for name in ("checksum", "finder")}}
    quick = {"learning": {"interval_s": 0.3}}
    with namespaces.NamespaceBench(folder, drones, common=common, drone=quick, edge={"workers": 1}) as bench:
        yield bench


def drop_over(size, *drones):
    for drone in drones:
        for tunnel in drone.tunnels.values():
            tunnel.max_packet_bytes = size


def sheets(bench):
    """The crops of finds that the edge has stored."""
    sources = find_sources([bench.edge.folder / "state" / "results.sqlite"], []) if stored(bench) else []
    return [sheet for source in sources for sheet in source.sheets()]


def levels(findings):
    return {each["code"]: each["level"] for each in findings if each["code"].endswith((".edge", ".packets"))}


def run_doctor(drone):
    return json.loads(command("doctor", "--config", drone.config, "--json", prefix=drone.prefix).stdout)["checks"]


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    """No packet over 1,280 bytes passes in either direction, so none over 1,400 does."""
    with wired(tmp_path_factory.mktemp("narrow"), 2) as bench:
        drop_over(1280, *bench.drones)
        bench.start()
        yield bench


@pytest.mark.parametrize("link", ["wifi", "lte"])
def test_pictures_and_finds_cross_a_path_that_drops_large_packets(narrow, link):
    drone, picture, before = narrow.drones[0], scene(3).jpeg, len(sheets(narrow))
    other = drone.tunnels["lte" if link == "wifi" else "wifi"]
    other.max_packet_bytes = 0
    try:
        with drone.client() as client:
            wait_for(lambda: client.status()["links"][link]["up"], link)
            assert client.run("checksum", picture, 20, link).output == checksum(picture)
            assert client.run("anomaly", picture, 20, "local").output["detections"]
        wait_for(lambda: len(sheets(narrow)) > before, "the find and its crops")
    finally:
        other.max_packet_bytes = 1280


def test_peers_trade_critics_over_a_path_that_drops_large_packets(narrow):
    def traded():
        """A drone sends no second message until its first has been received."""
        return all(drone.status()["learning"]["peer_bytes"] > 8_000 for drone in narrow.drones)

    wait_for(traded, "critics to pass both ways")


def test_doctor_sends_full_size_packets_both_ways(narrow):
    said = {each["code"]: each["message"] for each in run_doctor(narrow.drones[1])}
    assert "pass both ways" in said["wifi.packets"] and "pass both ways" in said["lte.packets"]


def test_doctor_fails_a_path_too_narrow_for_our_packets_and_its_fix_works(narrow, monkeypatch):
    for module in (tls, dial):
        monkeypatch.setattr(module, "patience_s", lambda rtt_s: 2.0)
    drone = narrow.drones[1]

    def faults():
        with drone.network():
            findings = asyncio.run(doctor.examine(drone.config))
        return [each for each in findings if each.code in ("lte.edge", "lte.packets") and each.level != "ok"]

    async def greet_then_narrow(stream, hello):
        """Whether the handshake needs a full packet depends on the TLS library, so here it is let through."""
        welcomed = await GreetedStream.greet(stream, hello)
        if hello.link == "lte":
            drone.tunnels["lte"].max_packet_bytes = 600
        return welcomed

    monkeypatch.setattr(doctor._TrialStream, "greet", greet_then_narrow)
    for code in ("lte.packets", "lte.edge"):  # the second time, the handshake stalls too
        (fault,) = faults()
        assert (fault.code, fault.level) == (code, "fail") and "ip link set wwan0 mtu 576" in fault.fix
    narrow.namespaces[drone.name].ip("link set wwan0 mtu 576")
    assert not faults()


def test_a_round_trip_of_four_seconds_connects_delivers_and_passes_doctor(tmp_path):
    with wired(tmp_path, 1) as bench, ThreadPoolExecutor() as pool:
        (drone,) = bench.drones
        bench.set_link(drone, "wifi", 0)
        bench.set_link(drone, "lte", 15, 4000)
        bench.edge.start()
        examined = pool.submit(run_doctor, drone)
        drone.start()
        with drone.client() as client:
            client.run("finder", b"find 1", route="local")
        assert wait_for(lambda: stored(bench), "the find", 60)[0].result.output["detections"]
        found = levels(examined.result())
        assert (found["lte.edge"], found["lte.packets"], found["wifi.edge"]) == ("ok", "ok", "fail")
