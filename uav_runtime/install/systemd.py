"""Tells systemd and udev of the installed files."""

import time

from uav_runtime.common.errors import UserError
from uav_runtime.install.layout import ServiceLayout
from uav_runtime.install.machine import Machine


def start(machine: Machine, layout: ServiceLayout) -> None:
    run, since = machine.run, f"@{time.time():.3f}"
    apply_device_rules(machine, layout)
    run("systemctl", "daemon-reload")
    run("systemctl", "enable", layout.unit)
    try:
        run("systemctl", "start", layout.unit)
    except UserError as error:
        log = run("journalctl", "--unit", layout.unit, "--since", since, "--output", "cat", check=False).splitlines()
        causes = [line.removeprefix("Error: ") for line in log if line.startswith("Error: ")]
        cause = causes[0] if causes else f"see `journalctl -u {layout.name}`"
        raise UserError(f"the service did not start, so the install was undone: {cause}") from error
    run("sync")


def start_previous(machine: Machine, layout: ServiceLayout, existed: bool) -> None:
    machine.run("systemctl", "daemon-reload", check=False)
    if existed:
        machine.run("systemctl", "enable", "--now", layout.unit, check=False)


def apply_device_rules(machine: Machine, layout: ServiceLayout) -> None:
    if layout.role == "drone":  # a container has no udev
        machine.run("udevadm", "control", "--reload", check=False)
        matches = [f"--sysname-match={name}" for name in ("ttyUSB*", "ttyACM*", "vcio*", "intel-rapl:*")]
        machine.run("udevadm", "trigger", "--settle", *matches, check=False)
