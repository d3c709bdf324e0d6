"""The Wi-Fi radio's signal, bit rate and failures, from nl80211."""

import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.sensors.latest import LatestReading
from uav_runtime.drone.sensors.polling import DeviceError, Readings, poll, read_once

SYS_NET = Path("/sys/class/net")
SILENT_AFTER_MS = 30_000  # an access point lists a client, with its last signal, for minutes after it has gone
TRAFFIC_DECAY = 0.9  # per reading: about the last ten seconds decide which station is ours


class WifiSignal(msgspec.Struct, frozen=True):
    """The link to one station; None is unknown."""

    rssi_dbm: float | None = None
    bitrate_mbps: float | None = None  # of the last frame sent; throughput is lower
    tx_failed: int | None = None  # frames given up on since that station joined
    mode: str | None = None  # "station", "ap", "adhoc", "mesh" or "other"; None if the interface is not Wi-Fi
    stations: int = 0  # how many are in reach


class WifiStation(NamedTuple):
    mac: str
    rssi_dbm: float | None
    bitrate_mbps: float | None
    tx_failed: int | None
    sent: int  # bytes, or packets from a driver that counts nothing else
    silent_ms: int


def decode_station(message: Any) -> WifiStation:
    """One message of a station dump. Drivers leave out whatever they like, and give 0 dBm for "no idea"."""

    def info(name: str) -> Any:
        return message.get_nested("NL80211_ATTR_STA_INFO", f"NL80211_STA_INFO_{name}")

    rssi = next((float(dbm) for dbm in map(info, ("SIGNAL", "SIGNAL_AVG")) if dbm and -120 <= dbm < 0), None)
    rates = info("TX_BITRATE")
    rate = rates and (rates.get_attr("NL80211_RATE_INFO_BITRATE32") or rates.get_attr("NL80211_RATE_INFO_BITRATE"))
    return WifiStation(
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

    def signal(self, mode: str, stations: Iterable[WifiStation]) -> WifiSignal:
        heard = [station for station in stations if mode == "station" or station.silent_ms < SILENT_AFTER_MS]
        before, self._traffic = self._traffic, {}
        for station in heard:
            recent, sent = before.get(station.mac, (0.0, station.sent))
            self._traffic[station.mac] = (recent * TRAFFIC_DECAY + max(0, station.sent - sent), station.sent)
        if not heard:
            return WifiSignal(mode=mode)
        ours = max(heard, key=lambda station: self._traffic[station.mac])
        return WifiSignal(ours.rssi_dbm, ours.bitrate_mbps, ours.tx_failed, mode, len(heard))


def _wifi_index(interface: str) -> int | None:
    """The interface's index, or None if it is not Wi-Fi."""
    try:
        index = socket.if_nametoindex(interface)
    except (OSError, ValueError):
        fix = "Check that the adapter is plugged in, and that `ip link` shows it under this name."
        raise DeviceError("wifi.interface", f"There is no interface {interface}.", fix) from None
    return index if (SYS_NET / interface / "phy80211").exists() else None


def _readings(interface: str) -> Readings[WifiSignal]:
    from uav_runtime.drone.sensors.nl80211 import WifiDevice  # only a drone with a named interface pays for pyroute2

    picker = StationPicker()
    while True:
        if index := _wifi_index(interface):
            with WifiDevice(index) as device:
                while _wifi_index(interface) == index:  # an adapter that is plugged in again gets a new index
                    mode = device.mode()
                    yield picker.signal(mode, map(decode_station, device.stations(mode)))
        else:
            yield WifiSignal()


def _power_save(interface: str) -> Readings[bool]:
    from uav_runtime.drone.sensors.nl80211 import WifiDevice

    with WifiDevice(socket.if_nametoindex(interface)) as device:
        yield device.saves_power()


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


async def watch_wifi(interface: str, latest: LatestReading[WifiSignal]) -> None:
    """Publish the signal once a second until cancelled. A fault goes to `latest.fault`, and is retried."""
    await poll("wifi", lambda: _readings(interface), latest, lambda signal: _association(interface, signal))


async def check_wifi(interface: str) -> list[Diagnosis]:
    """Association and power save. Safe beside a running daemon."""
    signal = await read_once("wifi", _readings(interface))
    if isinstance(signal, Diagnosis):
        return [signal]
    diagnoses = [_association(interface, signal)]
    if signal.mode != "station":  # only a station has power save
        return diagnoses
    saves_power = await read_once("wifi", _power_save(interface))
    if saves_power is False:
        return [*diagnoses, Diagnosis("wifi.power_save", "ok", f"Power save is off on {interface}.")]
    cause = "is on, which can add 100 ms to a round trip" if saves_power is True else "cannot be read from the driver"
    fix = (
        f"Run `sudo iw dev {interface} set power_save off`. To make it last under NetworkManager: "
        "`nmcli connection modify NAME wifi.powersave 2`."
    )
    return [*diagnoses, Diagnosis("wifi.power_save", "warn", f"Power save on {interface} {cause}.", fix)]
