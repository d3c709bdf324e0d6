"""What needs no radio. test_real_components.py has the kernel's nl80211."""

import asyncio
import errno
import socket
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest
from pyroute2 import IW
from pyroute2.netlink import GENL_ID_CTRL, ctrlmsg, nl80211

from tests.radios.watching import levels, watching
from uav_runtime.drone.sensors import nl80211 as device
from uav_runtime.drone.sensors import wifi
from uav_runtime.drone.sensors.wifi import (
    StationPicker,
    WifiSignal,
    WifiStation,
    check_wifi,
    decode_station,
    watch_wifi,
)


def from_the_wire(**info):
    sent = nl80211.nl80211cmd()
    attributes = [(f"NL80211_STA_INFO_{name}", value) for name, value in info.items()]
    sent["attrs"] = [("NL80211_ATTR_MAC", "02:00:00:00:00:01"), ("NL80211_ATTR_STA_INFO", {"attrs": attributes})]
    sent.encode()
    received = nl80211.nl80211cmd(sent.data)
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
    return WifiStation(f"mac{rssi_dbm}", rssi_dbm, 54.0, 0, sent, silent_ms)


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


class RealtekSocket(socket.socket):
    """nl80211 as the 8812au and 88x2bu drivers answer a client: no station is listed, but one can be asked for."""

    FAMILY = 30

    def __init__(self, driver):
        ours, self.kernel = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        super().__init__(fileno=ours.detach())
        self.driver = driver

    def bind(self, address):
        pass

    def close(self):
        self.kernel.close()
        super().close()

    def sendto(self, data, address):
        """Answers the look-up of the family."""
        reply = ctrlmsg()
        reply["header"]["type"], reply["attrs"] = GENL_ID_CTRL, [("CTRL_ATTR_FAMILY_ID", self.FAMILY)]
        reply.encode()
        self.kernel.send(reply.data)

    def send(self, data, flags=0):
        request = nl80211.nl80211cmd(data)
        request.decode()
        self.sequence = request["header"]["sequence_number"]
        command = nl80211.NL80211_VALUES[request["cmd"]].removeprefix("NL80211_CMD_")
        mac, access_point = request.get_attr("NL80211_ATTR_MAC"), self.driver.access_point
        if command == "GET_INTERFACE":
            replies = self.message(IFTYPE=2)
        elif command == "GET_SCAN":
            networks = [[("NL80211_BSS_BSSID", bytes(6))]]
            if access_point:
                address = bytes.fromhex(access_point.replace(":", ""))
                networks.append([("NL80211_BSS_BSSID", address), ("NL80211_BSS_STATUS", 1)])
            replies = b"".join(self.message(2, BSS={"attrs": each}) for each in networks) + self.done(0)
        elif mac is None:
            replies = self.done(self.driver.dump_error)
        elif mac == access_point:
            replies = self.message(MAC=mac, STA_INFO={"attrs": [("NL80211_STA_INFO_SIGNAL", -61)]})
        else:
            replies = struct.pack("IHHIIi", 20 + len(data), 2, 0, self.sequence, 0, -errno.ENOENT) + bytes(data)
        self.kernel.send(replies)

    def message(self, flags=0, **attributes):
        message = nl80211.nl80211cmd()
        message["header"].update(type=self.FAMILY, flags=flags, sequence_number=self.sequence)
        message["attrs"] = [(f"NL80211_ATTR_{name}", value) for name, value in attributes.items()]
        message.encode()
        return bytes(message.data)

    def done(self, code):
        return struct.pack("IHHIIi", 20, 3, 2, self.sequence, 0, -code)


@pytest.fixture
def realtek(monkeypatch, tmp_path):
    driver = SimpleNamespace(access_point="02:00:00:00:00:02", dump_error=0)
    (tmp_path / "lo/phy80211").mkdir(parents=True)
    monkeypatch.setattr(wifi, "SYS_NET", tmp_path)
    monkeypatch.setattr(device, "IW", lambda: IW(use_socket=RealtekSocket(driver)))
    return driver


@pytest.mark.parametrize("dump_error", [0, errno.EOPNOTSUPP])
def test_a_client_whose_driver_lists_no_station_is_associated(realtek, dump_error):
    realtek.dump_error = dump_error
    with watching(watch_wifi, "lo") as latest:
        latest.reading(rssi_dbm=-61, stations=1)
        realtek.access_point = None
        latest.failure("wifi.association")
        realtek.access_point = "02:00:00:00:00:03"
        latest.reading(rssi_dbm=-61, stations=1)


def test_a_dump_that_fails_is_not_an_empty_one(realtek):
    realtek.dump_error = errno.EIO
    (diagnosis,) = asyncio.run(check_wifi("lo"))
    assert (diagnosis.code, "Input/output error" in diagnosis.message) == ("wifi.read", True)


def test_an_interface_that_is_not_wifi_is_ordinary():
    with watching(watch_wifi, "lo") as latest:
        assert (latest.reading(), latest.fault) == (WifiSignal(), None)
    assert levels(asyncio.run(check_wifi("lo"))) == {"wifi.association": "ok"}


def test_a_missing_interface_is_named():
    with watching(watch_wifi, "absent0") as latest:
        assert "absent0" in latest.failure("wifi.interface").message


def test_a_daemon_loads_no_library_for_a_radio_that_it_lacks():
    script = """
import sys, uav_runtime.drone.daemon
assert not {"pyroute2", "dbus_fast", "serial"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
