"""Finds the settings that keep a computer's own serial port from carrying MAVLink."""

import os
import re
from pathlib import Path

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.board import PROFILES
from uav_runtime.drone.sensors.energy.clocks import read_text

ROOT = Path("/")
_SYMPTOMS = ("autopilot.port", "autopilot.silent", "autopilot.garbled")
_CONSOLE_FIX = "take this port's console= off the kernel's command line (on a Pi, with raspi-config), and reboot"
_HEADER_FIX = "for GPIO 14 and 15, add {} to /boot/firmware/config.txt, reboot, and set mavlink.url to /dev/ttyAMA0"


class Uart:
    """The set-up of the port at `device`. It reads only files that never wait."""

    def __init__(self, device: str) -> None:
        path = Path(os.path.realpath(ROOT / device.lstrip("/")))
        model = read_text(ROOT / "sys/firmware/devicetree/base/model")
        is_pi5 = bool(re.match(PROFILES["pi5"].model or "", model))
        header_fix = _HEADER_FIX.format("dtparam=uart0=on" if is_pi5 else "enable_uart=1 and dtoverlay=disable-bt")
        self._device = device
        self._is_console = path.name in read_text(ROOT / "sys/class/tty/console/active").split()
        self._causes: list[tuple[str, str]] = []  # what the port is, and the fix
        if model.startswith("Raspberry Pi"):
            if path.name in ("serial0", "ttyAMA0", "ttyS0") and not path.exists():
                self._causes.append(("is not switched on", header_fix))
            elif is_pi5 and path.name == "ttyAMA10":
                self._causes.append(("is the three-pin debug connector, not the GPIO header", header_fix))
            elif not is_pi5 and path.name == "ttyS0":
                self._causes.append(("is the mini UART, which loses bytes at high rates", header_fix))
            elif not is_pi5 and path.name == "ttyAMA0" and (ROOT / "dev/serial1").resolve() == path:
                self._causes.append(("is wired to Bluetooth, not to the GPIO header", header_fix))
        if self._is_console:
            self._causes.append(("has the Linux console on it", _CONSOLE_FIX))

    def explain(self, fault: Diagnosis | None) -> Diagnosis | None:
        """The link's fault with these causes added. A console is a fault even on a link that works."""
        if fault is None and self._is_console:
            message = f"{self._device} has the Linux console on it, which takes and adds bytes"
            return Diagnosis("autopilot.console", "warn", message, _CONSOLE_FIX)
        if fault is None or fault.code not in _SYMPTOMS or not self._causes:
            return fault
        causes, fixes = zip(*self._causes, strict=True)
        message = f"{fault.message}; this port {', and '.join(causes)}"
        return msgspec.structs.replace(fault, message=message, fix="; ".join((*fixes, f"failing that, {fault.fix}")))
