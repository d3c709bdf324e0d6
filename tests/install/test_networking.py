"""Real interfaces, routes and NAT, in namespaces of each test. The forwarder is docs/flying/networking.md's."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.daemon.fleets import WORKLOADS, command, payload
from tests.install.conftest import CHECKOUT, run
from uav_runtime.common.errors import UserError
from uav_runtime.install.fleet.setup import create_fleet
from uav_sitl.bench import Drone
from uav_sitl.namespaces import Namespace
from uav_sitl.processes import Service, amend_config, spawn, stop, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root, for namespaces")
EDGE = "10.9.9.9"
RADIOS = {"wifi": ("wlan0", 1), "lte": ("wwan0", 2)}
SIZE = 1_000_000


def namespace(cleanup, label):
    try:
        return cleanup.enter_context(Namespace(label))
    except (UserError, OSError) as error:
        pytest.skip(f"cannot make a network namespace: {error}")


def wire(near, interface, far, subnet):
    """`near` is SUBNET.2, and `far` is SUBNET.1."""
    near.ip(f"link add {interface} type veth peer name to-{interface} netns {far.name}")
    near.ip(f"address add {subnet}.2/24 dev {interface}", f"link set {interface} up")
    far.ip(f"address add {subnet}.1/24 dev to-{interface}", f"link set to-{interface} up")


def fly(cleanup, folder, air, van, wifi_edge, lte_edge):
    create_fleet(folder, 1, wifi_edge, lte_edge)
    edge, drone = Service("edge", folder / "edge", van.prefix), Drone(folder / "drone-1")
    drone.prefix = air.prefix
    amend_config(edge.config, {"workers": 1})
    for service in (edge, drone):
        amend_config(service.config, {"workloads": {"checksum": WORKLOADS["checksum"]}})
        cleanup.callback(service.stop)
        service.launch()
    for service in (edge, drone):
        service.wait_until_ready()
    return drone


def is_up(drone, link):
    return drone.status()["links"][link]["up"]


def assert_leaves_by(drone, air, link):
    wait_for(lambda: is_up(drone, link), f"{link} to be up")
    before = {name: air.bytes_sent(interface) for name, (interface, _) in RADIOS.items()}
    with drone.client() as client:
        result = client.run("checksum", payload(SIZE), deadline_s=30, route=link)
    sent = {name: air.bytes_sent(interface) - before[name] for name, (interface, _) in RADIOS.items()}
    assert (result.status, result.route, result.output["size"]) == ("ok", link, SIZE)
    assert sent.pop(link) > SIZE
    assert sum(sent.values()) < SIZE / 20


def add_route(air, link):
    interface, number = RADIOS[link]
    air.ip(f"route replace {EDGE} via 10.9.{number}.1 dev {interface} metric {number}")


@pytest.fixture(scope="module")
def radios(tmp_path_factory):
    """Both radios lead to one address, so only a socket's binding can choose between them."""
    with contextlib.ExitStack() as cleanup:
        air, van = namespace(cleanup, "drone"), namespace(cleanup, "van")
        van.ip(f"address add {EDGE}/32 dev lo")
        for setting in ("arp_ignore", "arp_announce"):  # as a router, which does not speak for a distant host
            van.sysctl(f"ipv4/conf/all/{setting}", 2)
        for link, (interface, number) in RADIOS.items():
            wire(air, interface, van, f"10.9.{number}")
            add_route(air, link)
        drone = fly(cleanup, tmp_path_factory.mktemp("fleet"), air, van, f"{EDGE}:7447", f"{EDGE}:7447")
        yield SimpleNamespace(drone=drone, air=air)


@pytest.mark.parametrize("link", RADIOS)
def test_a_task_leaves_by_the_radio_chosen(radios, link):
    assert_leaves_by(radios.drone, radios.air, link)


def test_an_interface_that_goes_down_is_noticed_with_no_traffic_and_used_again(radios):
    drone, air = radios.drone, radios.air
    drone.wait_for_links()
    air.ip("link set wwan0 down")
    wait_for(lambda: not is_up(drone, "lte"), "the kernel's news", 5)  # an idle LTE link is probed only every 15 s
    assert_leaves_by(drone, air, "wifi")
    air.ip("link set wwan0 up")
    add_route(air, "lte")
    assert_leaves_by(drone, air, "lte")


def test_a_new_address_is_dialled_from_with_no_traffic(radios):
    drone, air = radios.drone, radios.air
    drone.wait_for_links()
    air.sysctl("ipv4/conf/wwan0/promote_secondaries", 1)
    air.ip("address add 10.9.2.77/24 dev wwan0", "address del 10.9.2.2/24 dev wwan0")
    connections = (*air.prefix, "ss", "-Htn", "state", "established")
    wait_for(lambda: "10.9.2.77" in run(*connections), "a connection from the new address", 10)
    assert_leaves_by(drone, air, "lte")


@pytest.mark.parametrize("fault", ["route", "rp_filter"])
def test_doctor_names_what_silences_the_second_radio(radios, fault):
    air = radios.air
    try:
        air.ip(f"route del {EDGE} dev wwan0") if fault == "route" else air.sysctl("ipv4/conf/all/rp_filter", 1)
        done = command("doctor", "--config", radios.drone.config, "--json", prefix=air.prefix)
    finally:
        air.sysctl("ipv4/conf/all/rp_filter", 0)
        add_route(air, "lte")
    failed = {check["code"]: check for check in json.loads(done.stdout)["checks"] if check["level"] == "fail"}
    assert {f"interface.{fault}", "lte.edge"} <= failed.keys() and "wifi.edge" not in failed
    assert "wwan0" in failed[f"interface.{fault}"]["message"]


def forwarder(folder, host):
    """The commands for the public host and for the van."""
    page = (CHECKOUT / "docs/flying/networking.md").read_text().replace("\\\n", "")
    for name in ("host", "van"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    (folder / "allowed").write_text(
        re.search(r"(?m)^(restrict,.*)PUBLIC-KEY", page)[1] + (folder / "van.pub").read_text()
    )
    (folder / "known").write_text(f"{host} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host\nAuthorizedKeysFile {folder}/allowed\nListenAddress {host}\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        + re.search(r"(?s)Match User relay\n.*?(?=```)", page)[0].replace("relay", "root")
    )
    own_run = 'mount -t tmpfs tmpfs /run; mkdir /run/sshd; exec "$@"'
    sshd = ["unshare", "-m", "sh", "-ec", own_run, "sh", shutil.which("sshd"), "-De", "-f", folder / "sshd_config"]
    line = re.search(r"(?m)^ssh -N .*", page)[0].replace("relay@relay.example.org", f"root@{host}")
    _, *options = shlex.split(line.replace("~/.ssh/uav-relay", f"{folder}/van"))
    return sshd, ["ssh", "-F", "none", "-o", "IdentityAgent=none", "-o", f"UserKnownHostsFile={folder}/known", *options]


@pytest.mark.skipif(not all(map(shutil.which, ("sshd", "ssh", "nft"))), reason="needs sshd, ssh and nft")
def test_lte_reaches_a_van_behind_nat_through_ssh(tmp_path):
    with contextlib.ExitStack() as cleanup:
        air, van, router, public = (namespace(cleanup, label) for label in ("drone", "van", "router", "public"))
        wire(air, "wlan0", van, "10.9.1")
        wire(air, "wwan0", public, "10.9.2")
        wire(van, "lan", router, "10.9.3")
        wire(router, "wan", public, "10.9.4")
        public.ip(f"address add {EDGE}/32 dev lo")
        air.ip("route add default via 10.9.1.1 metric 600", "route add default via 10.9.2.1 metric 700")
        van.ip("route add default via 10.9.3.1")
        router.ip("route add default via 10.9.4.1")
        router.sysctl("ipv4/ip_forward", 1)
        rules = "table ip nat { chain out { type nat hook postrouting priority srcnat; oifname wan masquerade; }; }\n"
        run(*router.prefix, "nft", "-f", "-", input=rules)
        assert subprocess.run([*public.prefix, "ip", "route", "get", "10.9.3.2"], capture_output=True).returncode

        sshd, ssh = forwarder(tmp_path, EDGE)
        cleanup.callback(stop, spawn([*public.prefix, *sshd], tmp_path / "sshd.log"))
        wait_for(lambda: "listening" in (tmp_path / "sshd.log").read_text(), "sshd")
        cleanup.callback(stop, tunnel := spawn([*van.prefix, *ssh], tmp_path / "ssh.log"))
        drone = fly(cleanup, tmp_path / "fleet", air, van, "10.9.1.1:7447", f"{EDGE}:7447")
        before = router.bytes_sent("to-lan")
        assert_leaves_by(drone, air, "lte")
        assert router.bytes_sent("to-lan") - before > SIZE

        stop(tunnel)
        wait_for(lambda: not is_up(drone, "lte"), "LTE to go down with the forwarder")
        assert_leaves_by(drone, air, "wifi")
        cleanup.callback(stop, spawn([*van.prefix, *ssh], tmp_path / "ssh.log"))
        assert_leaves_by(drone, air, "lte")
