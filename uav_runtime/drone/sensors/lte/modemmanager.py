"""Reads a modem that ModemManager owns, over the system D-Bus."""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any

from dbus_fast import BusType, DBusError, Message, MessageFlag, MessageType
from dbus_fast.aio import MessageBus

from uav_runtime.drone.sensors.lte.signal import LEGACY, LteSignal, combined, measured
from uav_runtime.drone.sensors.polling import DeviceError, Readings

TIMEOUT_S = 4.0
REFRESH_S = 4.0  # how long new figures may take: the slowest rate that we leave alone, and a slow reply
UNCHANGED_S = 4.0  # figures that stay the same for longer may be left over, and are checked
_LOOK_EVERY_S = 0.2
SLOWEST_RATE_S = 3  # another program's refresh rate is left alone unless it is slower than this
_SERVICE = "org.freedesktop.ModemManager1"
_MODEM = f"{_SERVICE}.Modem"
_SIGNAL = f"{_MODEM}.Signal"
_PROPERTIES = "org.freedesktop.DBus.Properties"
_TECHNOLOGIES = ("Gsm", "Umts", "Lte", "Nr5g")
_REGISTERED = 8  # MMModemState; the states above it are connecting and connected
_NOT_READY = {
    -1: ("has failed, most often for want of a SIM", "Check the SIM; `mmcli -m any` gives the reason."),
    2: ("is locked", "Turn off the SIM's PIN, or give it to NetworkManager."),
    3: ("is disabled", "Bring up its connection, or run `mmcli -m any --enable`."),
}
_START = "Start it (`systemctl enable --now ModemManager`), or set `modem` to the modem's AT port."


def decode(properties: dict[str, Any]) -> LteSignal:
    """The properties of `Modem.Signal`."""

    def leg(name: str, technology: str) -> LteSignal:
        values = {key: variant.value for key, variant in properties[name].value.items()} if name in properties else {}
        rsrp, rsrq, sinr, rssi = (values.get(key) for key in ("rsrp", "rsrq", "snr", "rssi"))
        return measured(technology, rsrp=rsrp, rsrq=rsrq, sinr=sinr, rssi=rssi)

    signal = combined(leg("Lte", "LTE"), leg("Nr5g", "5G-SA"))
    if signal.technology is None and any(name in properties and properties[name].value for name in ("Umts", "Gsm")):
        return LteSignal(technology=LEGACY)
    return signal


def _figures(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: properties[name] for name in _TECHNOLOGIES if name in properties and properties[name].value}


class _Client:
    def __init__(self) -> None:
        self._bus: MessageBus | None = None
        self._path = "/org/freedesktop/ModemManager1"
        self._figures: dict[str, Any] | None = None
        self._new_at_s = -math.inf  # when the figures were last seen to change

    async def open(self, interface: str | None) -> None:
        self._bus = MessageBus(bus_type=BusType.SYSTEM)
        await asyncio.wait_for(self._bus.connect(), TIMEOUT_S)
        (objects,) = await self._call("org.freedesktop.DBus.ObjectManager", "GetManagedObjects")
        ports = {
            path: [name for name, _ in parts[_MODEM]["Ports"].value]
            for path, parts in objects.items()
            if _MODEM in parts
        }
        if not ports:
            fix = "Check the modem's cable and power; `mmcli -L` should list it about 30 s after it is plugged in."
            raise DeviceError("modem.port", "ModemManager sees no modem.", fix)
        matching = [path for path in ports if interface in ports[path]] or list(ports)  # ppp0 is no modem's port
        if len(matching) > 1:
            fix = "Set the link's `interface` to the network port that `mmcli -m N` lists for the right one."
            raise DeviceError("modem.port", f"ModemManager has {len(ports)} modems, and none is known to be ours.", fix)
        self._path = matching[0]

    async def close(self) -> None:
        if self._bus and self._bus.connected:
            self._bus.disconnect()
            with suppress(OSError, EOFError):
                await self._bus.wait_for_disconnect()  # type: ignore[no-untyped-call]

    async def read(self) -> LteSignal:
        (state,) = await self._call(_PROPERTIES, "Get", "ss", _MODEM, "State")
        if state.value in _NOT_READY:
            cause, fix = _NOT_READY[state.value]
            raise DeviceError("modem.state", f"ModemManager says that the modem {cause}.", fix)
        if state.value < _REGISTERED:
            return LteSignal()  # the last cell's figures would still be there
        properties = await self._signal()
        if self._figures is not None and _figures(properties) != self._figures:
            self._new_at_s = time.monotonic()
        rate_s = properties["Rate"].value
        if not 0 < rate_s <= SLOWEST_RATE_S:  # reports are off after every start of ModemManager
            properties = await self._renew(1)
        elif time.monotonic() - self._new_at_s > UNCHANGED_S:
            try:
                properties = await self._renew(rate_s)
            except DeviceError as error:
                if error.diagnosis.code != "modem.permission":
                    raise
                properties = await self._await_new_figures(properties, error.diagnosis.fix or "")
        self._figures = _figures(properties)
        return decode(properties)

    async def _renew(self, rate_s: int) -> dict[str, Any]:
        """ModemManager keeps the old figures, undated, when a refresh fails. Turning reports off clears them."""
        await self._call(_SIGNAL, "Setup", "u", 0)
        cleared = await self._signal()
        await self._call(_SIGNAL, "Setup", "u", rate_s)
        return await self._await_new_figures(
            cleared, "See `journalctl -u ModemManager`, or set `modem` to a spare AT port."
        )

    async def _await_new_figures(self, old: dict[str, Any], fix: str) -> dict[str, Any]:
        give_up_at_s = time.monotonic() + REFRESH_S
        while _figures(properties := await self._signal()) == _figures(old):
            if time.monotonic() > give_up_at_s:
                raise DeviceError("modem.stale", "ModemManager gives no new signal figures for the modem.", fix, "warn")
            await asyncio.sleep(_LOOK_EVERY_S)
        self._new_at_s = time.monotonic()
        return properties

    async def _signal(self) -> dict[str, Any]:
        (properties,) = await self._call(_PROPERTIES, "GetAll", "s", _SIGNAL)
        return dict(properties)

    async def _call(self, interface: str, member: str, signature: str = "", *body: object) -> list[Any]:
        assert self._bus
        flags = MessageFlag.NO_AUTOSTART  # once started, ModemManager would seize the modem from whatever runs it
        message = Message(_SERVICE, self._path, interface, member, flags=flags, signature=signature, body=list(body))
        async with asyncio.timeout(TIMEOUT_S):
            reply = await self._bus.call(message)
        if reply.message_type is MessageType.ERROR:
            raise _explain(reply.error_name or "", about_signal=_SIGNAL in (interface, *body))
        return list(reply.body)


def _explain(error_name: str, about_signal: bool) -> DeviceError:
    error = error_name.rpartition(".")[2]
    if error in ("ServiceUnknown", "NameHasNoOwner", "NoReply"):
        return DeviceError("modem.manager", "ModemManager is not running.", _START)
    if error in ("Unauthorized", "AccessDenied"):
        return DeviceError(
            "modem.permission",
            "ModemManager does not let this user turn on signal reports.",
            f"Add a polkit rule that grants it {_SERVICE}.Device.Control. "
            "Until ModemManager restarts, `sudo mmcli -m any --signal-setup=1` also works.",
        )
    if about_signal:
        fix = "Free one of its AT ports with a udev rule that sets ID_MM_PORT_IGNORE=1, and set `modem` to that port."
        return DeviceError("modem.signal", f"ModemManager gives no signal details for this modem ({error}).", fix)
    return DeviceError(
        "modem.port", f"ModemManager has lost the modem ({error}).", "Check the modem's cable and power."
    )


def readings(interface: str | None) -> Readings[LteSignal]:
    client = _Client()
    with asyncio.Runner() as runner:
        try:
            runner.run(client.open(interface))
            while True:
                yield runner.run(client.read())
        except (OSError, EOFError, DBusError):
            raise DeviceError("modem.manager", "ModemManager does not answer on the system D-Bus.", _START) from None
        finally:
            runner.run(client.close())
