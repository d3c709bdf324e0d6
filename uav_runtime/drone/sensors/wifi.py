"""The Wi-Fi radio's signal, bit rate and failures, from nl80211."""

import errno
import socket
from collections.abc import Iterable
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.sensors import netlink
from uav_runtime.drone.sensors.feed import Feed
from uav_runtime.drone.sensors.polling import Readings, Trouble, poll, read_once

SYS_NET = Path("/sys/class/net")
SILENT_AFTER_MS = 30_000  # an access point lists a client, with its last signal, for minutes after it has gone
TRAFFIC_DECAY = 0.9  # per reading: about the last ten seconds decide which station is ours
_NETLINK_GENERIC = 16
_ASSOCIATED = 1  # enum nl80211_bss_status
_MODES = {1: "adhoc", 2: "station", 3: "ap", 7: "mesh", 8: "station", 9: "ap"}  # enum nl80211_iftype


class WifiSignal(msgspec.Struct, frozen=True):
    """The link to one station; None is unknown."""

    rssi_dbm: float | None = None
    bitrate_mbps: float | None = None  # of the last frame sent; throughput is lower
    tx_failed: int | None = None  # frames given up on since that station joined
    mode: str | None = None  # "station", "ap", "adhoc", "mesh" or "other"; None if the interface is not Wi-Fi
    stations: int = 0  # how many are in reach


class Station(NamedTuple):
    mac: str
    rssi_dbm: float | None
    bitrate_mbps: float | None
    tx_failed: int | None
    sent: int  # bytes, or packets from a driver that counts nothing else
    silent_ms: int


def decode_station(message: Any) -> Station:
    """One message of a station dump. Drivers leave out whatever they like, and give 0 dBm for "no idea"."""

    details = message.get_attr("NL80211_ATTR_STA_INFO")
    slots = {slot.name: slot for slot in details["attrs"]} if details else {}  # each is decoded only when read

    def info(name: str) -> Any:
        slot = slots.get(f"NL80211_STA_INFO_{name}")
        return None if slot is None else slot.value

    rssi = next((float(dbm) for dbm in map(info, ("SIGNAL", "SIGNAL_AVG")) if dbm and -120 <= dbm < 0), None)
    rates = info("TX_BITRATE")
    rate = rates and (rates.get_attr("NL80211_RATE_INFO_BITRATE32") or rates.get_attr("NL80211_RATE_INFO_BITRATE"))
    return Station(
        mac=message.get_attr("NL80211_ATTR_MAC"),
        rssi_dbm=rssi,
        bitrate_mbps=rate / 10 if rate else None,
        tx_failed=info("TX_FAILED"),
        sent=info("TX_BYTES64") or info("TX_BYTES") or info("TX_PACKETS") or 0,
        silent_ms=info("INACTIVE_TIME") or 0,
    )


class StationPicker:
    """Of several stations, follows the one we have lately sent most to: that is the way to the edge."""

    def __init__(self) -> None:
        self._traffic: dict[str, tuple[float, int]] = {}  # by MAC: recent amount, and the counter as last seen

    def signal(self, mode: str, stations: Iterable[Station]) -> WifiSignal:
        heard = [station for station in stations if mode == "station" or station.silent_ms < SILENT_AFTER_MS]
        before, self._traffic = self._traffic, {}
        for station in heard:
            recent, sent = before.get(station.mac, (0.0, station.sent))
            self._traffic[station.mac] = (recent * TRAFFIC_DECAY + max(0, station.sent - sent), station.sent)
        if not heard:
            return WifiSignal(mode=mode)
        ours = max(heard, key=lambda station: self._traffic[station.mac])
        return WifiSignal(ours.rssi_dbm, ours.bitrate_mbps, ours.tx_failed, mode, len(heard))


class _Radio:
    """One nl80211 socket. Its calls wait for the chip's firmware, so it lives on the driver's thread."""

    def __init__(self, interface: str) -> None:
        self._interface = interface
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_GENERIC)
        self._access_point: str | None = None  # its address, for a driver that does not list it

    def is_wifi(self) -> bool:
        try:
            self._index = socket.if_nametoindex(self._interface)
        except (OSError, ValueError):
            fix = "Check that the adapter is plugged in, and that `ip link` shows it under this name."
            raise Trouble("wifi.interface", f"There is no interface {self._interface}.", fix) from None
        return (SYS_NET / self._interface / "phy80211").exists()

    @cached_property
    def _family(self) -> int:
        core = netlink.load("netlink")
        message = core.ctrlmsg()
        message.update(cmd=core.CTRL_CMD_GETFAMILY, version=1, attrs=[("CTRL_ATTR_FAMILY_NAME", "nl80211")])
        replies = netlink.parser({core.GENL_ID_CTRL: core.ctrlmsg})
        (reply,) = netlink.request(self._socket, replies, core.GENL_ID_CTRL, message)
        return int(reply.get_attr("CTRL_ATTR_FAMILY_ID"))

    def ask(self, command: str, dump: bool = False, mac: str | None = None) -> list[Any]:
        nl80211 = netlink.load("netlink.nl80211")
        message = nl80211.nl80211cmd()
        attributes = [("NL80211_ATTR_IFINDEX", self._index), *([("NL80211_ATTR_MAC", mac)] if mac else [])]
        message.update(cmd=getattr(nl80211, f"NL80211_CMD_{command}"), attrs=attributes)
        replies = netlink.parser({self._family: nl80211.nl80211cmd})
        return netlink.request(self._socket, replies, self._family, message, dump)

    def stations(self, mode: str) -> list[Any]:
        """Realtek's own drivers list no station for a client, which then asks for its access point by address."""
        if (listed := self._ask_stations(None)) or mode != "station":
            return listed
        self._access_point = self._access_point or self._find_access_point()
        found = self._ask_stations(self._access_point) if self._access_point else []
        if not found:
            self._access_point = None
        return found

    def _ask_stations(self, mac: str | None) -> list[Any]:
        try:
            return self.ask("GET_STATION", dump=mac is None, mac=mac)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EOPNOTSUPP):  # it has gone, or the driver keeps no list
                raise
            return []

    def _find_access_point(self) -> str | None:
        """From the results of past scans, which the kernel keeps. This starts no scan."""
        networks = (message.get_attr("NL80211_ATTR_BSS") for message in self.ask("GET_SCAN", dump=True))
        ours = (each for each in networks if each and each.get_attr("NL80211_BSS_STATUS") == _ASSOCIATED)
        return next((each.get_attr("NL80211_BSS_BSSID") for each in ours), None)

    def close(self) -> None:
        self._socket.close()


def _readings(interface: str) -> Readings[WifiSignal]:
    picker = StationPicker()
    with closing(_Radio(interface)) as radio:
        while True:
            if radio.is_wifi():
                mode = _MODES.get(radio.ask("GET_INTERFACE")[0].get_attr("NL80211_ATTR_IFTYPE"), "other")
                yield picker.signal(mode, map(decode_station, radio.stations(mode)))
            else:
                yield WifiSignal()


def _power_save(interface: str) -> Readings[bool]:
    with closing(_Radio(interface)) as radio:
        while radio.is_wifi():
            state = radio.ask("GET_POWER_SAVE")[0].get_attr("NL80211_ATTR_PS_STATE")
            yield state not in (0, "00:00:00:00")  # pyroute2 leaves this attribute as a hex dump


def _association(interface: str, signal: WifiSignal) -> Diagnosis:
    if signal.mode is None:
        return Diagnosis("wifi.association", "ok", f"{interface} is not Wi-Fi, so it is judged by its transfers alone.")
    if signal.stations:
        rssi = "unknown" if signal.rssi_dbm is None else f"{signal.rssi_dbm:g} dBm"
        rate = "unknown" if signal.bitrate_mbps is None else f"{signal.bitrate_mbps:g} Mbit/s"
        return Diagnosis("wifi.association", "ok", f"{interface} ({signal.mode}): signal {rssi}, bit rate {rate}.")
    if signal.mode == "station":
        fix = "Check the network's name, password and range, and that `rfkill` does not list the radio as blocked."
        return Diagnosis("wifi.association", "fail", f"{interface} is not associated with an access point.", fix)
    fix = "Join the ground station to this network."
    return Diagnosis("wifi.association", "warn", f"{interface} ({signal.mode}) hears no other station.", fix)


async def watch_wifi(interface: str, feed: Feed[WifiSignal]) -> None:
    """Publish the signal once a second until cancelled. Trouble goes to `feed.fault`, and is retried for ever."""

    def fault(signal: WifiSignal) -> Diagnosis | None:
        return _association(interface, signal) if signal.mode and not signal.stations else None

    await poll("wifi", lambda: _readings(interface), feed, fault)


async def check_wifi(interface: str) -> list[Diagnosis]:
    """Association and power save. Safe beside a running daemon."""
    signal = await read_once("wifi", _readings(interface))
    if isinstance(signal, Diagnosis):
        return [signal]
    diagnoses = [_association(interface, signal)]
    if signal.mode != "station":  # only a station dozes
        return diagnoses
    dozes = await read_once("wifi", _power_save(interface))
    if dozes is False:
        return [*diagnoses, Diagnosis("wifi.power_save", "ok", f"Power save is off on {interface}.")]
    cause = "is on, which can add 100 ms to a round trip" if dozes is True else "cannot be read from the driver"
    fix = (
        f"Run `sudo iw dev {interface} set power_save off`. To make it last under NetworkManager: "
        "`nmcli connection modify NAME wifi.powersave 2`."
    )
    return [*diagnoses, Diagnosis("wifi.power_save", "warn", f"Power save on {interface} {cause}.", fix)]
