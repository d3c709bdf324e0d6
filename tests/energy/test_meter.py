import asyncio
import contextlib
import os
import shutil
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from uav_runtime.config.board import BoardConfig
from uav_runtime.drone.sensors.energy import sampler
from uav_runtime.drone.sensors.energy.clocks import parse_time_in_state
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_runtime.drone.sensors.energy.power import find_sensor, parse_pmic
from uav_sitl.devices.board import RAPL_RANGE_UJ, EmulatedBoard

POLICY = "devices/system/cpu/cpufreq/policy0"
PMIC = """   3V3_SYS_A current(1)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
  VDD_CORE_V volt(15)=0.90000000V
   3V3_SYS_V volt(9)=3.30000000V
     EXT5V_V volt(24)=5.10000000V
      BATT_V volt(25)=0.00000000V"""


@pytest.fixture
def root(tmp_path):
    return tmp_path / "sys"


def meter_on(root, **config):
    return EnergyMeter(BoardConfig(sysfs=str(root), **config), root.parent / "state")


def diagnosis(meter, code):
    return next((found for found in meter.diagnoses() if found.code == code), None)


def one_second(meter, board, cpu_s=4.0):
    metering = meter.begin()
    board.advance(1.0)
    return meter.end(metering, 1.0, cpu_s)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def while_running(meter, scenario):
    async def main():
        task = asyncio.create_task(meter.run())
        await asyncio.sleep(0)
        await scenario()
        task.cancel()

    asyncio.run(main())


def test_energy_is_k_times_cycles_times_clock_squared_at_each_clock(root):
    board = EmulatedBoard(root)
    board.advance(100)
    meter = meter_on(root)
    assert one_second(meter, board) == (approx(4.6), "dvfs")
    metering = meter.begin()
    for board.clock_khz, seconds in ((1_500_000, 0.5), (2_400_000, 1.5)):
        board.advance(seconds)
    k = meter.status().k
    expected_j = k * (0.5 * 1.5e9) * 1.5e9**2 + k * (1.5 * 2.4e9) * 2.4e9**2
    assert meter.end(metering, 2.0, 2.0) == (approx(expected_j), "dvfs")


@pytest.mark.parametrize("table", [None, "", "1500000 0\n2400000 0\n", "rubbish"])
def test_without_usable_residency_the_current_clock_serves(root, table):
    board = EmulatedBoard(root)
    board.advance(5)
    board.clock_khz = 1_500_000
    board.advance(0)
    meter = meter_on(root)
    metering = meter.begin()
    if table is not None:
        (root / POLICY / "stats/time_in_state").write_text(table)
    assert meter.end(metering, 0.004, 0.004) == (approx(4.6 / 4 * 0.004 * (15 / 24) ** 3), "dvfs")


def test_of_several_policies_the_one_that_sped_up_counts(root):
    board = EmulatedBoard(root)
    board.clock_khz = 1_500_000
    board.advance(0)
    shutil.copytree(root / POLICY, (root / POLICY).with_name("policy4"))
    board.clock_khz = 2_400_000
    (root / POLICY).with_name("policy4").joinpath("related_cpus").write_text("4 5 6 7\n")
    assert one_second(meter_on(root), board, cpu_s=8) == (approx(4.6), "dvfs")


def test_a_machine_without_cpufreq_assumes(root):
    root.mkdir()
    meter = meter_on(root)
    assert meter.end(meter.begin(), 0.45, 0.3) == (approx(0.45 * 4.6), "assumed")
    assert [(f.level, "assumed" in f.message) for f in meter.diagnoses()] == [("ok", True)]
    assert (meter.status().throttling, meter.status().k) == (None, None)


def test_local_w_overrides_everything(root):
    board = EmulatedBoard(root, "ina226")
    meter = meter_on(root, local_w=2.0)
    assert (meter.busy_w, one_second(meter, board, cpu_s=0.1)) == (2.0, (2.0, "assumed"))


@pytest.mark.parametrize(
    ("model", "profile", "busy_w"),
    [
        ("Raspberry Pi 5 Model B Rev 1.0", "pi5", 4.6),
        ("Raspberry Pi Compute Module 4 Rev 1.1", "pi4", 3.0),
        ("Raspberry Pi Zero 2 W Rev 1.0", "zero2w", 2.4),
        ("NVIDIA Jetson Orin Nano", "generic", 4.6),
    ],
)
def test_the_device_tree_picks_the_profile(root, model, profile, busy_w):
    EmulatedBoard(root, model=model)
    status = meter_on(root).status()
    assert (status.profile, status.busy_w, status.emulated) == (profile, busy_w, True)


def test_firmware_throttling_lowers_the_clock_that_cpufreq_reports(root, vcgencmd):
    vcgencmd(get_throttled="throttled=0x50005", measure_clock="frequency(0)=1200000000")
    board = EmulatedBoard(root)
    meter = meter_on(root)

    async def scenario():
        await until(lambda: meter.status().throttling)
        assert meter.status().throttling == ("undervoltage", "throttled")
        assert one_second(meter, board) == (approx(4.6 / 8), "dvfs")
        assert (diagnosis(meter, "board.throttling").level, "supply" in diagnosis(meter, "board.throttling").fix) == (
            "fail",
            True,
        )
        vcgencmd(get_throttled="throttled=0x50000")
        await until(lambda: one_second(meter, board) == (approx(4.6), "dvfs"))
        assert diagnosis(meter, "board.throttling").level == "warn"

    while_running(meter, scenario)


def test_the_kernels_limit_and_the_firmwares_clock_tell_how_much_runs_slow(root, vcgencmd):
    vcgencmd(get_throttled="throttled=0x50005", measure_clock="frequency(0)=1200000000")
    EmulatedBoard(root)
    meter = meter_on(root)
    assert meter.slowing() == 1
    (root / POLICY / "scaling_max_freq").write_text("1600000")
    assert meter.slowing() == 1.5

    async def scenario():
        meter.begin()
        await until(lambda: meter.slowing() == 2)
        vcgencmd(get_throttled="throttled=0x50000")
        await until(lambda: meter.slowing() == 1.5)

    while_running(meter, scenario)


@pytest.mark.parametrize(("setting", "value"), [("undervoltage", True), ("temperature_c", 85)])
def test_throttling_to_an_unknown_clock_is_not_called_dvfs(root, setting, value):
    board = EmulatedBoard(root)
    meter = meter_on(root)
    assert diagnosis(meter, "board.throttling").level == "ok"
    setattr(board, setting, value)
    board.advance(0)
    meter = meter_on(root)
    assert diagnosis(meter, "board.throttling").level == "fail"
    assert one_second(meter, board) == (approx(4.6), "assumed")


def test_throttling_that_cannot_be_read_is_unknown(root):
    EmulatedBoard(root)
    shutil.rmtree(root / "class")
    meter = meter_on(root)
    assert "unknown" in diagnosis(meter, "board.throttling").message
    assert meter.status().throttling is None


async def measured_run(meter, board, cores):
    """Two cores' work for a second, of which the meter is told no CPU time."""
    await until(lambda: meter.status().idle_w)
    async with asyncio.timeout(30):
        while True:  # on a loaded machine the readings may be too far apart
            cores[0] = 2
            board.advance(0)
            metering = meter.begin()
            await until(lambda metering=metering: len(metering.watts) >= 2)
            result = meter.end(metering, 1.0, 0.0)
            cores[0] = 0
            board.advance(0)
            if result[1] == "measured":
                return result[0]


def test_the_power_of_a_hot_board_tells_how_much_runs_slow(root):
    cores = [0]
    board = EmulatedBoard(root, "ina226", lambda: cores[0])
    meter = meter_on(root)

    async def scenario():
        await measured_run(meter, board, cores)
        board.temperature_c, board.clock_khz = 85, 1_600_000
        board.advance(0)
        meter.begin()
        await until(lambda: meter.status().throttling)
        await measured_run(meter, board, cores)
        assert meter.slowing() == approx(1.5, rel=0.15)

    while_running(meter, scenario)


@pytest.mark.parametrize("chip", ["ina226", "ina3221"])
def test_a_sensor_measures_what_the_run_adds_to_idle(root, chip):
    cores = [0]
    board = EmulatedBoard(root, chip, lambda: cores[0])
    meter = meter_on(root)

    async def scenario():
        assert await measured_run(meter, board, cores) == approx(2.3, abs=0.01)
        assert (meter.status().idle_w, meter.status().source) == (approx(3.3), "measured")

    while_running(meter, scenario)


def test_a_stuck_sensor_delays_nothing_is_reported_and_recovers(root, monkeypatch):
    monkeypatch.setattr(sampler, "_STUCK_S", 0.2)
    monkeypatch.setattr(sampler, "_RETRY_S", 0.05)
    cores = [0]
    board = EmulatedBoard(root, "ina226", lambda: cores[0])
    meter = meter_on(root)
    chip = root / "class/hwmon/hwmon2"

    async def scenario():
        await until(lambda: meter.status().idle_w)
        os.mkfifo(root / "stuck")
        held = os.open(root / "stuck", os.O_RDWR)  # readers now wait until this is closed
        (root / "stuck").replace(chip / "power1_input")
        await until(lambda: one_second(meter, board) and diagnosis(meter, "energy.sensor"))
        assert "does not answer" in diagnosis(meter, "energy.sensor").message
        assert (one_second(meter, board), meter.status().sensor) == ((approx(4.6), "dvfs"), None)
        (chip / "power1_input").unlink()
        os.close(held)
        await until(lambda: meter.status().idle_w is None and "ina226" in str(diagnosis(meter, "energy.sensor")))
        (chip / "power1_input").write_text("3300000\n")
        assert await measured_run(meter, board, cores) == approx(2.3)

    while_running(meter, scenario)


@pytest.mark.parametrize("microwatts", [0, 400_000_000])
def test_a_sensor_on_another_rail_is_not_believed(root, microwatts):
    EmulatedBoard(root, "ina226")
    (root / "class/hwmon/hwmon2/power1_input").write_text(f"{microwatts}\n")
    meter = meter_on(root)
    assert "cannot be this computer's supply" in diagnosis(meter, "energy.sensor").message
    assert meter.status().source == "dvfs"


def test_a_sensor_is_chosen_by_chip_address_and_channel(root):
    EmulatedBoard(root, "ina226")
    chip = root / "class/hwmon/hwmon3"
    chip.mkdir()
    (root / "devices/1-0041").mkdir()
    (chip / "device").symlink_to(root / "devices/1-0041")
    for name, value in {"name": "ina3221", "in2_input": 5000, "curr2_input": 1200}.items():
        (chip / name).write_text(f"{value}\n")
    for choice in ("ina3221:2", "ina3221@1-0041:2"):
        sensor = find_sensor(choice, root, "pi5")
        assert (sensor.name, sensor.watts()) == ("ina3221@1-0041:2", approx(6.0))
    assert find_sensor("none", root, "pi5") is None
    with pytest.raises(OSError, match="no ina226@1-0045"):
        find_sensor("ina226@1-0045", root, "pi5")


def add_chip(root, number, **files):
    chip = root / f"class/hwmon/hwmon{number}"
    chip.mkdir(parents=True)
    for name, value in files.items():
        (chip / name).write_text(f"{value}\n")


def add_ina3221(root, number, **watts_by_label):
    files = {}
    for n, (label, watts) in enumerate(watts_by_label.items(), 1):
        files |= {f"in{n}_label": label, f"in{n}_input": 5000, f"curr{n}_input": watts * 200}
        files[f"shunt{n}_resistor"] = 2000
    add_chip(root, number, name="ina3221", **files)


@pytest.mark.parametrize(
    ("rails", "watts"),
    [
        ({"VDD_GPU_SOC": 3, "VDD_CPU_CV": 6, "VIN_SYS_5V0": 4}, 13),  # AGX Orin
        ({"VDD_IN": 9, "VDD_CPU_GPU_CV": 4, "VDD_SOC": 2}, 9),  # Orin Nano
    ],
)
def test_a_jetson_is_measured_whole_and_not_by_its_gpus_rail(root, rails, watts):
    add_ina3221(root, 0, VDDQ=1)
    add_ina3221(root, 1, **rails)
    assert find_sensor("auto", root, "generic").watts() == approx(watts)


def test_the_kernels_default_shunt_is_not_believed(root):
    EmulatedBoard(root)
    add_chip(root, 2, name="ina219", shunt_resistor=10_000, power1_input=33_000_000)  # 3.3 W through 0.1 ohm
    meter = meter_on(root)
    assert "shunt_ohm" in diagnosis(meter, "energy.sensor").message
    assert meter.status().source == "dvfs"
    assert "measured by ina219" in diagnosis(meter_on(root, shunt_ohm=0.1), "energy.source").message
    assert find_sensor("auto", root, "pi5", shunt_ohm=0.1).watts() == approx(3.3)


def test_the_pmics_rails_are_paired_by_name(root, vcgencmd):
    vcgencmd(pmic_read_adc=PMIC)
    assert find_sensor("auto", root, "pi5").watts() == approx(2.13)
    assert find_sensor("auto", root, "pi4") is None
    with pytest.raises(ValueError, match="incomplete"):
        parse_pmic(PMIC.replace("3V3_SYS_V", "OTHER_V"))


def test_rapl_survives_its_counter_wrapping(root, monkeypatch):
    board = EmulatedBoard(root, "rapl")
    monkeypatch.setattr(time, "sleep", board.advance)
    monkeypatch.setattr(time, "monotonic", lambda: board.energy_uj / 3.3e6)
    sensor = find_sensor("auto", root, "generic")
    board.energy_uj = RAPL_RANGE_UJ - 10
    board.advance(0)
    assert (sensor.name, sensor.watts()) == ("rapl", approx(3.3, abs=0.01))


@given(st.text(), st.text("0123456789 \n-"))
def test_parsers_take_any_text(text, digits):
    assert all(isinstance(ticks, int) for ticks in parse_time_in_state(digits + text).values())
    with contextlib.suppress(ValueError):
        assert parse_pmic(PMIC + text) >= 0


@pytest.mark.parametrize(
    "table", [{"profile": "pi9"}, {"local_w": 0}, {"lte_w": float("nan")}, {"sensor": "ina3221:4"}, {"slowdown": 0.5}]
)
def test_bad_settings_are_named(table):
    with pytest.raises(msgspec.ValidationError, match=next(iter(table))):
        msgspec.convert(table, BoardConfig)
