"""What needs no radio. test_real_components.py has the kernel's nl80211."""

import asyncio
import subprocess
import sys

import pytest

from tests.radios.watching import levels, watching
from uav_runtime.sensors import netlink
from uav_runtime.sensors.wifi import Station, StationPicker, WifiSignal, check_wifi, decode_station, watch_wifi


def from_the_wire(**info):
    nl80211cmd = netlink.load("netlink.nl80211").nl80211cmd
    sent = nl80211cmd()
    attributes = [(f"NL80211_STA_INFO_{name}", value) for name, value in info.items()]
    sent["attrs"] = [("NL80211_ATTR_MAC", "02:00:00:00:00:01"), ("NL80211_ATTR_STA_INFO", {"attrs": attributes})]
    sent.encode()
    received = nl80211cmd(sent.data)
    received.decode()
    return decode_station(received)


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"SIGNAL": -58, "SIGNAL_AVG": -60, "TX_FAILED": 0}, (-58, None, 0)),
        ({"SIGNAL": -58, "TX_BITRATE": {"attrs": [("NL80211_RATE_INFO_BITRATE32", 722)]}}, (-58, 72.2, None)),
        (
            {"SIGNAL": 0, "SIGNAL_AVG": -58, "TX_BITRATE": {"attrs": [("NL80211_RATE_INFO_BITRATE", 10)]}},
            (-58, 1, None),
        ),
        ({"SIGNAL": 0, "TX_FAILED": 7}, (None, None, 7)),
    ],
)
def test_what_a_driver_leaves_out_is_unknown(info, expected):
    station = from_the_wire(**info)
    assert (station.rssi_dbm, station.bitrate_mbps, station.tx_failed) == expected


def station(rssi_dbm, sent, silent_ms=0):
    return Station(f"mac{rssi_dbm}", rssi_dbm, 54.0, 0, sent, silent_ms)


def test_the_station_that_carries_our_traffic_is_followed():
    picker = StationPicker()
    picks = [
        picker.signal("adhoc", [station(-40, near), station(-80, far)]).rssi_dbm
        for near, far in [(10, 9000), (10, 12_000), (500, 12_000), (500, 12_000), (9000, 12_000)]
    ]
    assert picks == [-80, -80, -80, -80, -40]


def test_a_client_that_has_gone_silent_is_not_a_signal():
    gone = [station(-40, 10, silent_ms=60_000)]
    assert StationPicker().signal("ap", gone) == WifiSignal(mode="ap")
    assert StationPicker().signal("station", gone).rssi_dbm == -40  # beacons keep this one current


def test_an_interface_that_is_not_wifi_is_ordinary():
    with watching(watch_wifi, "lo") as feed:
        assert (feed.reading(), feed.fault) == (WifiSignal(), None)
    assert levels(asyncio.run(check_wifi("lo"))) == {"wifi.association": "ok"}


def test_a_missing_interface_is_named():
    with watching(watch_wifi, "absent0") as feed:
        assert "absent0" in feed.failure("wifi.interface").message


def test_pyroute2_is_loaded_in_part_and_still_works_whole():
    script = """
import sys
from uav_runtime.sensors import interfaces, lte, netlink, wifi
assert not {"pyroute2", "dbus_fast", "serial", "http.client"} & set(sys.modules)
netlink.load("netlink.nl80211")
assert "pyroute2.iproute" not in sys.modules
from pyroute2 import IPRoute
assert "pyroute2.iproute" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
