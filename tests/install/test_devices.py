"""The device rules, groups and settings that the package ships or its manual gives."""

import re
import shutil
import subprocess
import tomllib

import pytest

from tests.install.conftest import CHECKOUT, run
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.system.shipped import shipped_folder

RULES = shipped_folder("systemd") / "uav-runtime.udev.rules"
# udev sees only these folders and our rules, in a mount namespace that ends with the command.
IN_NAMESPACE = """
for place in sys dev run; do mount --bind "$1/$place" /$place; done
for rules in /etc/udev /lib/udev; do [ ! -d $rules ] || mount -t tmpfs none $rules; done
SYSTEMD_LOG_LEVEL=debug SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test "$2" 2>&1
"""


@pytest.fixture
def udev(tmp_path):
    if not shutil.which("udevadm") or subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("needs udevadm, and root for a mount namespace")
    for folder in ("dev", "run/udev/rules.d"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(RULES, tmp_path / "run/udev/rules.d")

    def plug(path, subsystem, **attributes):
        device = tmp_path / "sys/devices" / path
        device.mkdir(parents=True)
        (device / "subsystem").symlink_to(f"/sys/class/{subsystem}")
        for name, value in {"uevent": "", **attributes}.items():
            (device / name).write_text(value)
        return run("unshare", "--mount", "sh", "-ec", IN_NAMESPACE, "sh", tmp_path, f"/sys/devices/{path}")

    return plug


@pytest.mark.parametrize(
    ("vendor", "product", "ignored"),
    [("1209", "5740", True), ("2dae", "1016", True), ("26ac", "0032", True), ("1546", "1146", False)],
)
def test_modemmanager_is_kept_off_an_autopilot_but_not_off_a_modem(udev, vendor, product, ignored):
    said = udev("1-1", "usb", idVendor=vendor, idProduct=product), udev("1-1/ttyACM0", "tty")
    assert ["\nID_MM_DEVICE_IGNORE=1" in each for each in said] == [ignored, ignored]


@pytest.mark.parametrize("has_narrow", [False, True])
def test_the_firmwares_whole_mailbox_is_opened_only_for_want_of_the_narrow_one(udev, tmp_path, has_narrow):
    def opened(name):
        return "MODE 0660" in udev(name, "misc", uevent=f"MAJOR=10\nMINOR=99\nDEVNAME={name}\n")

    if has_narrow:
        (tmp_path / "dev/vcio_gencmd").touch()
        assert opened("vcio_gencmd")
    assert opened("vcio") != has_narrow


@pytest.mark.parametrize("user", ["uav-runtime", "uav-edge"])
def test_a_service_may_use_the_gpu(user):
    groups = re.findall(rf"(?m)^m {user} (\S+)$", (shipped_folder("systemd") / f"{user}.sysusers").read_text())
    assert {"video", "render"} <= set(groups)


def test_init_suggests_the_port_that_modemmanager_is_kept_off(tmp_path):
    create_fleet(tmp_path, 1)
    text = (tmp_path / "drone-1/config.toml").read_text().replace("# modem =", "modem =")
    (link,) = re.findall(r'ID_MM_PORT_IGNORE.*SYMLINK\+="(.*)"', RULES.read_text())
    assert tomllib.loads(text)["links"]["lte"]["modem"] == f"/dev/{link}"


def test_no_command_of_the_manual_overwrites_the_file_of_another():
    files = [file for page in CHECKOUT.glob("docs/*/*.md") for file in re.findall(r"\btee (/\S+)", page.read_text())]
    assert len(files) == len(set(files)) >= 2
