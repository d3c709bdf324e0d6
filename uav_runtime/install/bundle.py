"""Gathers all that a config needs, wherever it is, as one folder that a service can use."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from uav_runtime.client import DEFAULT_SOCKET
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig, EdgeConfig, load_config
from uav_runtime.config.stream_source import is_url
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.install.layout import CONFIG_FILE, CREDENTIALS, RECORD_FILE, SOCKET_GROUP, ServiceLayout
from uav_runtime.system import tls
from uav_runtime.system.tomlfile import read_toml
from uav_runtime.workloads.session import read_model

MAX_MODULE_FILES, MAX_MODULE_BYTES = 20_000, 8 * 10**9


def role_of(config_path: Path) -> str:
    return "edge" if "listen" in read_toml(config_path) else "drone"


def with_string(text: str, keys: tuple[str, ...], value: str) -> str:
    """The config with one string set, and its comments kept. Only a top-level key may be new; it goes first.

    The record of an install holds a digest of this text, so a new spelling would count as a change by the user.
    """
    document = tomlkit.parse(text)
    table: Any = document
    for key in keys[:-1]:
        table = table[key]
    if keys[-1] not in table:
        return tomlkit.dumps({keys[-1]: value}) + text
    if table[keys[-1]] != value:
        table[keys[-1]] = tomlkit.string(value)
    return document.as_string()


def _resolved(path: str | Path) -> Path:
    """Links among the folders are resolved. The last name is kept, since a model's weights lie beside that name."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


class ConfigBundle:
    """`files` gives the source of each name in the installed folder, and `text` is the config that names them."""

    def __init__(self, config_path: Path, layout: ServiceLayout) -> None:
        config_path = config_path.absolute()
        self.config = config = (
            load_config(config_path, EdgeConfig) if layout.role == "edge" else load_config(config_path, DroneConfig)
        )
        self.text = config_path.read_text("utf-8-sig")
        self.files: dict[str, Path] = {}
        self.named: set[str] = set()  # the files that the config itself names, unlike those of a module's folder
        self.watched: Path | None = None
        self._folder = config_path.parent.resolve()
        self._config_folders = (self._folder, layout.folder)

        table = read_toml(config_path)
        self.old_state = Path(config.state_dir).resolve()
        elsewhere = Path(table.get("state_dir", "")).is_absolute() and not self.old_state.is_relative_to(self._folder)
        self.state = self.old_state if elsewhere else layout.state
        self._set(str(self.state), "state_dir")
        self.credentials = Path(config.credentials).resolve()
        if self.credentials.exists():
            for name in (tls.AUTHORITY_FILE, tls.CERTIFICATE_FILE, tls.KEY_FILE):
                self.files[f"{CREDENTIALS}/{name}"] = self.credentials / name
        if "credentials" in table:
            self._set(CREDENTIALS, "credentials")
        if isinstance(config, DroneConfig):
            self._add_drone(config, layout)
        for name, workload in config.workloads.items():
            self._add_workload(name, workload, "path" in table.get("workloads", {}).get(name, {}))

    def _set(self, value: str, *keys: str) -> None:
        self.text = with_string(self.text, keys, value)

    def _add_drone(self, config: DroneConfig, layout: ServiceLayout) -> None:
        self._set(str(layout.root / Path(DEFAULT_SOCKET).relative_to("/")), "socket")
        self._set(SOCKET_GROUP, "socket_group")
        if config.watch:
            self.watched = Path(config.watch.folder).resolve()
            self._set(str(self.watched), "watch", "folder")
        if (source := config.stream_source) and not is_url(source):
            # A video is copied, since the service sees no home folder. A device or a pipe stays where it is.
            self._set(self._add_file(source) if Path(source).is_file() else source, "camera", "source")
        if config.routing.model:
            self._set(self._add_file(config.routing.model), "routing", "model")

    def _add_workload(self, name: str, workload: WorkloadConfig, has_path: bool) -> None:
        if workload.model:
            model = Path(workload.model)
            placed = self._add_file(model)
            self._set(placed, "workloads", name, "model")
            for weights in read_model(model):
                self.files[str(Path(placed).parent / weights)] = model.parent / weights
        if isinstance(workload.labels, str):
            self._set(self._add_file(workload.labels), "workloads", name, "labels")
        if workload.path:
            folder = _resolved(workload.path)
            place = self._place(folder)
            if has_path:
                self._set(str(place), "workloads", name, "path")
            for file in self._module_files(folder):
                if str(place / file) not in (CONFIG_FILE, RECORD_FILE):
                    self.files[str(place / file)] = folder / file

    def _add_file(self, path: str | Path) -> str:
        file = _resolved(path)
        name = str(self._place(file.parent) / file.name)
        self.files[name] = file
        self.named.add(name)
        return name

    def _place(self, folder: Path) -> Path:
        """Where a folder's files go, relative to the installed config."""
        for config_folder in self._config_folders:
            if folder.is_relative_to(config_folder):
                return folder.relative_to(config_folder)
        return Path("files") / hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]

    def _module_files(self, folder: Path) -> Iterator[Path]:
        """All of the folder is taken, since a module may read any file beside it."""
        count = size = 0
        for parent, folders, names in os.walk(folder, followlinks=True):
            here = Path(parent)
            folders[:] = [name for name in folders if not self._left_out(here / name)]
            for file in (here / name for name in names if not name.startswith(".")):
                if file.is_file():
                    count, size = count + 1, size + file.stat().st_size
                    if count > MAX_MODULE_FILES or size > MAX_MODULE_BYTES:
                        raise UserError(
                            f"{folder} holds over {MAX_MODULE_FILES} files or {MAX_MODULE_BYTES // 10**9} GB: "
                            "give the workload's module a folder of its own, and name that as `path`"
                        )
                    yield file.relative_to(folder)

    def _left_out(self, folder: Path) -> bool:
        real = folder.resolve()
        return (
            folder.name.startswith((".", "__pycache__"))
            or real in (self.old_state, self.watched)
            or folder.parent.resolve().is_relative_to(real)  # a link that loops
            or any((folder / mark).exists() for mark in ("pyvenv.cfg", tls.AUTHORITY_FILE))  # a venv, or keys
        )
