"""Lists of drone names, kept as text with one to a line."""

from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.system.storage import write_atomically

REVOKED_FILE = "revoked.txt"  # beside the edge's credentials
ISSUED_FILE = "issued.txt"  # beside the authority's key
_FIRST_LINE = "# uav-runtime drone names, format 1"


def read_names(path: Path) -> set[str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except FileNotFoundError:
        return set()
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from error
    return {line.strip() for line in lines if line.strip() and not line.startswith("#")}


def add_names(path: Path, names: set[str]) -> None:
    lines = [_FIRST_LINE, *sorted(read_names(path) | names)]
    try:
        write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
