"""Each test runs in a network namespace of its own."""

import asyncio
import ctypes
import os
import queue
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from tests.radios.watching import levels, running, wait_until
from uav_runtime.drone.sensors.interfaces import check_interface, watch_interfaces
from uav_runtime.drone.sensors.lte import check_modem

CLONE_NEWNET = 0x40000000
EDGE = "10.9.9.9"


@pytest.fixture(autouse=True)
def namespace():
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as home:
        if os.geteuid() or libc.unshare(CLONE_NEWNET):
            pytest.skip("needs root, to make a network namespace")
        try:
            for scope in ("all", "default"):
                rp_filter(scope, 0)
            ip("link set lo up")
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def rp_filter(scope, mode):
    Path(f"/proc/sys/net/ipv4/conf/{scope}/rp_filter").write_text(str(mode))


def check(name, edge=EDGE):
    return asyncio.run(check_interface(name, edge))


def radio(name, subnet):
    ip(f"link add {name} type veth peer name e{name}", f"addr add 10.9.{subnet}.2/24 dev {name}")
    ip(f"link set e{name} up", f"link set {name} up")
    wait_until(lambda: check(name, None)[0].level == "ok")


def test_only_changes_that_matter_are_reported():
    radio("wlan0", 1)
    events = queue.Queue()

    def after(*commands):
        ip(*commands)
        return events.get(timeout=60)

    with running(watch_interfaces(["wlan0", "wwan0"], lambda *event: events.put(event))):
        assert (after(), after()) == (("wlan0", True), ("wwan0", False))
        noise = ["addr replace 10.9.1.2/24 dev wlan0 valid_lft 900 preferred_lft 900", "link set wlan0 mtu 1400"]
        noise += ["addr add fd00::2/64 dev wlan0 nodad", "link add br0 type bridge", "link set wlan0 master br0"]
        ip(*noise, "link set wlan0 nomaster")
        radio("wwan0", 2)
        assert after() == ("wwan0", True)
        assert after("addr add 10.9.3.2/24 dev wwan0", "addr del 10.9.2.2/24 dev wwan0") == ("wwan0", True)
        assert after("addr flush dev wwan0 scope global", "addr add 10.9.3.2/24 dev wwan0") == ("wwan0", False)
        assert after() == ("wwan0", True)
        assert after("link set ewlan0 down") == ("wlan0", False)
        assert after("link set ewlan0 up") == ("wlan0", True)
        assert after("link del wwan0") == ("wwan0", False)
        radio("wwan0", 2)
        assert after() == ("wwan0", True)
    assert events.empty()


def test_a_change_lost_in_a_flood_of_events_is_still_noticed():
    radio("wlan0", 1)
    events, flooded = queue.Queue(), threading.Event()
    with running(watch_interfaces(["wlan0"], lambda *event: events.put(event))) as loop:
        assert events.get(timeout=60) == ("wlan0", True)
        loop.call_soon_threadsafe(flooded.wait)
        ip(*(f"link set ewlan0 mtu {1300 + n % 2}" for n in range(2000)), "link del wlan0")
        flooded.set()
        assert events.get(timeout=60) == ("wlan0", False)


def test_doctor_leads_from_nothing_to_a_working_link():
    def problem():
        diagnoses = check("wlan0")
        return next((f"{f.code}: {f.message}" for f in diagnoses if levels(diagnoses)[f.code] != "ok"), "")

    assert problem().startswith("interface.exists")
    ip("link add wlan0 type veth peer name ewlan0")
    assert "switched off" in problem()
    ip("link set wlan0 up")
    assert "no carrier" in problem()
    ip("link set ewlan0 up")
    wait_until(lambda: problem().startswith("interface.address"))
    ip("addr add 10.9.1.2/24 dev wlan0")
    assert problem().startswith("interface.route")
    ip("route add default via 10.9.1.1")
    assert levels(check("wlan0")) == {"interface.up": "ok", "interface.route": "ok", "interface.rp_filter": "ok"}


def test_the_second_link_needs_its_own_route_and_a_loose_filter():
    radio("wlan0", 1)
    radio("wwan0", 2)
    ip("route add default via 10.9.1.1 metric 1")
    assert levels(check("wwan0"))["interface.route"] == "fail"
    ip("link set wwan0 arp off")  # as a raw-IP modem
    assert levels(check("wwan0"))["interface.route"] == "warn"
    ip("route add default via 10.9.2.1 metric 2")
    assert set(levels(check("wwan0")).values()) == {"ok"}
    rp_filter("all", 1)
    assert levels(check("wlan0"))["interface.rp_filter"] == "warn"
    assert (check("wwan0")[-1].level, "through wlan0" in check("wwan0")[-1].message) == ("fail", True)
    rp_filter("wwan0", 2)
    assert set(levels(check("wwan0")).values()) == {"ok"}


@pytest.mark.parametrize("rule", ["from 10.9.2.2", "oif wwan0"])
def test_a_route_in_a_policy_table_counts(rule):
    radio("wwan0", 2)
    ip("route add default via 10.9.2.1 table 100", f"rule add {rule} table 100")
    assert levels(check("wwan0"))["interface.route"] == "ok"


def test_ipv6_edge():
    radio("wwan0", 2)
    assert "no IPv6 address" in check("wwan0", "fd09::9")[-1].message
    ip("addr add fd00::2/64 dev wwan0 nodad")
    assert levels(check("wwan0", "fd09::9"))["interface.route"] == "fail"
    ip("route add fd09::/64 via fd00::1")
    assert levels(check("wwan0", "fd09::9"))["interface.route"] == "ok"


def test_an_edge_on_this_machine():
    assert set(levels(check("lo", "127.0.0.1")).values()) == {"ok"}


def test_a_hilink_stick_is_sought_through_the_modems_interface_only():
    ip("addr add 192.168.8.1/32 dev lo")
    radio("wwan0", 2)
    with socket.create_server(("192.168.8.1", 80)) as router:  # a Wi-Fi router with a stick's usual address
        router.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        router.setblocking(False)
        assert levels(asyncio.run(check_modem("http://192.168.8.1", "wwan0"))) == {"modem.unreachable": "fail"}
        assert "no wwan9" in asyncio.run(check_modem("http://192.168.8.1", "wwan9"))[0].message
        with pytest.raises(BlockingIOError):
            router.accept()
