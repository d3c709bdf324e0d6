"""An emulated Raspberry Pi 5: the sysfs files that the energy meter reads, laid out as the kernel documents them."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

CLOCKS_KHZ = range(1_500_000, 2_400_001, 100_000)
IDLE_W, BUSY_W, CORES = 3.3, 4.6, 4
RAPL_RANGE_UJ = 262_143_328_850
_POLICY = "devices/system/cpu/cpufreq/policy0"
_SENSOR = "class/hwmon/hwmon2"
_RAPL = "class/powercap/intel-rapl:0"


class EmulatedBoard:
    """Point `[board] sysfs` at `root`. Set `clock_khz`, `temperature_c` and `undervoltage` at any time.

    `busy_cores` tells how many cores are working now, which is what the optional power sensor shows.
    """

    def __init__(
        self,
        root: Path,
        sensor: Literal["ina226", "ina3221", "rapl"] | None = None,
        busy_cores: Callable[[], float] = lambda: 0.0,
        model: str = "Raspberry Pi 5 Model B Rev 1.0",
        cores: int = CORES,
    ) -> None:
        self.root = root
        self.clock_khz = CLOCKS_KHZ[-1]
        self.temperature_c = 50.0
        self.undervoltage = False
        self.energy_uj = 0.0
        self._sensor = sensor
        self._busy_cores, self._cores = busy_cores, cores
        self._residency_s = dict.fromkeys(CLOCKS_KHZ, 0.0)
        self._written: dict[str, object] = {}
        self._write("firmware/devicetree/base/model", model, end="\0")
        self._write(f"{_POLICY}/related_cpus", " ".join(map(str, range(cores))))
        self._write(f"{_POLICY}/cpuinfo_min_freq", CLOCKS_KHZ[0])
        self._write(f"{_POLICY}/cpuinfo_max_freq", CLOCKS_KHZ[-1])
        self._write("class/hwmon/hwmon0/name", "cpu_thermal")
        self._write("class/hwmon/hwmon1/name", "rpi_volt")
        if sensor == "rapl":
            self._write(f"{_RAPL}/name", "package-0")
            self._write(f"{_RAPL}/max_energy_range_uj", RAPL_RANGE_UJ)
        elif sensor:
            self._write(f"{_SENSOR}/name", sensor)
        self.advance(0.0)

    def advance(self, seconds: float) -> None:
        """Spend that long at `clock_khz`, and bring every file up to date."""
        self._residency_s[self.clock_khz] += seconds
        table = "\n".join(f"{khz} {int(spent_s * 100 + 1e-6)}" for khz, spent_s in self._residency_s.items())
        self._write(f"{_POLICY}/stats/time_in_state", table)
        self._write(f"{_POLICY}/scaling_cur_freq", self.clock_khz)
        self._write("class/thermal/thermal_zone0/temp", round(self.temperature_c * 1000))
        self._write("class/hwmon/hwmon1/in0_lcrit_alarm", int(self.undervoltage))
        watts = IDLE_W + BUSY_W * self._busy_cores() / self._cores * (self.clock_khz / CLOCKS_KHZ[-1]) ** 3
        self.energy_uj += watts * seconds * 1e6
        if self._sensor == "rapl":
            self._write(f"{_RAPL}/energy_uj", round(self.energy_uj) % RAPL_RANGE_UJ)
        elif self._sensor:
            self._write(f"{_SENSOR}/in1_input", 5000)
            self._write(f"{_SENSOR}/curr1_input", round(watts / 5 * 1000))
            if self._sensor == "ina226":
                self._write(f"{_SENSOR}/power1_input", round(watts * 1e6))

    async def run(self) -> None:
        """Advance in real time until cancelled."""
        before_s = time.monotonic()
        while True:
            await asyncio.sleep(0.002 if self._sensor == "rapl" else 0.02)  # RAPL is read over windows of 20 ms
            now_s = time.monotonic()
            self.advance(now_s - before_s)
            before_s = now_s

    def _write(self, name: str, value: object, end: str = "\n") -> None:
        """By renaming, since a reader of the real sysfs never sees half a value."""
        if self._written.get(name) != value:
            self._written[name] = value
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name}")
            partial.write_text(f"{value}{end}")
            partial.replace(path)
