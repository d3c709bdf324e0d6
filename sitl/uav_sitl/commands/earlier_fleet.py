"""`fly --fleet`: the edge and drones that an earlier run left, to be flown again from a copy."""

import itertools
import shutil
from pathlib import Path

from uav_runtime.common.errors import UserError
from uav_runtime.config.files import EdgeConfig, load_config
from uav_runtime.report.searches.catalogue import Catalogue
from uav_sitl.commands.summary import SUMMARY_FILE
from uav_sitl.flights.piloted import RECORDING

_OF_ONE_FLIGHT = shutil.ignore_patterns("*.sock", "output.log", "ardupilot", RECORDING)


class EarlierFleet:
    """Only a run's own is taken, since a real fleet's configs name devices and addresses outside the bench."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.edge_config = folder, folder / "edge" / "config.toml"
        names = (f"drone-{number}" for number in itertools.count(1))
        self._names = list(itertools.takewhile(lambda name: (folder / name / "config.toml").is_file(), names))
        if not (self._names and self.edge_config.is_file() and (folder / SUMMARY_FILE).is_file()):
            raise UserError(f"--fleet: {folder} is not the --out of a finished `uav-sitl` run")

    @property
    def drones(self) -> int:
        return len(self._names)

    def copy_to(self, folder: Path) -> None:
        """The copy begins a new search, so that its report is of the new flight alone."""
        for name in ("edge", *self._names):
            shutil.copytree(self._folder / name, folder / name, ignore=_OF_ONE_FLIGHT)
        Catalogue(Path(load_config(folder / "edge" / "config.toml", EdgeConfig).state_dir)).end()
