"""How often the bench's cameras take a picture, what is run on it, and how slow the emulated board is at that."""

import asyncio
import contextlib
import io
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from PIL import Image

from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import WorkloadConfig, resolve_workloads
from uav_runtime.system.tomlfile import convert, read_toml
from uav_runtime.workloads.pictures import FORMATS
from uav_runtime.workloads.pool import WorkerResult, Workers
from uav_sitl.flights.pictures import PictureSource
from uav_training.sim.scenario import SWEEPS

PI_FRAME_S, FRAME_PIXELS = 0.45, 1920 * 1080  # a small detector on a Pi 5, from its maker's benchmark
LEAST_SLOWDOWN = 4.0  # assumed of a Pi against a laptop, for a workload that is slow even here
_STILLS = SWEEPS["sweep"].workload
_TIMED_RUNS, _TIMING_S, _HUNG_S = 9, 2.0, 120.0
_MOSTLY_WAITING = 0.25  # a workload that is busy for less of its time waits on a device or a server
_CROWDING_S = 0.4  # A shorter burst is let ahead of the other programs.
_PAUSE_S = 0.08  # in flight a run starts with cold caches


@dataclass(frozen=True)
class Feed:
    """How pictures reach the daemons, and how often. Its seconds are the flight's; None leaves them to the bench."""

    backlog: bool = False  # else each is a client's task
    local_s: float | None = None
    gap_s: float | None = None
    time_scale: float = 1.0  # The camera, the board and the radios run this many times faster than life.
    may_slow: bool = False  # The scale is lowered if this machine is too busy to take the pictures in time.


@dataclass(frozen=True)
class CameraPlan:
    """How often each drone takes a picture, and what is run on it. Its seconds are this machine's."""

    workload: str
    table: WorkloadConfig
    here_s: float  # one run on this machine
    local_s: float  # and on the emulated board
    deadline_s: float  # of a task, or of a first look
    gap_s: float
    backlog: bool = False
    time_scale: float = 1.0

    @property
    def slowdown(self) -> float:
        return min(self.local_s / self.here_s, 1000.0)


def choose_workload(name: str | None, config: Path | None, model: Path | None) -> tuple[str, WorkloadConfig]:
    """Of a config file, only the [workloads] tables are read."""
    if model and config:
        raise UserError("give --model or --config, not both")
    if model:
        name = name or "model"
        return name, resolve_workloads({name: WorkloadConfig(model=str(model))}, Path.cwd())[name]
    own = {}
    if config:
        tables = convert(read_toml(config).get("workloads", {}), dict[str, object], config, "workloads")
        own = {key: convert(table, WorkloadConfig, config, f"workloads.{key}") for key, table in tables.items()}
        if not name and len(own) != 1:
            raise UserError(f"{config} has {len(own)} [workloads.NAME] tables: choose with --workload NAME")
    known = resolve_workloads(own, config.absolute().parent if config else Path.cwd())
    name = name or next(iter(own), "anomaly")
    if name not in known:
        raise UserError(f"there is no workload {name!r}, only {', '.join(known)}; --config FILE adds your own")
    return name, known[name]


def plan_camera(
    workload: str,
    table: WorkloadConfig,
    pictures: PictureSource,
    daemons: int,
    feed: Feed,
    fleets: int = 1,
) -> CameraPlan:
    """Times the workload, and picks a gap that this machine can keep up with for all `daemons`.

    They are divided among `fleets`, which share their pictures. Tasks come as fast as the board can just take them, and
    a backlog is fed as in the field yardstick.
    """
    here_s, timed = asyncio.run(_time(workload, table, pictures))
    pi_s = max(PI_FRAME_S * max(1.0, _pixels(timed) / FRAME_PIXELS), LEAST_SLOWDOWN * here_s)
    if feed.backlog and workload == "anomaly":  # It stands in for a real detector.
        pi_s = max(pi_s, _STILLS.local_s)
    scale, taking_s = feed.time_scale, pictures.take_s and _crowding() * daemons * pictures.take_s / fleets
    if feed.may_slow and taking_s:
        scale = min(scale, max(1.0, (feed.gap_s or _STILLS.gap_s[0]) / taking_s))
    local_s = max((feed.local_s or pi_s) / scale, here_s)
    if feed.backlog:
        deadline_s, usual_gap_s = _STILLS.deadline_s / scale, _STILLS.gap_s[0] / scale
    else:
        deadline_s = table.deadline_s or max(1.0, round(local_s / PI_FRAME_S, 1))
        usual_gap_s = max(0.5, 1.1 * local_s)
    least_gap_s = max(daemons * (here_s + pictures.take_s / fleets), taking_s)
    gap_s = feed.gap_s / scale if feed.gap_s else round(max(usual_gap_s, least_gap_s), 2)
    return CameraPlan(workload, table, here_s, local_s, deadline_s, gap_s, feed.backlog, scale)


def _crowding() -> float:
    """How many times longer other programs make our work take."""
    began_s, began_cpu_s = time.monotonic(), time.thread_time()
    while (wall_s := time.monotonic() - began_s) < _CROWDING_S:
        pass
    return wall_s / max(time.thread_time() - began_cpu_s, 0.001)


def _pixels(picture: bytes) -> int:
    with contextlib.suppress(Exception):  # a callable may take what Pillow cannot open
        width, height = Image.open(io.BytesIO(picture), formats=FORMATS).size
        return width * height
    return 0


async def _time(workload: str, table: WorkloadConfig, pictures: PictureSource) -> tuple[float, bytes]:
    """A typical run's time and picture. Unless the workload mostly waits, processor time counts, not wall time."""
    idle, outcomes = asyncio.Queue[None](), asyncio.Queue[WorkerResult]()
    workers = Workers({workload: table}, 1, threads=1, on_idle=lambda: idle.put_nowait(None))
    runs: list[tuple[float, bytes]] = []
    walls_s: list[float] = []
    await workers.start()
    try:
        for number in range(_TIMED_RUNS):
            data = pictures.take(0, number, None)[0] or b""
            await asyncio.sleep(_PAUSE_S)
            async with asyncio.timeout(_HUNG_S):
                await idle.get()
                workers.run(workload, data, outcomes.put_nowait)
                outcome = await outcomes.get()
            if outcome.kind == "ok":
                runs.append((min(outcome.run_s, outcome.cpu_s), data))
                walls_s.append(outcome.run_s)
            if sum(walls_s) > _TIMING_S:
                break
    except TimeoutError:
        raise UserError(f"the workload {workload} took over {_HUNG_S:g} s on one picture") from None
    finally:
        await workers.close()
    if not runs:
        raise UserError(f"the workload {workload} failed on every picture tried: {outcome.error}")
    busy_s, data = median_low(runs)
    return (
        (busy_s if busy_s > _MOSTLY_WAITING * min(walls_s) else min(walls_s)),
        data,
    )
