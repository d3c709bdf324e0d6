"""Prepares the next installed folder from the present one and the user's, losing no edit to either."""

import hashlib
import shutil
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.install.bundle import ConfigBundle
from uav_runtime.install.layout import CONFIG_FILE, InstallRecord, ServiceLayout


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _put(bundle: ConfigBundle, name: str, stage: Path) -> None:
    (stage / name).parent.mkdir(parents=True, exist_ok=True)
    if name == CONFIG_FILE:
        (stage / name).write_bytes(bundle.text.encode())
    else:
        shutil.copy(bundle.files[name], stage / name)


def merge(bundle: ConfigBundle, stage: Path, layout: ServiceLayout, record: InstallRecord, replace: bool) -> list[str]:
    """Bring the user's changes into `stage`, and say which installed edits stay."""
    digests = {name: _digest(path) for name, path in bundle.files.items()}
    digests[CONFIG_FILE] = hashlib.sha256(bundle.text.encode()).hexdigest()
    notes = []
    for name, offered in digests.items():
        target, before = stage / name, record.delivered.get(name)
        present = _digest(target) if target.exists() else None
        if present == offered:
            continue
        if present not in (None, before):
            if replace:
                target.replace(target.with_name(target.name + ".old"))
                notes.append(f"Replaced {layout.folder / name}; the edited one is beside it, ending in .old.")
            elif offered == before:
                notes.append(f"Kept your edits to {layout.folder / name}.")
                continue
            else:
                raise UserError(
                    f"{layout.folder / name} has been edited, and the folder's version has changed too. "
                    "Make them the same, or give --replace to take the folder's"
                )
        _put(bundle, name, stage)
    needed = ConfigBundle(stage / CONFIG_FILE, layout).named if notes else set()
    for name in record.delivered.keys() - digests.keys():
        stale = stage / name
        if name not in needed and stale.is_file() and _digest(stale) == record.delivered[name]:
            stale.unlink()
    record.delivered, record.origin = digests, str(bundle.credentials)
    return notes


def complete(stage: Path, layout: ServiceLayout) -> ConfigBundle:
    """Copy in the files that a user's edit of the installed config names outside its folder."""
    bundle = ConfigBundle(stage / CONFIG_FILE, layout)
    for name, source in bundle.files.items():
        if not (stage / name).exists() or not (source.is_relative_to(stage) or source.is_relative_to(layout.folder)):
            _put(bundle, name, stage)
    _put(bundle, CONFIG_FILE, stage)
    return bundle
