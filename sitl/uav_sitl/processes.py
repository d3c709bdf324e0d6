"""Real daemons and edges as child processes, which never outlive the bench."""

import ctypes
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomlkit

from uav_runtime.common.errors import UserError

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1


def free_port() -> int:
    """A loopback port below the range that outgoing connections draw from, so that it stays free until it is used."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with socket.socket() as sock:
            try:
                sock.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_for(condition: Callable[[], T | None], what: str, timeout_s: float = 30.0) -> T:
    until = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > until:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(0.02)
    return value


def amend_config(path: Path, changes: Mapping[str, Any]) -> None:
    """Merge tables into a config file, and keep its comments. None removes a key."""

    def merge(table: Any, changes: Mapping[str, Any]) -> None:
        for key, value in changes.items():
            if value is None:
                table.pop(key, None)
            elif isinstance(value, Mapping):
                merge(table.setdefault(key, {}), value)
            else:
                table[key] = msgspec.to_builtins(value, enc_hook=str)

    document = tomlkit.parse(path.read_text("utf-8"))
    merge(document, changes)
    path.write_text(document.as_string(), "utf-8")


def spawn(command: Sequence[str | Path], log: Path, **options: Any) -> "subprocess.Popen[bytes]":
    """The child is killed when the thread that spawned it ends, and a terminal's Ctrl-C does not reach it."""
    prctl = ctypes.CDLL(None).prctl
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            **options,
        )


def stop(process: "subprocess.Popen[bytes]") -> int:
    process.terminate()
    process.send_signal(signal.SIGCONT)
    try:
        return process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()


def last_words(log: Path) -> str:
    return " ".join(log.read_text("utf-8", "replace").strip().splitlines()[-1:]).removeprefix("Error: ")


class Service:
    """`uav-runtime run` or `uav-runtime edge`. `prefix` goes before the command, as in `ip netns exec NAME`."""

    def __init__(self, command: str, folder: Path, prefix: Sequence[str] = ()) -> None:
        self.folder = folder
        self.config = folder / "config.toml"
        self.log = folder / "output.log"
        self.process: subprocess.Popen[bytes] | None = None
        self.prefix = prefix
        self._command = [sys.executable, "-m", "uav_runtime", command, "--config", str(self.config)]
        self._notices: socket.socket | None = None

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def launch(self, environment: Mapping[str, str] | None = None) -> None:
        path = Path("/tmp") / f"uav-ready-{secrets.token_hex(8)}"  # a file, so that it crosses network namespaces
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notices.bind(str(path))
        self.process = spawn(
            [*self.prefix, *self._command],
            self.log,
            env={**os.environ, "NOTIFY_SOCKET": str(path), **(environment or {})},
        )

    def wait_until_ready(self, timeout_s: float = 120.0) -> None:
        """Wait for the notification that systemd would wait for."""
        assert self._notices and self.process
        self._notices.settimeout(0.05)
        until = time.monotonic() + timeout_s
        try:
            while self.process.poll() is None and time.monotonic() < until:
                try:
                    if self._notices.recv(64).startswith(b"READY=1"):
                        return
                except TimeoutError:
                    continue
        finally:
            self._stop_listening()
        raise UserError(f"{self.folder.name} did not start: {last_words(self.log)}")

    def check_alive(self) -> None:
        if self.process and self.process.poll() is not None:
            raise UserError(f"{self.folder.name} ended with status {self.process.returncode}: see {self.log}")

    def start(self, environment: Mapping[str, str] | None = None) -> None:
        self.launch(environment)
        self.wait_until_ready()

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def kill(self) -> None:
        assert self.process
        self.process.kill()
        self.process.wait()

    def stop(self) -> int | None:
        self._stop_listening()
        return stop(self.process) if self.process else None

    def _stop_listening(self) -> None:
        if self._notices:
            Path(self._notices.getsockname()).unlink(missing_ok=True)
            self._notices.close()
            self._notices = None
