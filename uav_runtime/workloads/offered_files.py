"""Keeps the files of offered workloads, and turns a `[workloads]` table into an offer's content and back."""

import contextlib
import mmap
import os
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import PLACES, WorkloadConfig, table_problem
from uav_runtime.protocol.offers import Content, File, digest_of
from uav_runtime.system.storage import sync_folder
from uav_runtime.transport.partial_files import file_sha256
from uav_runtime.workloads.weights import is_within_folder, weight_names

FOLDER = "offers"  # in the state folder
_COPYING = threading.Lock()  # A copy may outlast the daemon that began it, when a reload comes.


class OfferedFiles:
    """Each file is kept once, under its hash. A workload is loaded from a folder of links to its files.

    All but `path` and `table` block on the disk, and raise `OSError`.
    """

    def __init__(self, state_dir: str) -> None:
        self.folder = Path(state_dir, FOLDER)
        self._files, self._laid_out = self.folder / "files", self.folder / "workloads"

    def path(self, sha256: str) -> Path:
        return self._files / sha256

    def holds(self, file: File) -> bool:
        """A damaged copy is deleted."""
        path = self.path(file.sha256)
        if not (whole := path.is_file() and file_sha256(path) == file.sha256):
            path.unlink(missing_ok=True)
        return whole

    def add(self, source: Path) -> File:
        """It is copied, since the operator may write over it."""
        file = File(file_sha256(source), source.stat().st_size)
        with _COPYING:
            if not self.holds(file):
                self._copy(source, file)
        return file

    def _copy(self, source: Path, file: File) -> None:
        self._files.mkdir(parents=True, exist_ok=True)
        partial = self._files / f".{file.sha256}.copy"
        try:
            shutil.copyfile(source, partial)
            _sync(partial)
            if file_sha256(partial) != file.sha256:
                raise UserError(f"{source} changed while it was being read")
            partial.replace(self.path(file.sha256))
        finally:
            partial.unlink(missing_ok=True)
        sync_folder(self._files)

    def content_of(self, table: WorkloadConfig) -> Content:
        """What is offered for a table that has no `call`. Its files are added."""
        content = Content({key: value for key, value in msgspec.to_builtins(table).items() if key not in PLACES})
        if table.model:
            source = Path(table.model)
            content.model = self.add(source)
            if content.model.size:
                with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as model:
                    content.weights = {name: self.add(source.parent / name) for name in weight_names(source, model)}
        if isinstance(table.labels, str):
            del content.settings["labels"]
            content.labels, content.json_labels = self.add(Path(table.labels)), table.labels.lower().endswith(".json")
        return content

    def table(self, name: str, content: Content) -> WorkloadConfig:
        """Raises `UserError` unless the content is a sound workload that names nothing outside its own folder."""
        settings = content.settings
        if named := [key for key in settings if key in PLACES or (key == "labels" and isinstance(settings[key], str))]:
            raise UserError(f"an offer may not set `{named[0]}`")
        if not all(map(is_within_folder, content.weights)):
            raise UserError("its weights are said to be outside its own folder")
        try:
            table = msgspec.convert(settings, WorkloadConfig)
        except msgspec.ValidationError as error:
            raise UserError(f"this release does not take its settings: {error}") from None
        if content.model:
            table.model = str(self._model_path(content))
        if content.labels:
            table.labels = str(self._labels_path(content))
        if problem := table_problem(name, table):
            raise UserError(problem)
        return table

    def lay_out(self, content: Content) -> None:
        """Puts the files, which must be held, where `table` says that they are."""
        places = {self._folder_of(content) / name: file for name, file in content.weights.items()}
        places |= {self._model_path(content): content.model} if content.model else {}
        places |= {self._labels_path(content): content.labels} if content.labels else {}
        for place, file in places.items():
            source = self.path(file.sha256)
            if not (place.exists() and place.samefile(source)):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.unlink(missing_ok=True)
                try:
                    place.hardlink_to(source)
                except OSError:  # FAT has no links.
                    shutil.copyfile(source, place)
                    _sync(place)
        for folder in {each for place in places for each in place.parents if each.is_relative_to(self.folder)}:
            sync_folder(folder)

    def keep_only(self, contents: Iterable[Content]) -> None:
        """What has come of a file that is still wanted stays too."""
        contents = list(contents)
        hashes = {file.sha256 for content in contents for file in content.files}
        for folder in set(self._laid_out.glob("*")) - set(map(self._folder_of, contents)):
            shutil.rmtree(folder, ignore_errors=True)
        for path in self._files.glob("*"):
            if path.name not in hashes and not (path.suffix == ".partial" and path.name[1:65] in hashes):
                with contextlib.suppress(OSError), _COPYING:
                    path.unlink()

    def _folder_of(self, content: Content) -> Path:
        return self._laid_out / digest_of([content.model, content.weights, content.labels])

    def _model_path(self, content: Content) -> Path:
        """It is named by a digest of its weights' names, so that it can be none of them."""
        folder = self._folder_of(content)
        return folder / f"{folder.name}.onnx"

    def _labels_path(self, content: Content) -> Path:
        return self._model_path(content).with_suffix(".json" if content.json_labels else ".txt")


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
