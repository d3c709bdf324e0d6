"""The service's own copy of the running Python environment. It needs no network, pip or access to a home folder."""

import contextlib
import importlib.util
import os
import shlex
import shutil
import site
import stat
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import uav_runtime
from uav_runtime.common.errors import UserError
from uav_runtime.install import swap
from uav_runtime.install.layout import NAMES, ServiceLayout
from uav_runtime.system import shipped

_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
PACKAGES = Path("lib") / _VERSION / "site-packages"
_LAUNCHER_HEAD = b"#!/bin/sh\n# Written by `uav-runtime install`.\n"


def interpreter() -> Path:
    """A Python that the service can run. Those of pyenv, uv and conda are in a home folder, which it cannot see."""
    for candidate in (
        Path(sys.executable).resolve(),
        Path(sys.base_prefix, "bin", _VERSION),
        Path("/usr/bin", _VERSION),
    ):
        private = candidate.parts[1] in ("home", "root", "tmp") or (candidate.parents[1] / "pyvenv.cfg").exists()
        if candidate.exists() and not private and all(each.stat().st_mode & stat.S_IXOTH for each in candidate.parents):
            return candidate
    raise UserError(
        f"the service cannot use the Python in {sys.base_prefix}, and there is no /usr/bin/{_VERSION}. "
        "Make the venv with /usr/bin/python3"
    )


def package_folders() -> list[Path]:
    folders = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    return [path for each in dict.fromkeys(folders) if (path := Path(each)).is_dir()]


def build(target: Path, previous: Path, modules: Iterable[str]) -> None:
    """Copy the packages, and any of `modules` that is an editable install. Unchanged files link to `previous`."""
    python, folders = interpreter(), package_folders()
    (target / "bin").mkdir(parents=True)
    (target / "bin/python").symlink_to(python)
    sees_system = sys.base_prefix in site.PREFIXES  # as picamera2 needs
    (target / "pyvenv.cfg").write_text(f"home = {python.parent}\ninclude-system-site-packages = {sees_system}\n")

    def copy_file(source: str | Path, destination: str | Path) -> None:
        Path(destination).unlink(missing_ok=True)
        known, new = previous / Path(destination).relative_to(target), Path(source).stat()
        with contextlib.suppress(OSError):
            old = known.stat()
            if (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns):
                os.link(known, destination)
                return
        shutil.copyfile(source, destination)
        Path(destination).chmod(0o755 if new.st_mode & stat.S_IXUSR else 0o644)
        os.utime(destination, ns=(new.st_atime_ns, new.st_mtime_ns))  # keeps the bytecode valid

    def copy(source: Path, destination: Path) -> None:
        if source.is_file():
            copy_file(source, destination)
        else:
            shutil.copytree(source, destination, copy_function=copy_file, dirs_exist_ok=True)

    packages = target / PACKAGES
    for folder in folders:
        copy(folder, packages)
    for source in {Path(uav_runtime.__file__).parent, *filter(None, map(_source_of, modules))}:
        if source.parent not in folders and not source.is_relative_to(sysconfig.get_path("stdlib")):
            copy(source, packages / source.name)
    for name in shipped.FOLDERS:
        if not (packages / "uav_runtime" / name).exists():
            copy(shipped.shipped_folder(name), packages / "uav_runtime" / name)
    for parent, _, _ in os.walk(target):
        Path(parent).chmod(0o755)


def write_launcher(root: Path) -> None:
    """Puts the command on every user's PATH, and sudo's, for as long as a program is installed."""
    path = root / "usr/local/bin/uav-runtime"
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes().startswith(_LAUNCHER_HEAD)):
        return
    pythons = [each for role in NAMES if (each := ServiceLayout(role, root).program / "bin/python").exists()]
    line = f'exec {shlex.quote(str(pythons[0]))} -I -m uav_runtime "$@"\n' if pythons else None
    swap.write(path, _LAUNCHER_HEAD + line.encode() if line else None, 0o755)


def _source_of(module: str) -> Path | None:
    spec = importlib.util.find_spec(module)
    if not spec or not spec.has_location or not spec.origin:
        return None
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
