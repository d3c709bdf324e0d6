"""The units, the config's rewriting and the access lists."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.install.conftest import run
from uav_runtime.common.errors import UserError
from uav_runtime.install import access, units
from uav_runtime.install.bundle import with_string
from uav_runtime.install.layout import ServiceLayout
from uav_runtime.system.shipped import shipped_folder

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
AWKWARD = Path("/home/a b/100%h \"x\" 'y' $HOME \\n:é")
SERVICE, OTHER = 65534, 65533


@needs_systemd
@pytest.mark.parametrize("name", sorted(path.name for path in shipped_folder("systemd").glob("*.service")))
def test_a_unit_is_valid_and_sandboxed_with_its_loosest_additions(tmp_path, name):
    text = (shipped_folder("systemd") / name).read_text().replace("ExecStart=", "ExecStart=/bin/true ")
    unit = tmp_path / name
    unit.write_text(text + units.drop_in(ServiceLayout("drone"), AWKWARD, Path("/tmp/photos"), limits_memory=False))
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)


@needs_systemd
def test_systemd_reads_a_path_as_it_was_written(tmp_path):
    unit = tmp_path / "paths.service"
    unit.write_text(units.drop_in(ServiceLayout("drone"), AWKWARD, None, limits_memory=True) + "ExecStart=/bin/true\n")
    dump = run("systemd-analyze", "verify", unit, env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"})
    assert f"BindPaths: -{AWKWARD}:{AWKWARD}:" in dump


def test_a_path_cannot_add_a_line_to_a_unit():
    with pytest.raises(UserError, match="control characters"):
        units.drop_in(ServiceLayout("drone"), Path("/data\nUser=root"), None, limits_memory=True)


def test_memory_is_limited_without_the_kernels_controller():
    layout = ServiceLayout("drone")
    assert "LimitDATA=" in units.drop_in(layout, layout.state, None, limits_memory=False)
    assert units.drop_in(layout, layout.state, None, limits_memory=True).endswith("[Service]\n")


@given(
    st.text(),
    st.sampled_from(["[a]\nb = {}", "a.b={}  # = 'x'", 'a = {{c = "x", "b" = {}}}', "[a]\r\nb\t=\t{}\r\n"]),
    st.sampled_from(['"x"', "'x'", '"""x"""', "'''\nx'''", '"\\u0078"']),
)
def test_only_the_named_string_is_rewritten(value, form, spelling):
    text = "# b = \"x\" isn't it\nb = 'x'\n" + form.format(spelling)
    expected = tomllib.loads(text)
    expected["a"]["b"] = expected["new"] = value
    changed = with_string(with_string(text, ("a", "b"), value), ("new",), value)
    assert tomllib.loads(changed) == expected and '# b = "x" isn\'t it' in changed


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root, to act as other users")
def test_only_the_service_gains_only_reading_and_withdrawal_restores_the_modes():
    def may(uid, test, path):
        return not subprocess.run(["test", test, path], user=uid, group=uid, extra_groups=[]).returncode

    with tempfile.TemporaryDirectory() as name:
        home, photos = Path(name), Path(name, "photos")
        photos.mkdir(0o700)
        for path in (home / "diary", photos / "old.jpg"):
            path.touch(0o600)
        (photos / "link.jpg").symlink_to(home / "diary")
        modes = {path: path.stat().st_mode for path in (home, photos, photos / "old.jpg")}
        access.grant_reading(photos, SERVICE)
        if not os.listxattr(photos):
            pytest.skip("this file system has no access lists")
        run("sh", "-ec", "umask 077; mkdir later; touch later/new.jpg", cwd=photos)
        for picture in (photos / "old.jpg", photos / "later/new.jpg"):
            assert may(SERVICE, "-r", picture) and not may(SERVICE, "-w", picture) and not may(OTHER, "-r", picture)
        assert not any(may(SERVICE, *each) for each in (("-w", photos), ("-r", home), ("-r", home / "diary")))

        access.withdraw(photos, SERVICE)
        assert {path: path.stat().st_mode for path in modes} == modes
        assert not any(os.listxattr(path) for path in (home, *photos.rglob("*")))
