"""The units, the config's rewriting and the access lists."""

import errno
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
from uav_runtime.install import access, systemd
from uav_runtime.install.bundle import with_string
from uav_runtime.install.fleet.setup import add_drone, create_fleet
from uav_runtime.install.layout import ServiceLayout
from uav_runtime.system.name_lists import read_names
from uav_runtime.system.shipped import shipped_folder
from uav_sitl.processes import amend_config

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
AWKWARD = Path("/home/a b/100%h \"x\" 'y' $HOME \\n:é")
SERVICE, OTHER = 65534, 65533


@needs_systemd
@pytest.mark.parametrize("name", sorted(path.name for path in shipped_folder("systemd").glob("*.service")))
def test_a_unit_is_valid_and_sandboxed_with_its_loosest_additions(tmp_path, name):
    text = (shipped_folder("systemd") / name).read_text().replace("ExecStart=", "ExecStart=/bin/true ")
    unit = tmp_path / name
    unit.write_text(text + systemd.drop_in(ServiceLayout("drone"), AWKWARD, Path("/tmp/photos"), limits_memory=False))
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)


@needs_systemd
def test_systemd_reads_a_path_as_it_was_written(tmp_path):
    unit = tmp_path / "paths.service"
    unit.write_text(
        systemd.drop_in(ServiceLayout("drone"), AWKWARD, None, limits_memory=True) + "ExecStart=/bin/true\n"
    )
    dump = run("systemd-analyze", "verify", unit, env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"})
    assert f"BindPaths: -{AWKWARD}:{AWKWARD}:" in dump


def test_a_path_cannot_add_a_line_to_a_unit():
    with pytest.raises(UserError, match="control characters"):
        systemd.drop_in(ServiceLayout("drone"), Path("/data\nUser=root"), None, limits_memory=True)


def test_memory_is_limited_without_the_kernels_controller():
    layout = ServiceLayout("drone")
    assert "LimitDATA=" in systemd.drop_in(layout, layout.state, None, limits_memory=False)
    assert systemd.drop_in(layout, layout.state, None, limits_memory=True).endswith("[Service]\n")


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


def test_the_installed_config_is_spelt_as_0_1_0_recorded_it():
    """Otherwise an upgrade would take the user's config for changed, and refuse to keep an edit made in /etc."""
    text = "# mine\nsocket = 'tasks.sock'  # here\ncredentials = 'keys'\n\n[watch]\nfolder='é'\n"
    for *keys, value in (("socket", "/run/a"), ("credentials", "keys"), ("new", "x"), ("watch", "folder", '/"é"')):
        text = with_string(text, tuple(keys), value)
    assert text == (
        'new = "x"\n# mine\nsocket = "/run/a"  # here\ncredentials = \'keys\'\n\n[watch]\nfolder="/\\"é\\""\n'
    )


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_added_drone_keeps_the_comments_but_not_the_port_of_the_last(tmp_path, mark, line_end):
    create_fleet(tmp_path, 1)
    text = "# mine\n[learning]\nlisten='127.0.0.1:7448'\nenabled = true  # keep\n".replace("\n", line_end)
    (tmp_path / "drone-1/config.toml").write_bytes((mark + text).encode())
    copied = (add_drone(tmp_path, None) / "config.toml").read_bytes().decode()
    assert copied == f"follow_edge = true{line_end}" + text.replace(f"listen='127.0.0.1:7448'{line_end}", "")


def test_a_broken_config_is_named_and_uses_up_no_drones_name(tmp_path):
    create_fleet(tmp_path, 1)
    (tmp_path / "drone-1/config.toml").write_text("[learning")
    with pytest.raises(UserError, match=r"config\.toml is not valid TOML"):
        add_drone(tmp_path, None)
    assert read_names(tmp_path / "authority/issued.txt") == {"drone-1"}


def test_amending_a_config_keeps_its_comments(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("# top\n[a.b]\nc = 1  # why\nd = 2\n")
    amend_config(config, {"a": {"b": {"c": 3, "d": None}, "e": tmp_path}, "f": (1, 2), "g": {"h": {"i": None}}})
    text = config.read_text()
    assert tomllib.loads(text) == {"a": {"b": {"c": 3}, "e": str(tmp_path)}, "f": [1, 2], "g": {"h": {}}}
    assert "# top" in text and "c = 3  # why" in text


def may(uid, test, path):
    return not subprocess.run(["test", test, path], user=uid, group=uid, extra_groups=[]).returncode


@pytest.fixture
def photos():
    """A private folder in a private home, which the service has been let into. Its link leads to a private file."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("needs root, to act as other users")
    with tempfile.TemporaryDirectory() as home:
        photos = Path(home, "photos")
        photos.mkdir(0o700)
        for path in (photos.parent / "diary", photos / "old.jpg"):
            path.touch(0o600)
        (photos / "link.jpg").symlink_to(photos.parent / "diary")
        access.grant_reading(photos, SERVICE)
        if not has_access_lists(photos):
            pytest.skip("this file system has no access lists")
        run("sh", "-ec", "umask 077; mkdir later; touch later/new.jpg", cwd=photos)
        yield photos


def has_access_lists(path):
    try:
        os.getxattr(path, "system.posix_acl_access")
    except OSError as error:
        return error.errno != errno.EOPNOTSUPP
    return True


@pytest.mark.parametrize("name", ["old.jpg", "later/new.jpg"])
def test_only_the_service_gains_a_picture_and_only_to_read(photos, name):
    picture = photos / name
    assert may(SERVICE, "-r", picture) and not may(SERVICE, "-w", picture) and not may(OTHER, "-r", picture)


@pytest.mark.parametrize(("test", "name"), [("-w", "."), ("-r", ".."), ("-r", "../diary")])
def test_the_service_gains_nothing_around_the_pictures(photos, test, name):
    assert not may(SERVICE, test, photos / name)


def test_withdrawal_restores_the_modes(photos):
    access.withdraw(photos, SERVICE)
    assert [path.stat().st_mode & 0o777 for path in (photos.parent, photos, photos / "old.jpg")] == [
        0o700,
        0o700,
        0o600,
    ]
    assert not any(os.listxattr(path) for path in (photos.parent, photos, *photos.rglob("*")))


def test_withdrawal_keeps_another_users_access(photos):
    access.grant_reading(photos, OTHER)
    access.withdraw(photos, SERVICE)
    assert may(OTHER, "-r", photos / "old.jpg") and not may(SERVICE, "-r", photos / "old.jpg")


def test_a_grant_does_not_revive_access_that_chmod_took_away(photos):
    access.grant_reading(photos, OTHER)
    (photos / "old.jpg").chmod(0o600)
    access.grant_reading(photos, SERVICE)
    assert may(SERVICE, "-r", photos / "old.jpg") and not may(OTHER, "-r", photos / "old.jpg")
