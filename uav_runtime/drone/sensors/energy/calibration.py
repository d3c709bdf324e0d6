"""`uav-runtime calibrate`: fits the energy model to a power sensor."""

import contextlib
import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from uav_runtime.common.errors import UserError
from uav_runtime.config.board import BoardConfig
from uav_runtime.drone.sensors.energy.board import CALIBRATION_VERSION, BoardHardware, Calibration
from uav_runtime.drone.sensors.energy.firmware import read_throttling
from uav_runtime.drone.sensors.energy.power import PowerSensor, find_sensor

# Loads, as shares of all cores. They are shuffled, so that a drift from heat spoils the fit and is noticed.
_LEVELS = (0.0, 0.5, 1.0, 0.25, 0.75, 0.0)
_SETTLING = 0.25  # of each level's time, for the governor and the sensor's averaging
_LEAST_RISE_W = 0.1
_WORST_ERROR = 0.15  # of the rise from idle to the highest load
_CYCLE_S = 0.02  # a partial load works and then rests, once in this time


def calibrate(config: BoardConfig, state_dir: Path, seconds: float, progress: Callable[[str], None]) -> Calibration:
    """Load the CPU at several levels for `seconds` in all, and store the fit if it can be trusted."""
    if not 1 <= seconds <= 3600:
        raise UserError(f"calibration takes from 1 to 3600 seconds, not {seconds:g}")
    board = BoardHardware(config)
    points = []
    try:
        sensor = find_sensor(config.sensor, board.sysfs, board.profile, config.shunt_ohm)
        if sensor is None:
            cause = 'board.sensor is "none"' if config.sensor == "none" else "this board has no power sensor"
            raise UserError(
                f"{cause}. Calibration needs a Pi 5's PMIC (through vcgencmd), an INA2xx or INA3221 in hwmon, or "
                "RAPL. With a meter of your own, set board.local_w to the watts that a running task adds"
            )
        for level in _LEVELS:
            with _cpu_load(level * board.clocks.cores):
                points.append(_measure(board, sensor, seconds / len(_LEVELS)))
            progress(f"{level:4.0%} load: {points[-1][1]:.2f} W by {sensor.name}")
    except OSError as error:
        raise UserError(f"cannot read the power sensor: {error}. Nothing was stored") from error
    idle_w, busy_w, error_w = fit(points)
    calibration = Calibration(
        CALIBRATION_VERSION, board.description, sensor.name, idle_w, busy_w, error_w, board.k(busy_w)
    )
    calibration.save(state_dir)
    return calibration


def fit(points: list[tuple[float, float]]) -> tuple[float, float, float]:
    """Idle watts, full-load watts above idle and the error, from pairs of modelled load (0 to 1) and watts."""
    loads, watts = zip(*points, strict=True)
    busy_w, idle_w = statistics.linear_regression(loads, watts) if max(loads) > min(loads) else (0.0, 0.0)
    rise_w = busy_w * (max(loads) - min(loads))
    if rise_w < _LEAST_RISE_W:
        raise UserError(
            f"power did not rise with load ({min(watts):.2f} to {max(watts):.2f} W), so the sensor does not see the "
            "CPU's supply. Name the right one in board.sensor. Nothing was stored"
        )
    error_w = math.sqrt(statistics.fmean((idle_w + busy_w * load - w) ** 2 for load, w in points))
    if error_w > _WORST_ERROR * rise_w:
        raise UserError(
            f"the readings stray {error_w:.2f} W from the model, over a rise of {rise_w:.2f} W. Stop the daemon and "
            "other programs, let the board cool, and calibrate for longer. Nothing was stored"
        )
    return idle_w, busy_w, error_w


def _measure(board: BoardHardware, sensor: PowerSensor, seconds: float) -> tuple[float, float]:
    """The load as the meter would model it, and the mean watts."""
    time.sleep(seconds * _SETTLING)
    process = psutil.Process()
    start_s, start_cpu_s, residency = time.monotonic(), sum(process.cpu_times()[:2]), board.clocks.residency()
    readings_w: list[float] = []
    while not readings_w or time.monotonic() - start_s < seconds * (1 - _SETTLING):
        readings_w.append(sensor.watts())
        time.sleep(sensor.pause_s)
    busy_cores = (sum(process.cpu_times()[:2]) - start_cpu_s) / (time.monotonic() - start_s)
    share = board.clocks.power_share(residency, _cap_khz(board))
    return busy_cores / board.clocks.cores * (1.0 if share is None else share), statistics.fmean(readings_w)


def _cap_khz(board: BoardHardware) -> float:
    try:
        throttling = read_throttling(board.sysfs, board.clocks) if board.is_pi else None
    except OSError:
        return math.inf
    if throttling is None or not throttling.held_back:
        return math.inf
    if throttling.clock_khz is None:
        raise UserError(
            f"the board is throttled ({', '.join(throttling.now)}) to an unknown clock. "
            "Cool it or mend its supply, then calibrate again. Nothing was stored"
        )
    return throttling.clock_khz


@contextlib.contextmanager
def _cpu_load(cores: float) -> Iterator[None]:
    """Keep that many cores multiplying matrices, as inference does."""
    import numpy as np

    done = threading.Event()

    def work(duty: float) -> None:
        matrices = np.ones((128, 48, 48), np.float32)  # small enough that BLAS starts no threads of its own
        product = np.empty_like(matrices)
        while not done.wait((1 - duty) * _CYCLE_S):
            until_s = time.monotonic() + duty * _CYCLE_S
            while time.monotonic() < until_s:
                np.matmul(matrices, matrices, out=product)

    threads = [threading.Thread(target=work, args=(min(1.0, cores - n),)) for n in range(math.ceil(cores))]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        done.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
