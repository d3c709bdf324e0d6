"""The LTE or 5G modem's signal: from an AT port, from ModemManager or from a HiLink stick."""

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.sensors.latest import LatestReading
from uav_runtime.drone.sensors.lte.signal import LEGACY, LteSignal
from uav_runtime.drone.sensors.polling import Readings, poll, read_once

__all__ = ["LteSignal", "check_modem", "judge_signal", "watch_modem"]


def _readings(modem: str, interface: str | None) -> Readings[LteSignal]:
    """A generator, so these imports run on the driver's thread, and only the one that is needed."""
    if modem.lower() == "modemmanager":
        from uav_runtime.drone.sensors.lte import modemmanager

        yield from modemmanager.readings(interface)
    elif "://" in modem:
        from uav_runtime.drone.sensors.lte import hilink

        yield from hilink.readings(modem, interface)
    else:
        from uav_runtime.drone.sensors.lte import at

        yield from at.readings(modem)


def judge_signal(signal: LteSignal) -> Diagnosis:
    """A reading as `doctor` shows it."""
    figures = (("RSRP", signal.rsrp_dbm, "dBm"), ("RSRQ", signal.rsrq_db, "dB"), ("SINR", signal.sinr_db, "dB"))
    if known := [f"{name} {value:g} {unit}" for name, value, unit in figures if value is not None]:
        return Diagnosis("modem.signal", "ok", f"{signal.technology}: {', '.join(known)}.")
    if signal.technology not in (None, LEGACY):
        rssi = "" if signal.rssi_dbm is None else f" Its RSSI is {signal.rssi_dbm:g} dBm."
        return Diagnosis("modem.signal", "ok", f"{signal.technology}: the modem gives no RSRP, RSRQ or SINR.{rssi}")
    if signal.technology == LEGACY:
        cause = "The modem is on 2G or 3G, which has no RSRP, RSRQ or SINR."
    elif signal.rssi_dbm is not None:
        cause = f"The modem gives only its RSSI, {signal.rssi_dbm:g} dBm."
    else:
        cause = "The modem reports no LTE or 5G cell."
    return Diagnosis("modem.signal", "warn", cause, "Check the antennas, the SIM, the enabled bands and the coverage.")


async def watch_modem(modem: str, latest: LatestReading[LteSignal], interface: str | None = None) -> None:
    """Publish the signal once a second until cancelled. A fault goes to `latest.fault`, and is retried.

    `modem` is a serial port, "modemmanager" or a HiLink URL. `interface` is the modem's network interface: it picks
    one of ModemManager's modems, and is the way to a HiLink stick.
    """
    await poll("modem", lambda: _readings(modem, interface), latest, judge_signal)


async def check_modem(modem: str, interface: str | None = None) -> list[Diagnosis]:
    """Take one reading. A running daemon holds the AT port, so ask it instead."""
    outcome = await read_once("modem", _readings(modem, interface))
    if isinstance(outcome, Diagnosis):
        return [outcome]
    return [Diagnosis("modem.port", "ok", f"The modem answers through {modem}."), judge_signal(outcome)]
