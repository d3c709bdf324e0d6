"""Turns between real daemons, behind one emulated access point."""

import re
import signal
import socket
import urllib.request

import pytest

from tests.daemon.fleets import WORKLOADS, payload
from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import pack
from uav_runtime.system import tls
from uav_sitl.bench import Bench
from uav_sitl.processes import amend_config, free_port, wait_for

SIZE = 2_000_000  # 0.8 s at 20 Mbit/s


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The third drone has an access point of its own."""
    page = f"127.0.0.1:{free_port()}"
    common, edge = {"workloads": {"checksum": WORKLOADS["checksum"]}}, {"page": page, "workers": 1}
    with Bench(tmp_path_factory.mktemp("turns"), 3, common=common, edge=edge) as bench:
        amend_config(bench.drones[2].config, {"links": {"wifi": {"shared_radio": "North"}}})
        bench.page = page
        for drone in bench.drones:
            bench.set_link(drone, "wifi", 20.0)
        bench.start()
        yield bench
        assert not any("Traceback" in service.log.read_text() for service in (bench.edge, *bench.drones))


@pytest.fixture
def clients(bench):
    for drone in bench.drones:
        drone.wait_for_links()
    with bench.drones[0].client() as one, bench.drones[1].client() as two, bench.drones[2].client() as three:
        yield one, two, three


def holds(bench):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{bench.page}/metrics") as page:
        return float(re.search(r'turns_total\{verdict="hold"\} (\S+)', page.read().decode())[1])


def send(client, size=SIZE):
    return client.submit("checksum", payload(size), 60.0, "wifi")


def begin_in_line(bench, clients):
    """The first drone has the turn, and the second is held."""
    for _ in range(8):  # the first few collisions show the edge that they share the air
        before = holds(bench)
        futures = send(clients[0]), send(clients[1], 2 * SIZE)
        wait_for(lambda: holds(bench) > before or futures[0].done(), "a drone to be held")  # noqa: B023
        if holds(bench) > before:
            return futures
        futures[1].result()
    pytest.fail("no drone was held")


def test_small_tasks_and_drones_on_other_radios_are_never_held(bench, clients):
    for future in begin_in_line(bench, clients):
        future.result()
    before = holds(bench)
    futures = [send(clients[0]), send(clients[1], 2_000), send(clients[2])]
    assert [future.result().status for future in futures] == ["ok"] * 3
    assert holds(bench) == before


def test_a_held_drone_goes_on_and_its_picture_arrives_whole(bench, clients):
    first, second = (future.result() for future in begin_in_line(bench, clients))
    assert (first.output["size"], second.output["size"]) == (SIZE, 2 * SIZE)


def test_a_frozen_holder_stalls_nobody(bench, clients):
    first, second = begin_in_line(bench, clients)
    bench.drones[0].signal(signal.SIGSTOP)
    try:
        assert second.result().status == "ok"
    finally:
        bench.drones[0].signal(signal.SIGCONT)
    assert first.result().status == "ok"


def test_a_flood_of_frames_is_answered_in_full_beside_other_drones_tasks(bench, clients):
    context, pong = tls.context(str(bench.drones[2].folder / "credentials"), server=False), pack(frames.Pong(0.0))
    plain = socket.create_connection(("127.0.0.1", bench.edge_port), timeout=30)
    with context.wrap_socket(plain, server_hostname=tls.EDGE_ROLE) as flooder:
        flooder.sendall(pack(frames.Hello(frames.PROTOCOL, 1, "lte", {})) + pack(frames.Ping()) * 5000)
        assert send(clients[0], 2_000).result().status == "ok"
        heard = b""
        while heard.count(pong[:10]) < 5000:
            heard += (more := flooder.recv(65_536))
            assert more


def test_a_restarted_edge_stalls_nobody(bench, clients):
    futures = begin_in_line(bench, clients)
    bench.edge.kill()
    bench.edge.start()
    assert [future.result().status for future in futures] == ["ok", "ok"]
