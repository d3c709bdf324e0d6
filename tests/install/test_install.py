"""Installs into a folder that stands for the root. systemctl and the like are recorded, and not run."""

import json
import os
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.install.conftest import run
from uav_runtime.cli import main
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, load_config
from uav_runtime.install import bundle, program, revocations
from uav_runtime.install import machine as machines
from uav_runtime.install.fleet.setup import create_fleet
from uav_runtime.install.installer import Installer
from uav_runtime.install.layout import ServiceLayout
from uav_runtime.system.name_lists import add_names, read_names
from uav_runtime.system.shipped import shipped_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")


class Pretend(machines.Machine):
    def __init__(self, root):
        self.root, self.commands, self.said = root, [], []
        self.tries = self.start_fails = False

    def require_control(self):
        pass

    def account(self, name):
        return (os.getuid(), os.getgid()) if name.startswith(("uav-", "camera")) else super().account(name)

    def run(self, *command, user=None, check=True):
        self.commands.append(" ".join(map(str, command)))
        if self.start_fails and command[:2] == ("systemctl", "start"):
            raise UserError("Job failed")
        if command[0] == "journalctl":
            return "Starting\nError: the port is taken\n"
        return super().run(*command) if user and self.tries else ""

    def install(self, folder, role="drone", **options):
        Installer(self, role, self.said.append).install(folder and folder / "config.toml", **options)
        return ServiceLayout(role, self.root)

    def uninstall(self, role="drone", purge=False):
        Installer(self, role, self.said.append).uninstall(purge)


@pytest.fixture
def machine(monkeypatch):
    """Not under tmp_path, whose private parents would be given access lists."""
    with tempfile.TemporaryDirectory() as name:
        base = Path(name).resolve()
        (base / "site").mkdir()
        libraries = [folder for folder in sys.path if folder.endswith("-packages")]
        (base / "site/libraries.pth").write_text("\n".join(libraries))  # saves copying them
        monkeypatch.setattr(program, "package_folders", lambda: [base / "site"])
        monkeypatch.setattr(program, "interpreter", lambda: Path(sys.executable).resolve())
        pretend = Pretend(base / "root")
        monkeypatch.setattr(machines, "Machine", lambda: pretend)
        yield pretend


@pytest.fixture
def fleet(machine):
    folder = machine.root.parent / 'the "fleet" 100%'
    create_fleet(folder, 2)
    return folder


def append(folder, text):
    with (folder / "config.toml").open("a") as file:
        file.write(text)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts}


def test_the_installed_drone_needs_nothing_that_was_left_behind(machine, fleet):
    drone, elsewhere = fleet / "drone-1", fleet.parent / "my code"
    write(drone / "near.py", "def run(payload): return 1")
    write(elsewhere / "far.py", "import pathlib\nrun = len\npathlib.Path(__file__).with_name('table.txt').read_text()")
    write(elsewhere / "table.txt", "1")
    write(elsewhere / ".ssh/id", "secret")
    write(drone / "state/usage.json", "spent")
    shutil.copy(shipped_model("actor.onnx"), fleet / "own.onnx")
    append(drone, '[routing]\nmodel = "../own.onnx"  # mine\n[workloads.near]\ncall = "near:run"\n')
    append(drone, f"[workloads.far]\ncall = 'far:run'\npath = '{elsewhere}'\n")
    layout = machine.install(drone, camera_users=["camera"])

    shutil.rmtree(fleet)
    shutil.rmtree(elsewhere)
    launcher = machine.root / "usr/local/bin/uav-runtime"
    assert "install" in run(launcher, "--help")
    machine.tries = True
    machine.install(None)

    config = load_config(layout.folder / "config.toml", DroneConfig)
    assert (config.socket, config.socket_group) == (f"{machine.root}/run/uav-runtime/tasks.sock", "uav-tasks")
    assert Path(config.state_dir, "usage.json").read_text() == "spent" and config.state_dir == str(layout.state)
    assert "# mine" in (layout.folder / "config.toml").read_text()
    assert not list(layout.folder.rglob("id")) and not (layout.folder / "state").exists()
    assert (layout.folder / "credentials/own.key").stat().st_mode & 0o777 == 0o640
    assert all(path.exists() for path in layout.system_files.values())
    assert {"systemctl enable uav-runtime.service", "gpasswd --add camera uav-tasks"} <= set(machine.commands)


def test_a_model_takes_its_weights_and_labels_along(machine, fleet):
    write(fleet.parent / "models/net.onnx", "\n\x08location\x12\x0bweights.bin")
    write(fleet.parent / "models/weights.bin", "weights")
    write(fleet.parent / "models/other.onnx", "not named")
    write(fleet / "edge/names.txt", "person")
    append(fleet / "edge", '[workloads]\nnet = {model = "../../models/net.onnx", labels = "names.txt"}\n')
    folder = machine.install(fleet / "edge", "edge").folder
    table = tomllib.loads((folder / "config.toml").read_text())["workloads"]["net"]
    assert sorted(path.name for path in (folder / table["model"]).parent.iterdir()) == ["net.onnx", "weights.bin"]
    assert (folder / table["labels"]).read_text() == "person"


def test_installing_again_changes_nothing_and_edits_on_either_side_survive(machine, fleet):
    drone = fleet / "drone-1"
    write(drone / "mine.py", "first")
    write(drone / "dropped.py", "")
    append(drone, '[workloads.mine]\ncall = "mine:run"\n')
    folder = machine.install(drone).folder
    before = contents(machine.root / "etc")
    machine.install(drone)
    assert contents(machine.root / "etc") == before

    append(folder, "deadline_s = 3.0\n")
    write(folder / "added.txt", "by hand")
    write(drone / "mine.py", "second")
    (drone / "dropped.py").unlink()
    machine.install(drone)
    assert "deadline_s = 3.0" in (folder / "config.toml").read_text()
    assert (folder / "mine.py").read_text() == "second"
    assert (folder / "added.txt").exists() and not (folder / "dropped.py").exists()

    append(drone, "deadline_s = 4.0\n")
    with pytest.raises(UserError, match=r"config\.toml has been edited.*--replace"):
        machine.install(drone)
    machine.install(drone, replace=True)
    assert "deadline_s = 4.0" in (folder / "config.toml").read_text()
    assert "deadline_s = 3.0" in (folder / "config.toml.old").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[routing]\npolcy = 1", "unknown key"),
        ('[workloads.a]\nmodel = "absent.onnx"', "absent.onnx"),
        ('[workloads.a]\ncall = "absent:run"', "does not load.*absent"),
    ],
)
def test_a_bad_config_leaves_the_running_service_alone(machine, fleet, text, cause):
    machine.install(fleet / "drone-1")
    before, machine.commands, machine.tries = contents(machine.root), [], True
    append(fleet / "drone-1", text)
    with pytest.raises(UserError, match=cause):
        machine.install(fleet / "drone-1")
    assert contents(machine.root) == before
    assert not any(command.startswith("systemctl") for command in machine.commands)


@pytest.mark.parametrize("package", ["pymavlink", "serial", "uvloop", "av"])
def test_a_package_that_the_service_cannot_see_stops_the_install(machine, fleet, package):
    (site,) = program.package_folders()
    write(site / "elsewhere.pth", f"import sys; sys.modules[{package!r}] = None")
    append(fleet / "drone-1", '[mavlink]\nurl = "/dev/ttyAMA0"\n')
    machine.tries = True
    with pytest.raises(UserError, match=f"{package}.*-s -m pip install"):
        machine.install(fleet / "drone-1")


@pytest.mark.parametrize("upgrade", [False, True])
def test_a_service_that_does_not_start_is_taken_back(machine, fleet, upgrade):
    if upgrade:
        machine.install(fleet / "drone-1")
    before, machine.start_fails = contents(machine.root), True
    append(fleet / "drone-1", "# changed")
    with pytest.raises(UserError, match="undone: the port is taken"):
        machine.install(fleet / "drone-1")
    assert contents(machine.root) == before
    assert (machine.commands[-1] == "systemctl enable --now uav-runtime.service") == upgrade


def test_a_power_cut_between_two_renames_loses_no_edit(machine, fleet):
    folder = machine.install(fleet / "drone-1").folder
    append(folder, "# edited")
    folder.rename(folder.with_name(".uav-runtime.old"))
    machine.install(fleet / "drone-1")
    assert "# edited" in (folder / "config.toml").read_text()


def test_uninstall_keeps_config_and_state_unless_asked(machine, fleet):
    layout = machine.install(fleet / "drone-1")
    write(layout.state / "outbox", "a find")
    kept = contents(layout.folder) | contents(layout.state)
    machine.uninstall()
    assert contents(machine.root) == kept
    machine.uninstall(purge=True)
    assert not contents(machine.root)


def test_a_command_of_the_users_own_is_left_alone(machine, fleet):
    own = write(machine.root / "usr/local/bin/uav-runtime", "pip's")
    machine.install(fleet / "drone-1")
    machine.uninstall(purge=True)
    assert own.read_text() == "pip's"


def test_no_install_loses_a_revocation_or_lends_it_to_another_fleet(machine, fleet):
    source = fleet / "edge/credentials/revoked.txt"
    add_names(source, {"a"})
    layout = machine.install(fleet / "edge", "edge")
    installed = layout.folder / "credentials/revoked.txt"
    add_names(installed, {"b"})
    add_names(source, {"c"})
    revocations.take_from_origin(layout)
    assert read_names(installed) == {"a", "b", "c"}

    source.unlink()
    machine.uninstall("edge", purge=True)
    create_fleet(fleet.parent / "other", 1)
    machine.install(fleet.parent / "other/edge", "edge")
    assert not read_names(installed)
    machine.install(fleet / "edge", "edge")
    assert read_names(installed) == {"a", "b", "c"}


def test_state_moves_to_a_drive_but_takes_over_no_folder_of_the_users(machine, fleet, monkeypatch):
    layout = machine.install(fleet / "drone-1")
    write(layout.state / "outbox", "a find")
    drive, config = fleet.parent / "my drive", fleet / "drone-1/config.toml"
    config.write_text(config.read_text().replace('"state"', json.dumps(str(drive))))
    write(drive / "holiday.jpg", "")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="take over all of"):
        patch.setattr(machine, "account", lambda _: (os.getuid() + 1, os.getgid()))
        machine.install(fleet / "drone-1")
    (drive / "holiday.jpg").unlink()
    machine.install(fleet / "drone-1")
    assert (drive / "outbox").read_text() == "a find" and str(drive) in layout.drop_in.read_text()


def test_the_watched_folder_stays_where_it_is_and_is_not_copied(machine, fleet):
    write(fleet / "drone-1/photos/1.jpg", "")
    append(fleet / "drone-1", '[watch]\nfolder = "photos"\n[workloads.a]\ncall = "json:loads"\n')
    folder = machine.install(fleet / "drone-1").folder
    assert load_config(folder / "config.toml", DroneConfig).watch.folder == str(fleet / "drone-1/photos")
    assert not (folder / "photos").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a folder away needs root")
def test_a_video_is_taken_along_and_a_password_is_not_for_everyone(machine, fleet):
    drone, text = fleet / "drone-1", (fleet / "drone-1/config.toml").read_text()
    write(fleet / "flight.mp4", "video")

    def installed(source):
        (drone / "config.toml").write_text(f'{text}[camera]\nsource = "{source}"\n')
        path = machine.install(drone).folder / "config.toml"
        return load_config(path, DroneConfig).stream_source, path.stat().st_mode & 0o777

    video, mode = installed("../flight.mp4")
    assert Path(video).is_relative_to(machine.root) and Path(video).read_text() == "video" and mode == 0o644
    assert installed("0") == ("/dev/video0", 0o644) and not Path(video).exists()
    for url in ("rtsp://admin:secret@127.0.0.1/live", "http://127.0.0.1/video?pwd=secret"):
        assert installed(url) == (url, 0o640)


def test_a_missing_watched_folder_goes_to_the_cameras_user(machine, fleet, monkeypatch):
    monkeypatch.setattr(machine, "account", lambda name: (4321, 8765) if name == "camera" else (0, 0))
    append(fleet / "drone-1", '[watch]\nfolder = "photos"\n')
    machine.install(fleet / "drone-1", camera_users=["camera"])
    made = (fleet / "drone-1/photos").stat()
    assert (made.st_uid, made.st_gid) == (4321, 8765)


def test_a_module_in_a_huge_folder_is_refused(machine, fleet, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_MODULE_FILES", 1)
    write(fleet / "drone-1/mine.py", "")
    append(fleet / "drone-1", '[workloads.a]\ncall = "mine:run"\n')
    with pytest.raises(UserError, match="a folder of its own"):
        machine.install(fleet / "drone-1")


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root, to give files away")
def test_what_root_writes_goes_to_the_service(machine, fleet, monkeypatch):
    layout = machine.install(fleet / "drone-1")
    written, outside = write(layout.state / "models/new", ""), write(fleet / "outside", "")
    (layout.state / "link").symlink_to(outside)
    monkeypatch.setattr(machine, "account", lambda _: (65534, 65534))
    CliRunner().invoke(main, ["status", "--config", str(layout.folder / "config.toml")])
    assert (written.stat().st_uid, written.parent.stat().st_uid, outside.stat().st_uid) == (65534, 65534, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing is installed yet"),
        (["."], "is a whole fleet"),
        (["absent"], "cannot read absent"),
        (["drone-1", "--camera-user", "no such user"], "has no user 'no such user'"),
        (["--config", "edge/config.toml", "--camera-user", "camera"], "is for a drone"),
    ],
)
def test_the_command_names_what_is_wrong(machine, fleet, monkeypatch, arguments, cause):
    monkeypatch.chdir(fleet)
    result = CliRunner().invoke(main, ["install", *arguments])
    assert result.exit_code and cause in result.output
    assert not machine.commands
