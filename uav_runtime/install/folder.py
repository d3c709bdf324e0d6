"""Prepares the next installed folder from the present one and the user's, losing no edit to either."""

import hashlib
import shutil
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.install.bundle import ConfigBundle
from uav_runtime.install.layout import CONFIG_FILE, InstallRecord, ServiceLayout


def _digest(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _put(content: Path | bytes, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        target.write_bytes(content)
    else:
        shutil.copy(content, target)


def merge(bundle: ConfigBundle, stage: Path, layout: ServiceLayout, record: InstallRecord, replace: bool) -> list[str]:
    """Bring the user's changes into `stage`, and say which installed edits stay."""
    contents: dict[str, Path | bytes] = {**bundle.files, CONFIG_FILE: bundle.text.encode()}
    digests = {name: _digest(content) for name, content in contents.items()}
    notes = []
    for name, content in contents.items():
        target, before = stage / name, record.delivered.get(name)
        present = _digest(target) if target.exists() else None
        if present == digests[name]:
            continue
        if present not in (None, before):
            if replace:
                target.replace(target.with_name(target.name + ".old"))
                notes.append(f"Replaced {layout.folder / name}; the edited one is beside it, ending in .old.")
            elif digests[name] == before:
                notes.append(f"Kept your edits to {layout.folder / name}.")
                continue
            else:
                raise UserError(
                    f"{layout.folder / name} has been edited, and the folder's version has changed too. "
                    "Make them the same, or give --replace to take the folder's"
                )
        _put(content, target)
    needed = ConfigBundle(stage / CONFIG_FILE, layout).named if notes else set()
    for name in record.delivered.keys() - digests.keys():
        stale = stage / name
        if name not in needed and stale.is_file() and _digest(stale) == record.delivered[name]:
            stale.unlink()
    record.delivered, record.origin = digests, str(bundle.credentials)
    return notes


def complete(stage: Path, layout: ServiceLayout) -> ConfigBundle:
    """Take in what an edit of the installed config names outside its folder."""
    bundle = ConfigBundle(stage / CONFIG_FILE, layout)
    for name, source in bundle.files.items():
        if not (stage / name).exists() or not (source.is_relative_to(stage) or source.is_relative_to(layout.folder)):
            _put(source, stage / name)
    _put(bundle.text.encode(), stage / CONFIG_FILE)
    return bundle
