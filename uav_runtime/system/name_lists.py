"""Lists of drone names, kept as text with one to a line."""

from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.system.identity import fleet_id
from uav_runtime.system.storage import write_atomically

REVOKED_FILE = "revoked.txt"  # beside the edge's credentials
ISSUED_FILE = "issued.txt"  # beside the authority's key, and copied to the edge's credentials
_FIRST_LINE = "# uav-runtime drone names, format 1"


def read_names(path: Path) -> set[str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except FileNotFoundError:
        return set()
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from error
    return {line.strip() for line in lines if line.strip() and not line.startswith("#")}


def revoked_names(credentials: str | Path) -> set[str]:
    return read_names(Path(credentials) / REVOKED_FILE)


def enrolled_names(credentials: str | Path) -> set[str]:
    """By the edge's own list, and by the authority's if the edge is still in the fleet's folder."""
    authority = Path(credentials, "..", "..", "authority")
    folders = [Path(credentials), authority] if fleet_id(authority) == fleet_id(credentials) else [Path(credentials)]
    return {name for folder in folders for name in read_names(folder / ISSUED_FILE)}


def add_names(path: Path, names: set[str]) -> None:
    lines = [_FIRST_LINE, *sorted(read_names(path) | names)]
    try:
        write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
