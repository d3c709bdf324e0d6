"""Writes that survive a pulled battery."""

import contextlib
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError

log = logging.getLogger(__name__)
T = TypeVar("T")


def write_atomically(path: Path, data: bytes | memoryview, mode: int = 0o644) -> None:
    """After a power cut `path` holds either its old content or all of `data`."""
    partial = path.with_name(f".{path.name}.partial")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """A rename is durable only once its folder is synced."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class _Versioned(msgspec.Struct):
    format: int
    state: msgspec.Raw


class StateFile(Generic[T]):
    """A small versioned JSON file, kept twice so that one damaged copy loses nothing."""

    def __init__(self, path: Path, kind: type[T], version: int = 1) -> None:
        self.path = path
        self.fault: Diagnosis | None = None
        self._kind = kind
        self._version = version
        self._copies = (path, path.with_name(path.name + ".copy"))
        self._writing = threading.Lock()

    @property
    def failed(self) -> bool:
        """Whether the last save failed."""
        return self.fault is not None and self.fault.code == "disk.write"

    def load(self) -> T | None:
        """None if it was never saved or both copies are unusable, which `fault` then says."""
        problem = None
        for copy in self._copies:
            try:
                return self._read(copy)
            except FileNotFoundError:
                pass
            except (OSError, ValueError, msgspec.DecodeError) as error:
                problem = problem or error
                log.warning("cannot use %s: %s", copy, error)
                with contextlib.suppress(OSError):
                    copy.replace(copy.with_name(copy.name + ".unreadable"))
        if problem:
            self.fault = Diagnosis(
                "state.damaged", "warn", f"{self.path} was unusable ({problem}), so it starts afresh"
            )
        return None

    def peek(self) -> T | None:
        """For a process that does not own the file, and so sets nothing aside."""
        for copy in self._copies:
            with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
                return self._read(copy)
        return None

    def _read(self, copy: Path) -> T:
        stored = msgspec.json.decode(copy.read_bytes(), type=_Versioned)
        if stored.format != self._version:
            raise ValueError(f"it has format {stored.format}, and this release reads {self._version}")
        return msgspec.json.decode(stored.state, type=self._kind)

    def save(self, state: T) -> None:
        """Blocks on the disk. A failure is reported in `fault`."""
        data = msgspec.json.encode({"format": self._version, "state": state})
        try:
            with self._writing:
                for copy in self._copies:
                    write_atomically(copy, data)
        except OSError as error:
            self.fault = disk_fault(self.path, error)
        else:
            if self.failed:
                self.fault = None


def disk_fault(path: Path, error: OSError) -> Diagnosis:
    return Diagnosis("disk.write", "fail", f"cannot write {path}: {error.strerror}", "free space, or make it writable")


def check_disk(folder: Path, spare_mb: float, most_mb: float, what: str, key: str) -> Diagnosis:
    """For `doctor`. `what` may take `most_mb` there, by the config's `key`."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110 (never raises)
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return Diagnosis("disk", "fail", f"{folder} cannot be written", "run as its user, or change state_dir")
    free_mb = shutil.disk_usage(existing).free / 1e6
    if free_mb < most_mb + spare_mb:
        level: Literal["fail", "warn"] = "fail" if free_mb < spare_mb else "warn"
        message = f"{free_mb:.0f} MB are free for {folder}, and {what} may take {most_mb:g}"
        return Diagnosis("disk", level, message, f"free space, or lower {key}")
    return Diagnosis("disk", "ok", f"{free_mb:.0f} MB are free for {folder}")


@contextlib.contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Create a state folder and keep other daemons out of it. A disk that cannot be written stops nothing."""
    import fcntl

    try:
        folder.mkdir(0o750, parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        log.error("%s", disk_fault(folder, error).message)
        yield
        return
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another daemon is already running with the state folder {folder}") from None
        yield
    finally:
        os.close(handle)
