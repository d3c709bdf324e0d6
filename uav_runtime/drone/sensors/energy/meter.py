"""The joules that one local run adds to what the idle board draws."""

import asyncio
import math
import time
from collections import deque
from pathlib import Path

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.common.result import EnergySource
from uav_runtime.config.board import PROFILES, BoardConfig
from uav_runtime.drone.sensors.energy.board import BoardHardware
from uav_runtime.drone.sensors.energy.clocks import Residency
from uav_runtime.drone.sensors.energy.firmware import Throttling, read_throttling
from uav_runtime.drone.sensors.energy.power import PowerSensor, find_sensor
from uav_runtime.drone.sensors.energy.sampler import Sampler
from uav_runtime.drone.sensors.latest import LatestReading

_IDLE_PAUSE_S = 10.0  # between looks at a device while nothing runs
_SEARCH_PAUSE_S = 60.0  # between searches for a power sensor on a board that has none
_THROTTLING_PAUSE_S = 1.0  # during runs
_COOLING_S = 0.25  # after a run, before the board counts as idle
_IDLE_READINGS, _FEWEST_IDLE_READINGS = 12, 3
_FIRST_IDLE_PAUSE_S, _EARLY_IDLE_PAUSE_S = 0.1, 1.0  # shorter pauses while the idle readings are being gathered
_LONGEST_GAP_S = 0.5  # a run with a longer stretch between readings was not measured
_LONGEST_RUN_S = 600.0  # sampling stops for a run that is never ended
_MOST_SLOWING = 5.0  # A Pi's lowest clock is a quarter of its highest, so more than this is a bad reading.


class Metering(msgspec.Struct):
    """What is measured of one local run. The power sensor's thread adds its readings."""

    began_at_s: float
    residency: Residency
    read_at_s: float
    longest_gap_s: float = 0.0  # between two readings
    watts: list[float] = []


class EnergyStatus(msgspec.Struct, frozen=True):
    profile: str
    source: EnergySource  # of the latest run or, before any, the best available
    busy_w: float
    busy_w_from: str
    k: float | None  # of E = k·L·f²
    sensor: str | None
    idle_w: float | None  # measured
    throttling: tuple[str, ...] | None  # the causes now; None: unknown
    calibrated: bool
    emulated: bool


class EnergyMeter:
    """One run at a time. `begin`, `end` and `status` never wait for a device."""

    def __init__(self, config: BoardConfig, state_dir: Path) -> None:
        self._config = config
        self._board = board = BoardHardware(config)
        self._calibration = self._calibration_fault = None
        try:
            self._calibration = board.load_calibration(state_dir)
        except UserError as error:
            self._calibration_fault = Diagnosis("energy.calibration", "warn", str(error), "run `uav-runtime calibrate`")
        if config.local_w is not None:
            self.busy_w, self._busy_w_from = config.local_w, "board.local_w"
        elif self._calibration:
            self.busy_w, self._busy_w_from = self._calibration.busy_w, f"calibration against {self._calibration.sensor}"
        else:
            self.busy_w, self._busy_w_from = PROFILES[board.profile].busy_w, PROFILES[board.profile].source
        self._metering: Metering | None = None
        self._ended_at_s = -math.inf
        self._source: EnergySource | None = None
        self._sensor: PowerSensor | None = None
        self._idle_readings_w = deque[float](maxlen=_IDLE_READINGS)
        self._idle_w: float | None = None
        self._throttling = LatestReading[Throttling](stale_after_s=2 * _IDLE_PAUSE_S)
        self._power = Sampler("power sensor", self._sample_power)
        self._firmware = Sampler("firmware", self._sample_throttling)
        self._samplers = [self._power] * (config.local_w is None) + [self._firmware] * board.is_pi
        self._running = False
        self._firmware_slowing = 1.0
        self._free_w: float | None = None  # that the latest measured run added while nothing held the clock back

    async def run(self) -> None:
        """Sample in the background until cancelled."""
        self._running = True
        for sampler in self._samplers:
            sampler.start()
        try:
            await asyncio.Event().wait()
        finally:
            self._running = False
            for sampler in self._samplers:
                sampler.stop()

    def begin(self) -> Metering:
        now_s = time.monotonic()
        metering = self._metering = Metering(now_s, self._board.clocks.residency(), read_at_s=now_s)
        if self._sensor:
            self._power.wake()
        if self._board.is_pi and not self._throttling_is_recent(now_s):
            self._firmware.wake()
        return metering

    def end(self, metering: Metering, run_s: float, cpu_s: float) -> tuple[float, EnergySource]:
        """The run's joules, and how they are known. `cpu_s` is summed over the worker's threads."""
        now_s = self._ended_at_s = time.monotonic()
        if self._metering is metering:
            self._metering = None
        joules, source = self._joules(metering, max(0.0, run_s), max(0.0, cpu_s), now_s)
        self._source = source
        return joules, source

    def slowing(self) -> float:
        """How many times as long a run takes now as at the board's full clock. 1 if nothing says otherwise."""
        clocks = self._board.clocks
        by_kernel = clocks.top_khz / (clocks.ceiling_khz() or math.inf)
        throttling = self._throttling.fresh(time.monotonic())
        by_firmware = self._firmware_slowing if throttling and throttling.now else 1.0
        return min(max(by_kernel, by_firmware, 1.0), _MOST_SLOWING)

    def status(self) -> EnergyStatus:
        board = self._board
        sensor = None if self._power.fault else self._sensor
        throttling = None if self._firmware.fault else self._throttling.fresh(time.monotonic())
        has_dvfs = board.clocks.top_khz > 0 and self._config.local_w is None
        return EnergyStatus(
            profile=board.profile,
            source=self._source or ("measured" if sensor else "dvfs" if has_dvfs else "assumed"),
            busy_w=self.busy_w,
            busy_w_from=self._busy_w_from,
            k=board.k(self.busy_w) if has_dvfs else None,
            sensor=sensor.name if sensor else None,
            idle_w=self._idle_w if sensor else None,
            throttling=throttling.now if throttling else None,
            calibrated=self._calibration is not None,
            emulated=board.emulated or self._config.slowdown != 1,
        )

    def diagnoses(self) -> list[Diagnosis]:
        """For `doctor`. Unless `run` is running, this looks at the devices, which may take some seconds."""
        if not self._running:
            for sampler in self._samplers:
                sampler.start()
            for sampler in self._samplers:
                sampler.wait_for_first_try()
                sampler.stop()
        found = [self._source_diagnosis(), self._calibration_fault, self._throttling_diagnosis()]
        if fault := self._power.fault:
            fix = 'check its wiring, shunt value and permissions (RAPL is root\'s), or set board.sensor = "none"'
            found.append(Diagnosis("energy.sensor", "warn", f"energy is not measured: {fault}", fix))
        if not self._board.sysfs.is_dir():
            message = f"board.sysfs names {self._board.sysfs}, which is not a folder"
            found.append(Diagnosis("energy.sysfs", "warn", message, "remove that setting"))
        return [diagnosis for diagnosis in found if diagnosis]

    def _joules(self, metering: Metering, run_s: float, cpu_s: float, now_s: float) -> tuple[float, EnergySource]:
        if self._config.local_w is not None:
            return self.busy_w * run_s, "assumed"
        watts, idle_w = metering.watts[:], self._idle_w
        if watts and idle_w is not None and max(metering.longest_gap_s, now_s - metering.read_at_s) <= _LONGEST_GAP_S:
            added_w = sum(watts) / len(watts) - idle_w
            if added_w > 0:  # otherwise the run was lost in the noise, or the sensor is on another rail
                self._judge_clock_by_power(added_w, now_s)
                return added_w * run_s, "measured"
        clocks = self._board.clocks
        throttling = self._throttling.fresh(now_s) or Throttling()
        cap_khz = throttling.clock_khz if throttling.held_back else math.inf
        share = clocks.power_share(metering.residency, cap_khz or math.inf)
        if share is None and not self._calibration:  # nothing is known of this board, not even what one core draws
            return self.busy_w * run_s, "assumed"
        joules = self.busy_w * cpu_s / clocks.cores * (1.0 if share is None else share)
        return joules, "assumed" if share is None or cap_khz is None else "dvfs"

    def _judge_clock_by_power(self, added_w: float, now_s: float) -> None:
        """Where the firmware throttles but does not tell its clock: power goes with the clock's cube."""
        throttling = self._throttling.fresh(now_s) or Throttling()
        if not throttling.now:
            self._free_w = added_w
        elif throttling.clock_khz is None and self._free_w:
            self._firmware_slowing = (self._free_w / added_w) ** (1 / 3)

    def _active_metering(self, now_s: float) -> Metering | None:
        metering = self._metering
        return metering if metering and now_s - metering.began_at_s < _LONGEST_RUN_S else None

    def _sample_power(self) -> float:
        config, board = self._config, self._board
        sensor = self._sensor or find_sensor(config.sensor, board.sysfs, board.profile, config.shunt_ohm)
        if sensor is None:
            return _SEARCH_PAUSE_S
        self._sensor = sensor
        start_s = time.monotonic()
        metering = self._active_metering(start_s)
        try:
            watts = sensor.watts()
        except OSError:  # it may come back under another hwmon number, or be replaced
            self._sensor = self._idle_w = None
            self._idle_readings_w.clear()
            raise
        now_s = time.monotonic()
        if self._active_metering(now_s) is not metering:  # the reading straddles a run's start or end
            return sensor.pause_s
        if metering:
            metering.longest_gap_s, metering.read_at_s = max(metering.longest_gap_s, now_s - metering.read_at_s), now_s
            metering.watts.append(watts)
            return sensor.pause_s
        if start_s - self._ended_at_s < _COOLING_S:
            return _COOLING_S
        readings_w = self._idle_readings_w
        readings_w.append(watts)
        if len(readings_w) < _FEWEST_IDLE_READINGS:
            return _FIRST_IDLE_PAUSE_S
        # The lower quartile is taken, because start-up, radios and other programs only ever add power.
        self._idle_w = sorted(readings_w)[len(readings_w) // 4]
        return _EARLY_IDLE_PAUSE_S if len(readings_w) < _IDLE_READINGS else _IDLE_PAUSE_S

    def _sample_throttling(self) -> float:
        throttling = read_throttling(self._board.sysfs, self._board.clocks)
        busy = self._active_metering(time.monotonic()) is not None
        if not throttling.now:
            self._firmware_slowing = 1.0
        elif throttling.clock_khz and busy:  # An idle board's clock is low anyway.
            self._firmware_slowing = self._board.clocks.top_khz / throttling.clock_khz if throttling.held_back else 1.0
        self._throttling.publish(throttling)
        return _THROTTLING_PAUSE_S if busy else _IDLE_PAUSE_S

    def _throttling_is_recent(self, now_s: float) -> bool:
        age_s = self._throttling.age_s(now_s)
        return age_s is not None and age_s < _THROTTLING_PAUSE_S

    def _source_diagnosis(self) -> Diagnosis:
        status = self.status()
        if status.sensor:
            how = f"measured by {status.sensor}"
        else:
            how = f"{'derived from DVFS' if status.k else 'assumed'}, from {self.busy_w:.1f} W ({status.busy_w_from})"
        return Diagnosis("energy.source", "ok", f"{self._board.description}: the energy of local runs is {how}")

    def _throttling_diagnosis(self) -> Diagnosis | None:
        if not self._board.is_pi:
            return None
        code, fault = "board.throttling", self._firmware.fault
        throttling = self._throttling.fresh(time.monotonic())
        if fault or throttling is None:
            message = f"throttling is unknown: {fault or 'not read yet'}"
            return Diagnosis(code, "warn", message, "install vcgencmd, and add this user to the video group")
        causes = throttling.now or throttling.since_boot
        if not causes:
            return Diagnosis(code, "ok", "the board is not throttled")
        fix = "use a stronger 5 V supply and a shorter cable" if "undervoltage" in causes else "cool the board better"
        if throttling.now:
            return Diagnosis(code, "fail", f"the board is throttled now: {', '.join(causes)}", fix)
        return Diagnosis(code, "warn", f"the board has been throttled since it booted: {', '.join(causes)}", fix)
