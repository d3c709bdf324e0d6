"""Finds the files in which an ONNX model keeps its weights, without loading it."""

import mmap
import re
from pathlib import Path, PureWindowsPath

from uav_runtime.common.errors import UserError

# A tensor kept outside the model has the protobuf entry {key: "location", value: file name}.
_EXTERNAL_FILE = re.compile(rb"\x0a\x08location\x12(?:([\x01-\x7f])|([\x80-\xff])([\x01-\x7f]))")
_LONGEST_MATCH = 13
_STEP_BYTES = 2_000_000  # searched at a time, since a search keeps other threads waiting


def is_within_folder(name: str) -> bool:
    path = PureWindowsPath(name)  # which splits at both kinds of slash
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def weight_names(path: Path, model: bytes | mmap.mmap) -> list[str]:
    """Those that lie beside the model at `path`, in order. `model` is its content."""
    names = set()
    for start in range(0, len(model), _STEP_BYTES):
        for found in _EXTERNAL_FILE.finditer(model, start, start + _STEP_BYTES + _LONGEST_MATCH):
            size = found[1][0] if found[1] else found[2][0] - 128 + 128 * found[3][0]
            names.add(model[found.end() : found.end() + size].decode(errors="replace"))
    if outside := [name for name in names if not is_within_folder(name)]:
        raise UserError(f"{path} keeps weights in {outside[0][:200]!r}, outside its own folder: export it again")
    return [name for name in sorted(names) if (path.parent / name).is_file()]
