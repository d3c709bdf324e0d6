"""Installs and uninstalls. The new version is tried while the old one runs, and the old one returns if it fails."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.install import data, folder, ownership, program, revocations, swap, systemd
from uav_runtime.install.bundle import ConfigBundle
from uav_runtime.install.layout import (
    CONFIG_FILE,
    CREDENTIALS,
    NAMES,
    RECORD_FILE,
    SOCKET_GROUP,
    ServiceLayout,
    read_record,
)
from uav_runtime.install.machine import Machine
from uav_runtime.system.shipped import shipped_folder
from uav_runtime.system.storage import sole_use


def installed_roles(machine: Machine) -> list[str]:
    """A role that was uninstalled with its config kept counts too."""
    return [role for role in NAMES if (ServiceLayout(role, machine.root).folder / CONFIG_FILE).exists()]


class Installer:
    def __init__(self, machine: Machine, role: str, say: Callable[[str], None]) -> None:
        self.machine, self.say = machine, say
        self.layout = layout = ServiceLayout(role, machine.root)
        self._places = (layout.folder, layout.program)
        self._stage, self._next_program = map(swap.next_folder, self._places)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Keeps other installs out, and clears away what a failed one has left."""
        self.machine.require_control()
        lock = self.machine.root / "run/uav-install"
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(os.umask, os.umask(0o022))
            try:
                cleanup.enter_context(sole_use(lock))
            except UserError:
                raise UserError("another install or uninstall is running") from None
            try:
                for place in self._places:
                    swap.tidy(place)
                    cleanup.callback(swap.tidy, place)
                yield
            except OSError as error:
                cause = f"cannot use {error.filename}: {error.strerror}" if error.filename else str(error)[:500]
                raise UserError(cause) from error

    def install(self, source: Path | None, camera_users: Sequence[str] = (), replace: bool = False) -> None:
        """`source` is a config file. Without one, the installed config stays and the program is renewed."""
        layout, machine = self.layout, self.machine
        if camera_users and layout.role == "edge":
            raise UserError("--camera-user is for a drone, and this is the edge")
        with self._working():
            cameras = [machine.account(user) for user in camera_users]
            before = read_record(layout.folder)
            bundle, manual_state = self._prepare(source, replace)
            drop_in = systemd.drop_in(layout, bundle.state, bundle.watched, machine.limits_memory())
            machine.run("systemd-sysusers", shipped_folder("systemd") / f"{layout.name}.sysusers")
            uid, gid = machine.account(layout.name)
            data.check_state(bundle.state, layout, uid)
            ownership.protect(layout, self._stage, gid)
            self._try_out(bundle)
            with contextlib.ExitStack() as undo:
                undo.callback(systemd.start_previous, machine, layout, layout.program.exists())
                machine.run("sync")
                machine.run("systemctl", "stop", layout.unit, check=False)
                if data.carry_state(old_state := Path(before.state or manual_state), bundle.state, undo):
                    self.say(f"Copied the state from {old_state}.")
                ownership.hand_over(bundle.state, uid, gid)
                undo.callback(data.grant, before.state, before.watched, uid)
                data.withdraw({before.state, before.watched} - {str(bundle.state), str(bundle.watched)}, uid)
                undo.callback(data.withdraw, {bundle.state, bundle.watched}, uid)
                data.grant(bundle.state, bundle.watched, uid, cameras[0] if cameras else None)
                self._switch(drop_in, undo)
                systemd.start(machine, layout)
                undo.pop_all()
            for user in camera_users:
                machine.run("gpasswd", "--add", user, SOCKET_GROUP)
            program.write_launcher(machine.root)
            self._report(bundle, camera_users)

    def _prepare(self, source: Path | None, replace: bool) -> tuple[ConfigBundle, Path]:
        """Build the next config folder. Returns its bundle, and the state folder of daemons that were run by hand."""
        layout, stage = self.layout, self._stage
        if source and source.resolve() == (layout.folder / CONFIG_FILE).resolve():
            source = None
        offered = ConfigBundle(source or layout.folder / CONFIG_FILE, layout)
        record = read_record(layout.folder)
        stage.mkdir(0o700, parents=True)
        if layout.folder.exists():
            shutil.copytree(layout.folder, stage, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
            stage.chmod(0o700)
        if source:
            for note in folder.merge(offered, stage, layout, record, replace):
                self.say(note)
        else:
            swap.write(stage / CONFIG_FILE, offered.text.encode())
        bundle = folder.complete(stage, layout)
        if layout.role == "edge":
            revocations.archive(offered.credentials, layout)
        record.state, record.watched = str(bundle.state), str(bundle.watched) if bundle.watched else None
        swap.write(stage / RECORD_FILE, msgspec.json.encode(record))
        return bundle, offered.old_state

    def _try_out(self, bundle: ConfigBundle) -> None:
        layout, target = self.layout, self._next_program
        self.say(f"Copying the program from {sys.prefix}, and trying the config as the user {layout.name}.")
        calls = [workload.call for workload in bundle.config.workloads.values() if workload.call]
        program.build(target, layout.program, {call.replace(":", ".").partition(".")[0] for call in calls})
        python = (target / "bin/python", "-I", "-m")
        # The service cannot write bytecode. Packages may hold files that do not compile, and never import them.
        self.machine.run(*python, "compileall", "-qq", target / program.PACKAGES, check=False)
        try:
            self.machine.run(
                *python, "uav_runtime.install.trial", layout.role, self._stage / CONFIG_FILE, user=layout.name
            )
        except UserError as error:
            cause = str(error).replace(f"{self._stage}/", "").replace(str(self._stage), "the config's folder")
            # pip counts what is in ~/.local as installed, and leaves it out of the venv.
            if "ModuleNotFoundError" in cause or "No module named" in cause:
                cause += (
                    ". The service sees no packages in ~/.local: if it is one of those, install it again with "
                    f"`{sys.prefix}/bin/python -s -m pip install`"
                )
            raise UserError(f"nothing was replaced, because the config does not load: {cause}") from error

    def _switch(self, drop_in: str, undo: contextlib.ExitStack) -> None:
        layout = self.layout
        if layout.role == "edge":  # done this late so that a revocation made during the trial counts
            self._archive_revocations()
            revocations.restore(self._stage / CREDENTIALS, layout)
        for place in self._places:
            swap.replace_folder(place, undo)
        files = {path: (shipped_folder("systemd") / name).read_bytes() for name, path in layout.system_files.items()}
        for path, content in (files | {layout.drop_in: drop_in.encode()}).items():
            swap.replace_file(path, content, undo)
        undo.callback(self.machine.run, "systemctl", "disable", "--now", layout.unit, check=False)

    def _archive_revocations(self) -> None:
        revocations.take_from_origin(self.layout)
        revocations.archive(self.layout.folder / CREDENTIALS, self.layout)

    def _report(self, bundle: ConfigBundle, camera_users: Sequence[str]) -> None:
        layout, say = self.layout, self.say
        config = layout.folder / CONFIG_FILE
        say(
            f"{layout.unit} is running, and starts at boot. Its config is {config}, and its state is in {bundle.state}."
        )
        if Path(sys.prefix) == layout.program:
            say("The program is unchanged. To upgrade it, run the `uav-runtime` of the venv that has the new release.")
        if layout.role == "edge":
            origin = read_record(layout.folder).origin
            also = f" or on the one in {Path(origin).parent}" if origin else ""
            say(f"It follows `revoke` on that config{also}. It cannot see one made on any other copy of the fleet.")
            return
        for user in camera_users:
            say(f"{user} may use the task socket from the next login, or the next start of a service.")
        if bundle.watched and not bundle.watched.is_dir():
            say(f"{bundle.watched} is not there now. If `status` cannot read it once it is, install again.")
        if not self.machine.limits_memory():
            say(
                "The kernel's memory controller is off, so each process is limited and not their sum. On a Raspberry "
                "Pi, add cgroup_enable=memory to the line in /boot/firmware/cmdline.txt, reboot, and install again."
            )
        say(f"Next: sudo uav-runtime doctor --config {config}")

    def uninstall(self, purge: bool = False) -> None:
        layout, machine = self.layout, self.machine
        with self._working():
            record = read_record(layout.folder)
            if layout.system_files[layout.unit].exists():
                machine.run("systemctl", "disable", "--now", layout.unit)
                data.withdraw({record.state, record.watched}, machine.account(layout.name)[0])
            if layout.role == "edge":
                self._archive_revocations()
            for path in (*layout.system_files.values(), layout.drop_in, layout.program):
                swap.remove(path)
            for place in ("run", "var/cache"):
                swap.remove(machine.root / place / layout.name)
            with contextlib.suppress(OSError):  # it may hold the user's own overrides
                layout.drop_in.parent.rmdir()
            program.write_launcher(machine.root)
            machine.run("systemctl", "daemon-reload")
            systemd.apply_device_rules(machine, layout)
            if not purge:
                self.say(f"Removed {layout.unit}. Kept {layout.folder} and {record.state}; --purge deletes them.")
                return
            for path in (layout.folder, layout.state, layout.drop_in.parent):
                swap.remove(path)
            machine.run("userdel", layout.name, check=False)
            for group in [layout.name] + [SOCKET_GROUP] * (layout.role == "drone"):
                machine.run("groupdel", group, check=False)
            self.say(f"Removed {layout.unit}, its user, {layout.folder} and {layout.state}.")
            if record.state and Path(record.state).exists():
                self.say(f"{record.state} is a folder of your choosing, and is left for you to delete.")
            if layout.role == "edge" and revocations.archive_folder(layout).exists():
                self.say(f"The names of revoked drones stay in {revocations.archive_folder(layout)}.")
