"""The package as users get it, in fresh venvs outside the checkout. Opt-in."""

import json
import os
import sys

import pytest

from tests.install.conftest import CHECKOUT, opt_in, run

pytestmark = opt_in("UAV_TEST_PACKAGING", "set to 1")
SHIPPED = """
from uav_runtime.system.shipped import shipped_folder
folder = shipped_folder("systemd")
assert "site-packages" in folder.parts
print(*sorted(path.name for path in folder.iterdir()))
"""


@pytest.mark.parametrize("source", ["wheel", "git", "wheel beside numpy 1.24"])
def test_the_demo_runs_without_torch(tmp_path, wheel, source):
    if "numpy" in source and sys.version_info >= (3, 12):
        pytest.skip("numpy 1.24 needs Python 3.11")
    outside = {"cwd": tmp_path, "env": {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}}
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python, pip, sitl = (tmp_path / "venv/bin" / name for name in ("python", "pip", "uav-sitl"))
    if "numpy" in source:
        run(pip, "install", "--quiet", "numpy==1.24.2", **outside)  # Raspberry Pi OS 12's
    run(pip, "install", "--quiet", f"git+{CHECKOUT.as_uri()}" if source == "git" else wheel, **outside)

    versions = {each["name"]: each["version"] for each in json.loads(run(pip, "list", "--format=json", **outside))}
    assert "torch" not in versions
    assert "numpy" not in source or versions["numpy"] == "1.24.2"
    assert run(python, "-c", SHIPPED, **outside).split() == sorted(path.name for path in CHECKOUT.glob("systemd/*"))
    summary = json.loads(run(sitl, "demo", "--json", **outside))
    assert summary["answered"] == summary["submitted"] > 0
    assert all(summary["routes"].values()) and summary["targets"]["found"], summary
