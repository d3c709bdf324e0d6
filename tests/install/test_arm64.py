"""The wheel and its dependencies' arm64 builds, under qemu-user. Opt-in."""

import io
import os
import shlex
import sys
from pathlib import Path

from PIL import Image

from tests.install.conftest import opt_in, run
from uav_runtime import Client
from uav_runtime.install.fleet.setup import create_fleet
from uav_sitl.processes import spawn, stop, wait_for

pytestmark = opt_in("UAV_TEST_ARM64_ROOT", "an arm64 Debian 12 root")
# onnxruntime reads this at import, and crashes on the host's.
CORE = """processor\t: {}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""


def test_the_daemon_answers_a_task(tmp_path, wheel):
    root, packages, python = tmp_path / "root", tmp_path / "packages", tmp_path / "python"
    run("cp", "-a", Path(os.environ["UAV_TEST_ARM64_ROOT"]), root)
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(map(CORE.format, range(os.cpu_count()))))
    target = ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64", "--python-version=3.11"]
    # pyvips is pure Python, but is published only as source.
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path / "wheels", "pyvips")
    target += ["--find-links", tmp_path / "wheels"]
    run(sys.executable, "-m", "pip", "install", "--quiet", "--target", packages, *target, "--only-binary=:all:", wheel)
    # Python takes this script for itself, so that its workers are emulated too.
    qemu = ["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, "-0", python, root / "usr/bin/python3"]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, qemu))} "$@"\n')
    python.chmod(0o755)
    emulated = {"cwd": tmp_path, "env": os.environ | {"PYTHONHOME": str(root / "usr"), "PYTHONPATH": str(packages)}}
    assert run(python, "-c", "import platform; print(platform.machine())", **emulated).strip() == "aarch64"

    create_fleet(tmp_path / "fleet", 1)
    folder, log = tmp_path / "fleet/drone-1", tmp_path / "daemon.log"
    (folder / "config.toml").write_text("format = 1\n")  # no links
    picture, data = Image.effect_noise((320, 240), 12).convert("RGB"), io.BytesIO()
    picture.paste((255, 40, 0), (100, 100, 112, 112))
    picture.save(data, "JPEG")
    daemon = spawn([python, "-m", "uav_runtime", "run", "--config", folder / "config.toml"], log, **emulated)
    try:
        wait_for(lambda: (folder / "tasks.sock").exists() or daemon.poll() is not None, "the daemon", 900)
        assert daemon.poll() is None, log.read_text()
        with Client(folder / "tasks.sock", wait_s=60) as client:
            result = client.run("anomaly", data.getvalue(), deadline_s=300)
            assert client.status()["routing"]["policy"] == "actor"
    finally:
        stop(daemon)
    assert (result.status, result.route) == ("ok", "local")
    left, top, right, bottom = result.output["detections"][0]["box"]
    assert left < 106 < right and top < 106 < bottom
