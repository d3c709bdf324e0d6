"""Reloading, and drones that join, meet and are revoked."""

import re
import signal
import urllib.request

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.daemon.fleets import WORKLOADS, command, fleet, payload
from tests.daemon.sample_workloads import checksum
from uav_runtime.common.errors import UserError
from uav_runtime.drone.peers.neighbours import MAX_NEIGHBOURS, dial_order, to_dial
from uav_runtime.install.fleet.setup import add_drone, create_fleet
from uav_runtime.system import tls
from uav_sitl.bench import Drone
from uav_sitl.processes import amend_config, wait_for

QUICK = {"learning": {"interval_s": 0.3}}


def wait_for_peers(drones, counts):
    wait_for(lambda: [drone.status()["learning"]["peers"] for drone in drones] == counts, f"{counts} peers", 60)


def test_a_reload_loses_no_task_and_a_bad_config_is_refused(tmp_path):
    with fleet(tmp_path, radios=False) as bench, bench.drones[0].client() as client:
        drone, data = bench.drones[0], payload(50_000)
        for service in (drone, bench.edge):
            amend_config(service.config, {"workloads": {"extra": {**WORKLOADS["checksum"], "deadline_s": 30}}})
        futures = [client.submit("slow", data, 60, route) for route in ("local", "wifi") for _ in range(30)]
        drone.signal(signal.SIGHUP)
        bench.edge.signal(signal.SIGHUP)
        assert [future.result().output for future in futures] == [checksum(data)] * 60
        wait_for(lambda: client.status()["workloads"].get("extra", {}).get("edge") == "same", "both to reload")
        assert client.run("extra", data, route="lte").output == checksum(data)

        amend_config(drone.config, {"workloads": {"extra": {"call": "no_such_module:run"}}})
        drone.signal(signal.SIGHUP)
        [fault] = wait_for(
            lambda: [f for f in client.status()["faults"] if f["code"] == "config.reload"], "the refusal"
        )
        assert "no_such_module" in fault["message"]
        assert client.run("extra", data, route="local").output == checksum(data)

        page = re.findall(r"http://\S+/", bench.edge.log.read_text())[-1]
        metrics = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page + "metrics").read().decode()
        assert 'uav_edge_tasks_total{outcome="ok",workload="extra"} 1.0' in metrics
        assert "uav_edge_drones 1.0" in metrics


def test_an_added_drone_joins_and_a_revoked_one_is_shut_out_by_edge_and_peers(tmp_path):
    with fleet(tmp_path, 2, drone=QUICK, radios=False, start=False) as bench:
        for drone in bench.drones:
            amend_config(drone.config, {"learning": {"listen": None, "peers": None}})
        bench.start()
        assert command("add", tmp_path, "--name", "Zoë's <hawk>").returncode == 0
        added = Drone(tmp_path / "Zoë's <hawk>")
        added.start()
        try:
            first, lost = bench.drones
            wait_for_peers([first, lost, added], [2, 2, 2])
            assert "has no drone 'drone-22'" in command("revoke", "--config", bench.edge.config, "drone-22").stderr
            assert command("revoke", "--config", bench.edge.config, "drone-2").returncode == 0
            wait_for_peers([first, lost, added], [1, 0, 1])
            wait_for(lambda: "closed the connection" in str(lost.status()["faults"]), "the edge to refuse it")

            wait_for(
                lambda: b'"revoked":["drone-2"]' in (added.folder / "state" / "roster.json").read_bytes(), "a save"
            )
            bench.edge.stop()
            added.kill()
            added.start()
            wait_for_peers([first, lost, added], [1, 0, 1])  # from the roster that it kept
        finally:
            added.stop()


def test_a_drone_cannot_pose_as_the_edge(tmp_path):
    with fleet(tmp_path, 2, radios=False, start=False) as bench:
        amend_config(bench.edge.config, {"credentials": "../drone-2/credentials"})
        bench.edge.start()
        drone = bench.drones[0]
        drone.start()
        wait_for(lambda: "is not this fleet's edge" in str(drone.status()["faults"]), "the drone to notice")
        assert not drone.status()["links"]["wifi"]["up"]


def test_an_edge_that_one_link_reaches_by_ipv6_listens_on_both_versions(tmp_path):
    create_fleet(tmp_path, 1, "192.0.2.1:7447", "[2001:db8::1]:7447")
    assert 'listen = "[::]:7447"' in (tmp_path / "edge" / "config.toml").read_text()


def test_a_name_is_given_out_once(tmp_path):
    create_fleet(tmp_path, 2)
    assert tls.own_name(str(add_drone(tmp_path, None) / "credentials")) == "drone-3"
    for name in ("Drone-1", "edge", "../x", "a\nb", "#1"):
        with pytest.raises(UserError, match="name"):
            add_drone(tmp_path, name)


@given(st.integers(2, 60), st.data())
def test_the_drones_that_are_up_stay_connected_with_few_neighbours(size, data):
    members = [f"drone-{number}" for number in range(size)]
    down = data.draw(st.sets(st.sampled_from(members), max_size=size // 3))
    up = [member for member in members if member not in down]
    dialled = {member: set(to_dial(dial_order(members, member), down)) - down for member in up}
    assert all(len(others) <= MAX_NEIGHBOURS / 2 for others in dialled.values())
    reached = {up[0]}
    for _ in up:
        reached |= {one for one in up if dialled[one] & reached} | {other for one in reached for other in dialled[one]}
    assert reached == set(up)
