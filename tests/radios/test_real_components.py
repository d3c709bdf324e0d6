"""The drivers against a real kernel, ModemManager and polkit, in qemu. See docs/developing/testing.md."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from uav_runtime.system.shipped import shipped_folder
from uav_sitl.modem import EmulatedModem

ROOT = os.environ.get("UAV_TEST_DEBIAN_ROOT")
pytestmark = [
    pytest.mark.skipif(not ROOT, reason="needs UAV_TEST_DEBIAN_ROOT, a root made as in docs/developing/testing.md"),
    pytest.mark.timeout(1000),
]
RUN = "mount /dev/vdb /mnt; cd /mnt; PATH=/usr/sbin:/usr/bin python3 -um tests.radios.guest >/dev/ttyS0 2>&1"


def disk(folder, image, size):
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", folder, image, size], check=True)
    return ["-drive", f"file={image},format=raw,if=virtio,cache=unsafe"]


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """Boots once, with no network, and runs every scenario of guest.py."""
    work, boot = tmp_path_factory.mktemp("guest"), Path(ROOT) / "boot"
    for package in ("uav_runtime", "tests", "msgspec", "pyroute2", "dbus_fast", "serial"):
        shutil.copytree(Path(importlib.util.find_spec(package).origin).parent, work / "code" / package)
    shutil.copytree(shipped_folder("systemd"), work / "code" / "systemd")
    kernel = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 uav_runtime_guest systemd.run=\"/bin/sh -c '{RUN}'\""
    kernel += " systemd.run_success_action=poweroff-immediate systemd.run_failure_action=poweroff-immediate"
    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nic", "none", "-display", "none", "-no-reboot"]
    command += ["-kernel", max(boot.glob("vmlinuz-*")), "-initrd", max(boot.glob("initrd.img-*")), "-append", kernel]
    try:
        command += disk(ROOT, work / "root.img", "1500M") + disk(work / "code", work / "code.img", "200M")
        with EmulatedModem() as modem:
            command += ["-serial", f"file:{work / 'console'}", "-serial", modem.path.resolve()]
            subprocess.run(command, check=True, timeout=900)
    finally:
        for image in work.glob("*.img"):
            image.unlink()
    return (work / "console").read_text(errors="replace")


@pytest.mark.parametrize("scenario", ["station", "ap", "adhoc", "serial_port", "modemmanager"])
def test_in_the_guest(console, scenario):
    assert f"PASSED {scenario} " in console, console
