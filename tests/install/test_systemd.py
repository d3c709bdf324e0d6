"""A user's whole journey under real systemd, in a container; then its root boots in qemu. No network. Opt-in."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.install import guest
from tests.install.conftest import opt_in, run
from tests.radios.test_real_components import disk
from tests.workloads.graphs import classifier
from uav_runtime.system.shipped import shipped_model
from uav_sitl.modem import EmulatedModem

pytestmark = opt_in("UAV_TEST_DEBIAN_ROOT", "a Debian root with systemd")
UNIT = """
[Unit]
Requires=dbus.service
After=dbus.service
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
ExecStart=/usr/bin/python3 -u /uav-runtime-guest %i
StandardOutput=file:{}
"""


@contextlib.contextmanager
def own_cgroups():
    """Where the host runs no systemd, nspawn needs a group made for it. Gives a prefix that enters it."""
    hierarchies = [] if Path("/run/systemd/system").exists() else ["systemd", "unified"]
    groups = [path / f"uav-{os.getpid()}" for name in hierarchies if (path := Path("/sys/fs/cgroup", name)).is_dir()]
    for group in groups:
        group.mkdir()
    try:
        yield ["sh", "-ec", "".join(f"echo $$ >{group}/cgroup.procs; " for group in groups) + 'exec "$@"', "sh"]
    finally:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                Path(folder).rmdir()


@pytest.fixture(scope="module")
def root(tmp_path_factory, wheel):
    root = tmp_path_factory.mktemp("systemd") / "root"
    try:
        run("cp", "-a", os.environ["UAV_TEST_DEBIAN_ROOT"], root)
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", root / "wheels", "pip", wheel)
        shutil.copy(guest.__file__, root / "uav-runtime-guest")
        (models := root / "models").mkdir()
        classifier(models / "detect.onnx", save_as_external_data=True, location="detect.data", size_threshold=0)
        shutil.copy(shipped_model("actor-0.1.0.onnx"), models)
        run("chmod", "-R", "a+rX", models)
        for place, log in (("container", "/test.log"), ("machine", "/dev/ttyS2")):
            (root / f"etc/systemd/system/test@{place}.service").write_text(UNIT.format(log))
        yield root
    finally:
        shutil.rmtree(root, ignore_errors=True)


@pytest.fixture(scope="module")
def container(root):
    boot = ["unshare", "-m", "systemd-nspawn", "-D", root, "--register=no", "--keep-unit", "--private-network"]
    with own_cgroups() as enter:
        run(*enter, "timeout", "900", *boot, "--console=pipe", "-b", "systemd.unit=test@container.service", input="")
    return Path(shutil.copy(root / "test.log", root.parent)).read_text(errors="replace")


@pytest.fixture(scope="module")
def machine(root, container):
    """A container has no devices, and may not enforce memory limits."""
    if not shutil.which("qemu-system-x86_64"):
        pytest.skip("needs qemu-system-x86_64")
    image, log = root.parent / "root.img", root.parent / "machine.log"
    kernel = "root=/dev/vda rw quiet systemd.wants=test@machine.service systemd.mask=ModemManager.service"
    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nic", "none", "-display", "none", "-no-reboot"]
    command += ["-cpu", "Nehalem"]  # numpy needs more than the default has
    command += ["-kernel", max(root.glob("boot/vmlinuz-*")), "-initrd", max(root.glob("boot/initrd.img-*"))]
    try:
        with EmulatedModem() as modem:
            command += ["-serial", "null", "-serial", modem.path.resolve(), "-serial", f"file:{log}"]
            run(*command, "-append", kernel, *disk(root, image, "2500M"), timeout=900)
    finally:
        image.unlink(missing_ok=True)
    return log.read_text(errors="replace")


@pytest.mark.parametrize(("place", "step"), [(place, s.__name__) for place in guest.STEPS for s in guest.STEPS[place]])
def test_step(request, place, step):
    console = request.getfixturevalue(place)
    passed = f"PASSED {step}." in console
    assert passed, console
