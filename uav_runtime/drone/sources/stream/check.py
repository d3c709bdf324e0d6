"""The preflight check of the camera's stream."""

import contextlib
import stat
import time
from pathlib import Path

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.files import DroneConfig
from uav_runtime.config.stream_source import has_password, shown_source
from uav_runtime.drone.sources.stream.messages import ReaderSetup, StreamFrame, Trouble, Wanted
from uav_runtime.drone.sources.stream.reader_link import OPENING_S, started_reader, stream_fault
from uav_runtime.drone.status import Status

Size = tuple[int, int]


async def check_stream(
    config_path: Path, config: DroneConfig, status: Status | None
) -> tuple[list[Diagnosis], Size | None]:
    """The diagnoses, and the frames' size. A running daemon holds the source, so its `status` answers for that."""
    if not (config.camera and (source := config.stream_source)):
        return [], None
    if status:
        diagnosis, size = _from_daemon(source, status)
    else:
        diagnosis, size = await _tried(ReaderSetup(source, config.camera.size))
    diagnoses = [diagnosis]
    with contextlib.suppress(OSError):
        if has_password(source) and _anyone_reads(config_path.resolve()):
            message = f"every user of this computer can read the camera's password in {config_path}"
            fix = "install again if it is the installed config; otherwise run chmod o-r on it"
            diagnoses.append(Diagnosis("camera.password", "warn", message, fix))
    return diagnoses, size


def _from_daemon(source: str, status: Status) -> tuple[Diagnosis, Size | None]:
    camera = status.camera
    if camera is None or camera.source != shown_source(source):
        message = f"the running daemon does not read {shown_source(source)}"
        return Diagnosis("camera.open", "fail", message, "reload it, since its config has changed"), None
    size = (camera.width, camera.height) if camera.width and camera.height else None
    for fault in status.faults:
        if fault.code in ("camera.open", "camera.stalled", "camera.ended"):
            return fault, size
    if size is None:
        return Diagnosis("camera.open", "fail", f"{camera.source} has given no frame yet", "check again soon"), None
    return _well(source, size, camera.fps), size


async def _tried(setup: ReaderSetup) -> tuple[Diagnosis, Size | None]:
    until = time.monotonic() + OPENING_S
    async with started_reader(setup) as link:
        link.send(Wanted(0.0))
        while not isinstance(message := await link.receive(until - time.monotonic()), StreamFrame | Trouble):
            pass
    if isinstance(message, Trouble):
        return stream_fault(setup.source, message), None
    return _well(setup.source, (message.width, message.height), None), (message.width, message.height)


def _well(source: str, size: Size, fps: float | None) -> Diagnosis:
    rate = f", {fps:.3g} a second" if fps else ""
    return Diagnosis("camera.stream", "ok", f"{shown_source(source)} gives frames of {size[0]} x {size[1]}{rate}")


def _anyone_reads(file: Path) -> bool:
    return bool(file.stat().st_mode & stat.S_IROTH) and all(each.stat().st_mode & stat.S_IXOTH for each in file.parents)
