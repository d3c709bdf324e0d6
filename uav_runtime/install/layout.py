"""Where an installed drone or edge keeps its things."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError

CONFIG_FILE, RECORD_FILE, CREDENTIALS = "config.toml", "installed.json", "credentials"
SOCKET_GROUP = "uav-tasks"
NAMES = {"drone": "uav-runtime", "edge": "uav-edge"}
RECORD_FORMAT = 1


@dataclass(frozen=True)
class ServiceLayout:
    role: str
    root: Path = Path("/")

    @property
    def name(self) -> str:
        """The name of the service, its user and its folders."""
        return NAMES[self.role]

    @property
    def unit(self) -> str:
        return f"{self.name}.service"

    @property
    def folder(self) -> Path:
        return self.root / "etc" / self.name

    @property
    def program(self) -> Path:
        return self.root / "usr/local/lib" / self.name

    @property
    def state(self) -> Path:
        return self.root / "var/lib" / self.name

    @property
    def drop_in(self) -> Path:
        return self.root / "etc/systemd/system" / f"{self.unit}.d/00-install.conf"

    @property
    def system_files(self) -> dict[str, Path]:
        """The place of each shipped file."""
        etc = self.root / "etc"
        units = [self.unit] + ["uav-edge-revocations.service"] * (self.role == "edge")
        files = {unit: etc / "systemd/system" / unit for unit in units}
        files[f"{self.name}.sysusers"] = etc / "sysusers.d" / f"{self.name}.conf"
        if self.role == "drone":
            files["uav-runtime.udev.rules"] = etc / "udev/rules.d/78-uav-runtime.rules"
            files["uav-runtime.polkit.rules"] = etc / "polkit-1/rules.d/50-uav-runtime.rules"
        return files


class InstallRecord(msgspec.Struct):
    """What the last install did, kept beside the installed config."""

    format: int = RECORD_FORMAT
    delivered: dict[str, str] = {}  # each file's SHA-256 as it came from the user's folder, which shows later edits
    origin: str | None = None  # the credentials in that folder
    state: str | None = None
    watched: str | None = None


def read_record(folder: Path) -> InstallRecord:
    path = folder / RECORD_FILE
    try:
        record = msgspec.json.decode(path.read_bytes(), type=InstallRecord)
    except FileNotFoundError:
        return InstallRecord()
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}): delete it, and install from the folder again") from error
    if record.format != RECORD_FORMAT:
        raise UserError(f"{path} has format {record.format}, and this release reads format {RECORD_FORMAT}")
    return record
