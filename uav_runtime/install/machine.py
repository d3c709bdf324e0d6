"""The computer being installed on: its commands and accounts."""

import os
import pwd
import subprocess
from pathlib import Path

from uav_runtime.common.errors import UserError


class Machine:
    root = Path("/")

    def require_control(self) -> None:
        if not Path("/run/systemd/system").is_dir():
            raise UserError("this computer does not run systemd: start `uav-runtime run` or `edge` in some other way")
        if os.geteuid():
            raise UserError("this needs root: run it with sudo, giving the command's full path if it is in a venv")

    def run(self, *command: str | Path, user: str | None = None, check: bool = True) -> str:
        """Returns the command's output. A failure's message is the last line that the command printed."""
        line = ["runuser", "-u", user, "--", *command] if user else command
        path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        try:
            done = subprocess.run(
                line,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                cwd="/",
                env={"PATH": path, "LANG": "C.UTF-8"},
            )
        except FileNotFoundError:
            if check:
                raise UserError(f"this computer has no `{line[0]}`") from None
            return ""
        if check and done.returncode:
            said = done.stderr.strip().splitlines()
            raise UserError(said[-1] if said else f"{command[0]} ended with status {done.returncode}")
        return done.stdout

    def account(self, name: str) -> tuple[int, int]:
        """The user's id and group id."""
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            raise UserError(f"this computer has no user {name!r}") from None
        return entry.pw_uid, entry.pw_gid

    def limits_memory(self) -> bool:
        """Raspberry Pi kernels boot with the memory controller off, and systemd then ignores MemoryMax."""
        groups = self.root / "sys/fs/cgroup"
        unified = groups / "cgroup.controllers"
        return "memory" in unified.read_text().split() if unified.exists() else (groups / "memory").is_dir()
