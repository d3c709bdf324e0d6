"""Throttling by a Raspberry Pi's firmware, which cpufreq does not see. Everything here may wait."""

import re
import subprocess
from pathlib import Path

import msgspec

from uav_runtime.drone.sensors.energy.clocks import Clocks, read_number, read_text

_CAUSES = ("undervoltage", "clock capped", "throttled", "soft temperature limit")  # bits 0-3; 16-19 since boot
_SAME_CLOCK = 0.97  # a measured clock is a little off even when nothing holds it back
_HOT_MILLIDEGREES = 80_000  # where the firmware starts to throttle


class Throttling(msgspec.Struct, frozen=True):
    now: tuple[str, ...] = ()
    since_boot: tuple[str, ...] = ()
    clock_khz: int | None = None  # the true clock, while throttled; None if it cannot be read
    held_back: bool = False  # whether the clock is, or may be, below what the kernel asked for


def vcgencmd(*arguments: str) -> str:
    """The firmware's reply. Raises OSError."""
    try:
        done = subprocess.run(["vcgencmd", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=2)
    except subprocess.TimeoutExpired:
        raise OSError("vcgencmd does not answer") from None
    if done.returncode:
        said = " ".join((done.stdout + done.stderr).decode(errors="replace").split())
        raise OSError(f"vcgencmd failed: {said[:100]}")
    return done.stdout.decode(errors="replace")


def read_throttling(sysfs: Path, clocks: Clocks) -> Throttling:
    """From vcgencmd or, failing that, from the kernel's alarms. Raises OSError if neither tells."""
    try:
        flags = _reply(r"throttled=(0x[0-9a-fA-F]+)", "get_throttled")
        now, past = (tuple(c for bit, c in enumerate(_CAUSES) if flags >> (bit + shift) & 1) for shift in (0, 16))
        if not now:
            return Throttling(now, past)
        clock_khz = _reply(r"frequency\(\d+\)=([1-9]\d{6,10})\b", "measure_clock", "arm") // 1000
        return Throttling(now, past, clock_khz, held_back=clock_khz < _SAME_CLOCK * clocks.requested_khz())
    except OSError:
        chips = [chip for chip in (sysfs / "class/hwmon").glob("hwmon*") if read_text(chip / "name") == "rpi_volt"]
        alarm = read_number(chips[0] / "in0_lcrit_alarm") if chips else None
        heat = read_number(sysfs / "class/thermal/thermal_zone0/temp")
        now = ("undervoltage",) * bool(alarm) + ("hot",) * ((heat or 0) >= _HOT_MILLIDEGREES)
        if not now and None in (alarm, heat):
            raise
        return Throttling(now, held_back=bool(now))


def _reply(pattern: str, *arguments: str) -> int:
    reply = vcgencmd(*arguments)
    if match := re.search(pattern, reply):
        return int(match[1], 0)
    raise OSError(f"vcgencmd {arguments[0]} gave {reply.strip()[:60]!r}")
