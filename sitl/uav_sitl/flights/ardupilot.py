"""Starts the user's own ArduPilot SITL, which then listens to nothing but the bench."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from uav_runtime.common.errors import UserError
from uav_runtime.ground.geodesy import Base
from uav_sitl.processes import spawn

INSTALL_PAGE = "https://ardupilot.org/dev/docs/setting-up-sitl-on-linux.html"
_PROGRAMS = ("arducopter", "sim_vehicle.py")
_TCP_SERIALS = (1, 2, 5, 6, 7, 8)  # by default these take commands on every interface
_GUSTS = 0.15  # their standard deviation as a share of the wind, as is usual over open country
# A quadcopter with a battery monitor and no transmitter. It arms only with accelerometers that look calibrated.
_PARAMETERS = {"FRAME_CLASS": 1, "FRAME_TYPE": 0, "BATT_MONITOR": 4, "FS_THR_ENABLE": 0, "LOG_BACKEND_TYPE": 0} | {
    f"INS_ACC{unit}{kind}_{axis}": value
    for unit in ("", "2")
    for kind, value in (("OFFS", 0.001), ("SCAL", 1.001))
    for axis in "XYZ"
}


def find_program(given: str | None) -> Path:
    for name in [given] if given else _PROGRAMS:
        if found := shutil.which(name) or shutil.which(Path(name).absolute()):
            return Path(found).absolute()
    lack = f"{given} is not an executable file" if given else f"neither {' nor '.join(_PROGRAMS)} is on PATH"
    raise UserError(
        f"ArduPilot SITL was not found: {lack}. Its makers explain the install at {INSTALL_PAGE} . "
        "Name it with --ardupilot, or fly without it: --tlog sample"
    )


class Wind(NamedTuple):
    speed_mps: float  # at 60 m and above
    from_deg: float


CALM = Wind(0.0, 0.0)


@dataclass(frozen=True)
class Simulator:
    program: Path
    home: Base
    system_id: int
    speedup: float
    parameters: Path | None = None  # the user's, which outrank ours
    wind: Wind = CALM

    @contextlib.contextmanager
    def running(self, folder: Path, port: int) -> Iterator["subprocess.Popen[bytes]"]:
        """It sends MAVLink to `port`, a loopback UDP port that the caller holds."""
        folder.mkdir(exist_ok=True)
        speed_mps, from_deg = self.wind
        ours = _PARAMETERS | {"SIM_WIND_SPD": speed_mps, "SIM_WIND_DIR": from_deg, "SIM_WIND_TURB": _GUSTS * speed_mps}
        (folder / "bench.parm").write_text("".join(f"{name} {value:g}\n" for name, value in ours.items()))
        files = ["bench.parm"]
        if self.parameters:
            files.append(Path(shutil.copyfile(self.parameters, folder / "user.parm")).name)
        home = f"{self.home.lat_deg:.7f},{self.home.lon_deg:.7f},{self.home.alt_msl_m or 0:.2f},0"
        wiring = [f"--serial0=udpclient:127.0.0.1:{port}", *(f"--serial{number}=none" for number in _TCP_SERIALS)]
        wiring.append(f"--rc-in-port={port}")  # This port is taken, so no host can send it stick inputs.
        command = [str(self.program), f"--sysid={self.system_id}"]
        if self.program.suffix == ".py":
            # sim_vehicle.py ends other simulators by name if it is instance 0, or if it is allowed to exit by itself.
            # Its own --speedup takes only whole numbers.
            command += ["--vehicle=ArduCopter", "--no-rebuild", "--no-mavproxy", f"--instance={self.system_id}"]
            command += [f"--custom-location={home}", *(f"--add-param-file={name}" for name in files)]
            command.append(f"--sitl-instance-args={' '.join(wiring)} --speedup={self.speedup:g}")
        else:
            command += ["--model=+", f"--speedup={self.speedup:g}", f"--home={home}", f"--defaults={','.join(files)}"]
            command += wiring
        no_window = {"SITL_RITW_TERMINAL": "bash", "TMPDIR": str(folder.absolute())}  # keeps it in our process group
        try:
            process = spawn(command, folder / "output.log", cwd=folder, env=os.environ | no_window)
        except OSError as error:
            raise UserError(f"cannot run {self.program}: {error.strerror}") from error
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
