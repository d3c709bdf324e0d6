"""A Raspberry Pi's serial ports, in a folder that stands for its root."""

import asyncio

import pytest

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.autopilot import MavlinkConfig
from uav_runtime.drone.sensors.autopilot import uart
from uav_runtime.drone.sensors.autopilot.link import check_autopilot
from uav_sitl.devices.board import EmulatedBoard

PI4, PI5 = "Raspberry Pi 4 Model B Rev 1.4", "Raspberry Pi 5 Model B Rev 1.0"
SILENT = Diagnosis("autopilot.silent", "fail", "nothing arrives", "check the wiring")


@pytest.fixture
def computer(tmp_path, monkeypatch):
    monkeypatch.setattr(uart, "ROOT", tmp_path)

    def set_up(model, console="", **links):
        EmulatedBoard(tmp_path / "sys", model=model)
        for folder in ("sys/class/tty/console", "dev"):
            (tmp_path / folder).mkdir(parents=True)
        (tmp_path / "sys/class/tty/console/active").write_text(f"{console} tty1\n")
        for link, device in links.items():
            (tmp_path / "dev" / device).touch()
            (tmp_path / "dev" / link).symlink_to(device)

    return set_up


@pytest.mark.parametrize(
    ("model", "links", "device", "cause", "fix"),
    [
        (PI5, {"serial0": "ttyAMA10"}, "serial0", "debug connector", "dtparam=uart0=on"),
        (PI5, {"serial0": "ttyAMA10"}, "ttyAMA0", "not switched on", "dtparam=uart0=on"),
        (PI4, {"serial0": "ttyS0"}, "serial0", "mini UART", "dtoverlay=disable-bt"),
        (PI4, {"serial0": "ttyS0", "serial1": "ttyAMA0"}, "ttyAMA0", "Bluetooth", "dtoverlay=disable-bt"),
    ],
)
def test_the_wrong_uart_is_named_before_the_cable(computer, model, links, device, cause, fix):
    computer(model, **links)
    port = uart.Uart(f"/dev/{device}")
    fault = port.explain(SILENT)
    assert cause in fault.message and fault.fix.index(fix) < fault.fix.index("wiring")
    assert port.explain(None) is None  # somebody who did wire that port is left alone


def test_a_console_is_named_whether_or_not_the_link_works(computer):
    computer(PI4, console="ttyS0", serial0="ttyS0")
    port = uart.Uart("/dev/serial0")
    assert all(cause in port.explain(SILENT).message for cause in ("mini UART", "console"))
    assert port.explain(None).code == "autopilot.console"


@pytest.mark.parametrize(("model", "device"), [(PI4, "ttyAMA0"), (PI5, "ttyAMA0"), ("Radxa ROCK 5B", "ttyS0")])
def test_a_port_that_is_set_up_is_not_blamed(computer, model, device):
    computer(model, serial0=device)
    assert uart.Uart("/dev/serial0").explain(SILENT) == SILENT


def test_doctor_names_a_uart_that_is_off(computer, tmp_path):
    computer(PI4)
    (fault,) = asyncio.run(check_autopilot(MavlinkConfig(str(tmp_path / "absent/serial0"))))
    assert (fault.code, "enable_uart=1" in fault.fix) == ("autopilot.port", True)
