"""Which board this is, and what `calibrate` has stored about it."""

import re
from pathlib import Path

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.config.board import PROFILES, BoardConfig
from uav_runtime.drone.sensors.energy.clocks import Clocks, read_text
from uav_runtime.system.storage import write_atomically

CALIBRATION_FILE = "energy-calibration.json"
CALIBRATION_VERSION = 1


class Calibration(msgspec.Struct, frozen=True):
    """watts = idle_w + busy_w × the busy share of all cores × (clock / top clock)³."""

    version: int
    board: str  # a fit is used only where this is the same
    sensor: str
    idle_w: float
    busy_w: float
    error_w: float  # root mean square, over the load levels
    k: float | None  # of E = k·L·f², in joules, cycles and hertz; None without cpufreq

    def __post_init__(self) -> None:
        if self.version != CALIBRATION_VERSION:
            raise ValueError(f"it has version {self.version}, and this release reads {CALIBRATION_VERSION}")
        if not 0 < self.busy_w <= 2000:
            raise ValueError(f"busy_w cannot be {self.busy_w}")

    def save(self, state_dir: Path) -> None:
        path = state_dir / CALIBRATION_FILE
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            write_atomically(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}. Run this as the daemon's user") from error


class BoardHardware:
    """Reads only files that never wait."""

    def __init__(self, config: BoardConfig) -> None:
        self.sysfs = Path(config.sysfs)
        self.clocks = Clocks(self.sysfs)
        model = read_text(self.sysfs / "firmware/devicetree/base/model")
        detected = (name for name, profile in PROFILES.items() if profile.model and re.match(profile.model, model))
        self.profile = next(detected, "generic") if config.profile == "auto" else config.profile
        self.is_pi = model.startswith("Raspberry Pi") or self.profile != "generic"
        self.emulated = self.sysfs != Path("/sys")
        clock = f" at up to {self.clocks.top_khz // 1000} MHz" if self.clocks.top_khz else ""
        self.description = f"{'emulated ' * self.emulated}{model or 'computer'} with {self.clocks.cores} cores{clock}"

    def k(self, busy_w: float) -> float | None:
        """The constant of E = k·L·f² for which all cores at the top clock add `busy_w`."""
        return busy_w / self.clocks.cores / (self.clocks.top_khz * 1e3) ** 3 if self.clocks.top_khz > 0 else None

    def load_calibration(self, state_dir: Path) -> Calibration | None:
        """None if there is none. Raises UserError if the stored one cannot be used."""
        path = state_dir / CALIBRATION_FILE
        try:
            calibration = msgspec.json.decode(path.read_bytes(), type=Calibration)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise UserError(f"{path} cannot be used: {error}") from error
        if calibration.board != self.description:
            raise UserError(f"{path} is for another board ({calibration.board}), not this {self.description}")
        return calibration
