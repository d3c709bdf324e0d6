"""What `demo` and `fly` share: the run's folder, stopping on a signal, and what is left to read afterwards."""

import contextlib
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import msgspec
from rich.console import Console
from rich.text import Text

from uav_runtime.cli.common import echo_json, printable
from uav_runtime.common.errors import UserError
from uav_runtime.report import write_report
from uav_runtime.report.database import STORE_FILE
from uav_sitl.bench import Bench
from uav_sitl.commands import display
from uav_sitl.commands.plot import plot
from uav_sitl.commands.summary import summarise
from uav_sitl.flights import flying
from uav_sitl.flights.camera import choose_workload, find_pictures, plan_camera

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NOHUP = (signal.SIGHUP, signal.SIG_IGN)  # as `nohup` leaves it, and so it stays


def run_folder(out: Path | None, command: str) -> Path:
    """Only chooses the folder, which is made when the fleet is written."""
    if out is None:
        return Path("runs") / f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    if out.is_dir() and any(out.iterdir()):
        raise UserError(f"{out} is not empty, and nothing is overwritten: choose another --out")
    return out


def fly_and_report(
    fleets: Sequence[flying.FlyingFleet], options: SimpleNamespace, about: Sequence[str], kind: type[Bench] = Bench
) -> None:
    """The report is of the first fleet. With --json, what is meant for people goes to standard error."""
    workload, table = choose_workload(options.workload, options.config, options.model)
    pictures, daemons = find_pictures(options.images, options.seed), sum(len(fleet.drones) for fleet in fleets)
    camera = plan_camera(workload, table, pictures, daemons, options.local_time, options.gap)
    console, folder, drones = Console(stderr=options.as_json, highlight=False), fleets[0].folder, fleets[0].drones
    about = [
        *about,
        f"Emulated: radios, modem and a Pi-speed board ({camera.workload} takes {camera.here_s:.3f} s here, stretched "
        f"{camera.slowdown:.1f}× to about {camera.local_s:.2f} s). "
        f"A picture every {camera.gap_s:g} s, due in {camera.deadline_s:g} s.",
    ]
    for line in about:
        console.print(Text(printable(line)))
    with _stopping() as (stop, caught):
        with display.live(console, drones) as watch:
            flying.fly(fleets, camera, watch, stop, options.duration, kind)
        if not any(each.shots for each in drones):
            raise SystemExit(128 + caught[0]) if caught else UserError("the flight ended before a picture was taken")
        summary = summarise(fleets, camera) | {"about": about, "interrupted": bool(caught)}
        (folder / "summary.json").write_bytes(msgspec.json.format(msgspec.json.encode(summary)))
        (folder / "routes.svg").write_text(plot(drones), "utf-8")
        write_report([folder / "edge/state" / STORE_FILE, *(folder / d.name for d in drones)], folder / "report.html")
    display.show_summary(console, summary)
    for name in ("routes.svg", "report.html", "summary.json", "drone-*/state/log"):
        console.print(Text(printable(f"Wrote {folder / name}")), soft_wrap=True)
    if options.as_json:
        echo_json(summary)
    if caught:
        raise SystemExit(128 + caught[0])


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
