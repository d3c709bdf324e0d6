import contextlib
import types

import msgspec
import pytest
from pytest import approx

from uav_runtime.common.errors import UserError
from uav_runtime.config.board import BoardConfig
from uav_runtime.drone.sensors.energy import calibration
from uav_runtime.drone.sensors.energy.board import CALIBRATION_FILE
from uav_runtime.drone.sensors.energy.calibration import calibrate, fit
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_sitl.devices.board import EmulatedBoard


@pytest.fixture
def config(tmp_path):
    return BoardConfig(sysfs=str(tmp_path / "sys"))


@pytest.fixture
def board(tmp_path, monkeypatch):
    """A board that draws 4.6 W under a Pi 4's name, in simulated time, whose governor follows the load."""
    state = types.SimpleNamespace(cores=0.0, now_s=0.0, cpu_s=0.0)
    board = EmulatedBoard(tmp_path / "sys", "ina226", lambda: state.cores, model="Raspberry Pi 4 Model B")

    def sleep(seconds):
        state.now_s += seconds
        state.cpu_s += seconds * state.cores
        board.advance(seconds)

    @contextlib.contextmanager
    def load(cores):
        state.cores, board.clock_khz = cores, 2_400_000 if cores > 1 else 1_500_000
        yield

    process = types.SimpleNamespace(cpu_times=lambda: (state.cpu_s, 0.0))
    monkeypatch.setattr(calibration, "time", types.SimpleNamespace(sleep=sleep, monotonic=lambda: state.now_s))
    monkeypatch.setattr(calibration, "psutil", types.SimpleNamespace(Process=lambda: process))
    monkeypatch.setattr(calibration, "_cpu_load", load)
    return board


def test_the_fit_finds_the_boards_true_power_and_the_meter_uses_it(board, config, tmp_path):
    lines = []
    assert EnergyMeter(config, tmp_path / "state").busy_w == 3.0
    found = calibrate(config, tmp_path / "state", 2, lines.append)
    assert (found.idle_w, found.busy_w, len(lines)) == (approx(3.3), approx(4.6), 6)
    meter = EnergyMeter(config, tmp_path / "state")
    assert (meter.busy_w, meter.status().calibrated, meter.status().k) == (approx(4.6), True, found.k)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:20], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"busy_w": ', '"busy_w": -'), "busy_w"),
        (lambda text: text.replace("Pi 4", "Pi 5"), "another board"),
    ],
)
def test_an_unusable_calibration_is_reported_and_the_profile_serves(board, config, tmp_path, damage, cause):
    calibrate(config, tmp_path, 1, print)
    path = tmp_path / CALIBRATION_FILE
    path.write_text(damage(path.read_text()))
    meter = EnergyMeter(config, tmp_path)
    assert meter.busy_w == 3.0
    assert [cause in f.message for f in meter.diagnoses() if f.code == "energy.calibration"] == [True]


def test_a_failed_calibration_keeps_the_last_one(board, config, tmp_path):
    calibrate(config, tmp_path, 1, print)
    before = (tmp_path / CALIBRATION_FILE).read_bytes()
    board.undervoltage = True
    with pytest.raises(UserError, match="throttled"):
        calibrate(config, tmp_path, 1, print)
    assert (tmp_path / CALIBRATION_FILE).read_bytes() == before


def test_real_load_on_a_sensor_that_does_not_see_it_is_refused(config, tmp_path):
    EmulatedBoard(tmp_path / "sys", "ina226")
    with pytest.raises(UserError, match="did not rise"):
        calibrate(config, tmp_path, 1, print)
    assert not (tmp_path / CALIBRATION_FILE).exists()


def test_scattered_readings_are_refused():
    with pytest.raises(UserError, match="stray"):
        fit([(0, 3), (0.5, 7), (1, 6), (0.25, 3), (0.75, 8), (0, 6)])


def test_without_a_sensor_the_way_out_is_named(config, tmp_path):
    EmulatedBoard(tmp_path / "sys")
    with pytest.raises(UserError, match=r"no power sensor.*local_w"):
        calibrate(config, tmp_path, 30, print)
    with pytest.raises(UserError, match="no ina219"):
        calibrate(msgspec.structs.replace(config, sensor="ina219"), tmp_path, 30, print)
    with pytest.raises(UserError, match="1 to 3600"):
        calibrate(config, tmp_path, 0, print)
