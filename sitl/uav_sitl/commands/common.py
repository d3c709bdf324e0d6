"""What `demo` and `fly` share: the run's folder, stopping on a signal, and what is left to read afterwards."""

import contextlib
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec
import shapely
from rich.console import Console
from rich.text import Text

from uav_runtime.cli.common import echo_json, printable
from uav_runtime.common.errors import UserError
from uav_runtime.report.document import write_page
from uav_runtime.report.gather import gather
from uav_sitl.bench import Bench
from uav_sitl.commands import display
from uav_sitl.commands.plot import plot
from uav_sitl.commands.summary import SUMMARY_FILE, search, summarise
from uav_sitl.flights import flying
from uav_sitl.flights.camera import CameraPlan, Feed, choose_workload, plan_camera
from uav_sitl.flights.pictures import FilePictures, GroundPictures, PictureSource, find_pictures
from uav_sitl.flights.scoring import true_pictures, write_truth
from uav_sitl.flights.truth import PoseError

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NOHUP = (signal.SIGHUP, signal.SIG_IGN)  # as `nohup` leaves it, and so it stays


def run_folder(out: Path | None, command: str) -> Path:
    """Only chooses the folder, which is made when the fleet is written."""
    if out is None:
        return Path("runs") / f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    if out.is_dir() and any(out.iterdir()):
        raise UserError(f"{out} is not empty, and nothing is overwritten: choose another --out")
    return out


def choose_pictures(options: SimpleNamespace, usual_error: PoseError | None = None) -> PictureSource:
    if options.images:
        return FilePictures(find_pictures(options.images))
    return GroundPictures(options.seed, PoseError(*options.pose_error or usual_error or ()))


def choose_camera(
    options: SimpleNamespace, pictures: PictureSource, drones: int, fleets: int = 1, time_scale: float = 1.0
) -> CameraPlan:
    """The time scale is only a wish, unless a duration was given."""
    workload, table = choose_workload(options.workload, options.config, options.model)
    feed = Feed(options.feed == "backlog", options.local_time, options.gap, time_scale, not options.duration)
    return plan_camera(workload, table, pictures, drones * fleets, feed, fleets)


def fly_and_report(
    fleets: Sequence[flying.FlyingFleet],
    camera: CameraPlan,
    options: SimpleNamespace,
    about: Sequence[str],
    kind: type[Bench] = Bench,
    area: shapely.Polygon | None = None,
) -> None:
    """The report is of the first fleet. With --json, what is meant for people goes to standard error."""
    console, folder, drones = Console(stderr=options.as_json, highlight=False), fleets[0].folder, fleets[0].drones
    about = [*about, fleets[0].pictures.about, _emulated(camera)]
    for line in about:
        console.print(Text(printable(line)))
    with _stopping() as (stop, caught):
        with display.live(console, drones, camera.time_scale) as watch:
            flying.fly(fleets, camera, watch, stop, options.duration, kind)
        if not any(each.shots for each in drones):
            raise SystemExit(128 + caught[0]) if caught else UserError("the flight ended before a picture was taken")
        summary = summarise(fleets, camera)
        summary |= {"about": about, "interrupted": bool(caught)}
        for fleet in fleets:
            if figures := summary["policies"].get(fleet.policy):
                figures["search"] = _search(fleet, area, write=fleet is fleets[0])
        summary["search"] = searched = summary["policies"][fleets[0].policy]["search"]
        (folder / SUMMARY_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(summary)))
        (folder / "routes.svg").write_text(plot(drones), "utf-8")
    display.show_summary(console, summary)
    for name in ("routes.svg", "report.html", SUMMARY_FILE, "drone-*/state/log"):
        console.print(Text(printable(f"Wrote {folder / name}")), soft_wrap=True)
    if searched:
        display.show_search(console, searched)
    display.show_table(console, summary)
    if options.as_json:
        echo_json(summary)
    if caught:
        raise SystemExit(128 + caught[0])


def _emulated(camera: CameraPlan) -> str:
    scale = camera.time_scale
    due = "goes to the backlog, and new ground is due" if camera.backlog else "is a task, due"
    scaled = (
        f" The flight, camera, board, radios and deadline all run {scale:.1f}× faster than life, and times are given "
        "as in life. The edge and the daemons' own timers keep this machine's pace."
    )
    return (
        f"Emulated: radios, modem and a slow board ({camera.workload} takes {camera.here_s:.3f} s here, and "
        f"{camera.local_s * scale:.2f} s on board). A picture every {camera.gap_s * scale:.3g} s {due} in "
        f"{camera.deadline_s * scale:.3g} s.{scaled if scale != 1 else ''}"
    )


def _search(fleet: flying.FlyingFleet, area: shapely.Polygon | None, write: bool) -> dict[str, Any] | None:
    """How its report compares with the truth. The user's own pictures have none, and show no search `area`."""
    folder, truth = fleet.folder, list(true_pictures(fleet.drones))
    sources = [folder / "edge/state", *(folder / each.name for each in fleet.drones)]
    report = gather(sources, area if truth else None)
    if write:
        write_page(report, folder / "report.html")
    if write and truth:
        write_truth(truth, folder)
        if area:
            (folder / "area.geojson").write_text(shapely.to_geojson(area))
    return search(report, truth) if truth else None


@contextlib.contextmanager
def _stopping() -> Iterator[tuple[threading.Event, list[int]]]:
    """A signal only asks the flight to end, so it cannot cut setting up or clearing away in half."""
    stop, caught = threading.Event(), list[int]()

    def on_signal(number: int, frame: object) -> None:
        caught.append(number)
        if len(caught) == 1:
            stop.set()

    before = {n: signal.signal(n, on_signal) for n in _SIGNALS if (n, signal.getsignal(n)) != _NOHUP}
    try:
        yield stop, caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
