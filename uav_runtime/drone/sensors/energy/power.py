"""Power sensors: INA2xx and INA3221 through hwmon, the Pi 5's PMIC, and RAPL. Everything here may wait."""

import math
import re
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from uav_runtime.drone.sensors.energy.clocks import read_number, read_text
from uav_runtime.drone.sensors.energy.firmware import vcgencmd

_RAIL = re.compile(r"(\w+)_([AV]) +(?:current|volt)\(\d+\)=(\d+\.?\d*)\2")
_RAPL_WINDOW_S = 0.02  # the counter moves about once a millisecond
_DEFAULT_SHUNT_UOHM = 10_000  # what the kernel assumes when nobody has told it; common boards have ten times that
_TOTAL_RAILS = ("VDD_IN", "POM_5V_IN")  # how Jetsons label the supply of the whole module


class PowerSensor(msgspec.Struct, frozen=True):
    name: str  # as `sensor` in the config spells it
    read: Callable[[], float]
    pause_s: float  # between readings during a run
    most_w: float = 75.0  # more than any companion computer draws: the motors, or a wrong shunt value

    def watts(self) -> float:
        """Raises OSError, also for a value that cannot be right."""
        try:
            watts = self.read()
        except (OSError, ValueError) as error:
            raise OSError(f"{self.name}: {error}") from error
        if not 0 < watts <= self.most_w:
            raise OSError(f"{self.name} reads {watts:.1f} W, which cannot be this computer's supply")
        return watts


def find_sensor(choice: str, sysfs: Path, profile: str, shunt_ohm: float | None = None) -> PowerSensor | None:
    """The first working sensor that fits `choice`. Raises OSError if all that fit fail, or a named one is absent."""
    if choice == "none":
        return None
    chip, _, channel = choice.partition(":")
    failure = None if choice == "auto" else OSError(f"there is no {choice} on this board")
    for sensor in _sensors(sysfs, channel, shunt_ohm, with_pmic=choice == "pmic" or profile == "pi5"):
        if chip in ("auto", *re.split("[@:]", sensor.name)[:1], sensor.name.partition(":")[0]):
            try:
                sensor.watts()
            except OSError as error:
                failure = error
            else:
                return sensor
    if failure:
        raise failure
    return None


def parse_pmic(text: str) -> float:
    """The sum over rails, which are paired by name. Some have a voltage and no current."""
    readings = {(rail, unit): float(value) for rail, unit, value in _RAIL.findall(text)}
    rails = [rail for rail, unit in readings if unit == "A"]
    if "VDD_CORE" not in rails or any((rail, "V") not in readings for rail in rails):
        raise ValueError("the reply to pmic_read_adc is incomplete")
    return sum(readings[rail, "A"] * readings[rail, "V"] for rail in rails)


def _sensors(sysfs: Path, channel: str, shunt_ohm: float | None, with_pmic: bool) -> Iterator[PowerSensor]:
    """Those that see most of the board come first."""
    rails: dict[str, tuple[str, ...]]
    for chip in sorted((sysfs / "class/hwmon").glob("hwmon*"), key=lambda chip: (not _module_channels(chip), chip)):
        kind = read_text(chip / "name")
        name = f"{kind}@{(chip / 'device').resolve().name}" if (chip / "device").exists() else kind
        if kind == "ina3221":
            channels = [channel] if channel else _module_channels(chip) or ["1"]
            rails = {f"shunt{n}_resistor": (f"in{n}_input", f"curr{n}_input") for n in channels}  # mV and mA
            name += f":{channels[0]}" if len(channels) == 1 else ""
        elif re.fullmatch(r"ina2\d\d", kind):
            rails = {"shunt_resistor": ("power1_input",)}
        else:
            continue
        yield PowerSensor(name, partial(_ina_watts, chip, rails, shunt_ohm), 0.02)
    if with_pmic and shutil.which("vcgencmd"):
        yield PowerSensor("pmic", lambda: parse_pmic(vcgencmd("pmic_read_adc")), 0.15)  # each reading is a process
    zones = sorted((sysfs / "class/powercap").glob("intel-rapl:*"))
    if packages := [zone for zone in zones if read_text(zone / "name").startswith("package")]:
        yield PowerSensor("rapl", partial(_rapl_watts, packages), 0.0, most_w=2000.0)


def _module_channels(chip: Path) -> list[str]:
    """A Jetson's channels that add up to its draw, by their labels. An AGX has no total, and its first is the GPU."""
    labels = {channel: label for channel in "123" if (label := read_text(chip / f"in{channel}_label"))}
    if totals := [channel for channel, label in labels.items() if label in _TOTAL_RAILS]:
        return totals[:1]
    return list(labels) if all(any(part in label for label in labels.values()) for part in ("CPU", "GPU")) else []


def _ina_watts(chip: Path, rails: dict[str, tuple[str, ...]], shunt_ohm: float | None) -> float:
    """`rails` gives, by the file of each one's shunt, the files whose product is its microwatts."""
    watts = 0.0
    for shunt, factors in rails.items():
        kernel_uohm = read_number(chip / shunt)
        if shunt_ohm is None and kernel_uohm == _DEFAULT_SHUNT_UOHM:
            raise ValueError("its shunt is unknown, as the kernel has only its default. Set board.shunt_ohm")
        scale = kernel_uohm / 1e6 / shunt_ohm if shunt_ohm and kernel_uohm else 1.0
        watts += scale * math.prod(int((chip / factor).read_bytes()) for factor in factors) / 1e6
    return watts


def _rapl_watts(zones: list[Path]) -> float:
    def counters() -> tuple[float, list[int]]:
        return time.monotonic(), [int((zone / "energy_uj").read_bytes()) for zone in zones]

    start_s, before = counters()
    time.sleep(_RAPL_WINDOW_S)
    end_s, after = counters()
    spent_uj = sum(
        new - old if new >= old else new - old + int((zone / "max_energy_range_uj").read_bytes())
        for zone, old, new in zip(zones, before, after, strict=True)
    )
    return spent_uj / 1e6 / (end_s - start_s)
