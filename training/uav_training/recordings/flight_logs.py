"""Learns a team's links, workload, board and fleet from its flight logs."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import Any, NamedTuple

import msgspec
import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.flightlog.files import log_files, read_log
from uav_runtime.flightlog.records import Header, Sample, TaskRecord
from uav_runtime.ground.view import View
from uav_runtime.routing.backlog.rules import BacklogRules
from uav_runtime.routing.runtimes import EDGE_SPEED_UP
from uav_runtime.routing.senses import Senses
from uav_training.recordings import lanes_flown
from uav_training.sim.scenario import Scenario, Sweep
from uav_training.sim.traces import Trace, holding_rates

IDLE_AFTER_S = 5.0  # samples further apart were taken on the ground
COMPARED_FOLDER = "compared"  # where `uav-sitl demo` flies its one flight again, under other policies
FEWEST_TASKS = 20
PAUSE_GAPS = 10  # a gap this many times the usual one is a pause between passes
LTE_SENSORS = ("rsrq_db", "rsrp_dbm", "sinr_db")
SENSORS = {"lte": LTE_SENSORS, "wifi": tuple(name for name in Senses.__struct_fields__ if name not in LTE_SENSORS)}


class LoggedTask(NamedTuple):
    at_s: float
    workload: str
    size: int
    deadline_s: float
    local_s: float | None
    edge_s: float | None
    local_w: float
    from_backlog: bool
    light: bool
    view: View | None
    check: PictureCheck | None


@dataclass
class LoggedRun:
    """One run of a daemon. Its records are keyed, so that the edge's copy of a log adds no duplicates."""

    header: Header
    tasks: dict[int, LoggedTask] = field(default_factory=dict)
    samples: dict[float, Sample] = field(default_factory=dict)

    @property
    def exact(self) -> list[LoggedTask]:
        """A light copy's picture has a task of its own as well."""
        return [task for task in self.tasks.values() if not task.light]


def read_runs(path: Path) -> list[LoggedRun]:
    """Each flight once, however many copies of its log lie below `path`, and without the demo's repeats of it."""
    runs: dict[str, LoggedRun] = {}
    for file in log_files(path):
        for record in read_log(file):
            if isinstance(record, Header):
                if record.emulated and COMPARED_FOLDER in file.relative_to(path).parts:
                    break
                run = runs.setdefault(record.run, LoggedRun(record))
            elif isinstance(record, Sample):
                run.samples[record.at_s] = record
            elif isinstance(record, TaskRecord) and record.decision and record.result.status != "failed":
                times = record.deadline_s, record.local_s, record.edge_s, record.local_w
                picture = record.purpose != "client", record.light, record.view, record.check
                run.tasks[record.id] = LoggedTask(record.at_s, record.result.workload, record.size, *times, *picture)
    if not runs:
        raise UserError(f"there is no flight log in {path}: give a drone's or the edge's state folder, or one above it")
    return list(runs.values())


def traces_of(runs: list[LoggedRun], link: str) -> list[Trace]:
    """One for each run that measured this link's rate. It is zero while the link was down."""
    return [trace for run in runs if (trace := _trace(run, link))]


def _trace(run: LoggedRun, link: str) -> Trace | None:
    samples = [sample for _, sample in sorted(run.samples.items()) if link in sample.links]
    # A sample tells of the time since the one before.
    steps = [(after.at_s - before.at_s, after) for before, after in pairwise(samples)]
    steps = [(step_s, sample) for step_s, sample in steps if step_s < IDLE_AFTER_S]
    states = [sample.links[link] for _, sample in steps]
    if sum(bool(state.rate_mbps) for state in states) < 2:
        return None
    up = np.array([state.up for state in states])
    rates = holding_rates(np.array([state.rate_mbps for state in states], float))
    columns = {name: np.array([getattr(state, name) for state in states], float) for name in ("rtt_ms", "loss_pct")}
    columns |= {name: np.array([getattr(s.senses, name) for _, s in steps], float) for name in SENSORS[link]}
    known = {name: column for name, column in columns.items() if not np.isnan(column).all()}
    return Trace(np.cumsum([step_s for step_s, _ in steps]), np.maximum(rates, 0) * up, known)


def scenario_of(runs: list[LoggedRun]) -> tuple[Scenario, list[str]]:
    """For the workload with the most tasks, and notes on what the logs could not tell."""
    counts = Counter(task.workload for run in runs for task in run.exact)
    name, count = counts.most_common(1)[0] if counts else ("", 0)
    if count < FEWEST_TASKS:
        raise UserError(f"the logs hold {count} tasks of one workload and {FEWEST_TASKS} are needed: or add --scenario")
    notes = [f"Only {name!r} is modelled, which made {count} of {counts.total()} tasks."] * (len(counts) > 1)
    flown = [(run, tasks) for run in runs if (tasks := [task for task in run.exact if task.workload == name])]
    tasks = [task for _, some in flown for task in some]
    timed = [task for task in tasks if task.local_s]
    if not timed:
        raise UserError(f"the logs never timed {name!r} on board: add --scenario")
    local_s, edge_times = median(task.local_s or 0 for task in timed), [task.edge_s for task in tasks if task.edge_s]
    if not edge_times:
        notes.append(
            f"The edge never ran {name!r}, so it is assumed to be {EDGE_SPEED_UP:g} times as fast as the board."
        )
    header = max(flown, key=lambda each: len(each[1]))[0].header
    workload = {
        "payload_mb": _rounded(fmean(task.size for task in tasks) / 1e6),
        "gap_s": _gaps([sorted(task.at_s for task in some) for _, some in flown]),
        "deadline_s": _rounded(median(task.deadline_s for task in tasks)),
        "local_s": _rounded(local_s),
        "edge_s": _rounded(median(edge_times) if edge_times else local_s / EDGE_SPEED_UP),
    }
    board = {f"{link}_w": watts for link, watts in header.radio_w.items()}
    table = {
        "drones": len({run.header.drone for run, _ in flown}),
        "links": list(header.radio_w),
        "workload": workload,
        "board": board | {"local_w": _rounded(median(task.local_w for task in timed))},
        "cost": msgspec.to_builtins(header.weights),
    }
    if 2 * sum(task.from_backlog for task in tasks) > len(tasks):
        workload["deadline_s"] = header.within_s or BacklogRules.within_s
        table["sweep"], table["heat"] = _sweep([run for run, _ in flown], tasks, notes), {}
    notes += ["The board's power in these logs was emulated."] * any(run.header.emulated for run, _ in flown)
    try:
        return msgspec.convert(table, Scenario), notes
    except msgspec.ValidationError as error:
        raise UserError(f"the logs give a fleet that cannot be simulated ({error}): add --scenario") from error


def _sweep(runs: list[LoggedRun], tasks: list[LoggedTask], notes: list[str]) -> dict[str, Any]:
    """What the logs tell of a scenario's `[sweep]`. Adds to `notes` what they do not."""
    tracks = [[sample for _, sample in sorted(run.samples.items())] for run in runs]
    posed = [(task.view, (task.check.width, task.check.height)) for task in tasks if task.view and task.check]
    light_sizes = [task.size for run in runs for task in run.tasks.values() if task.light]
    kept = _rounded(min(fmean(light_sizes or [0]) / max(fmean(task.size for task in tasks), 1), 1))
    parts = {
        "the lanes": lanes_flown.lanes(tracks),
        "the footprint": lanes_flown.footprint([view for view, _ in posed], [size for _, size in posed]),
        "Wi-Fi's range": lanes_flown.wifi_range([sample for track in tracks for sample in track]),
        "a light copy's size": {"light": {"kept": kept, "run_s": Sweep().light.run_s}} if light_sizes else {},
    }
    unknown = [name for name, keys in parts.items() if not keys]
    notes.append("The pictures came from the backlog, so the fleet is taken to fly a sweep.")
    notes.append(f"Logs do not tell {', '.join([*unknown, 'the error of the poses'])} or the heat: defaults stand in.")
    return {key: value for keys in parts.values() for key, value in keys.items()}


def _gaps(times_by_run: list[list[float]]) -> tuple[float, float]:
    """The uniform range with the logged gaps' mean and, as far as it can, their spread."""
    gaps = [after - before for times in times_by_run for before, after in pairwise(times)]
    if not gaps:
        raise UserError("no run in the logs has two tasks: add --scenario")
    longest = PAUSE_GAPS * float(np.percentile(gaps, 90))
    gaps = [gap for gap in gaps if gap <= longest]
    mean = fmean(gaps)
    spread = min(3**0.5 * pstdev(gaps), 0.95 * mean)
    return _rounded(mean - spread), _rounded(mean + spread)


def _rounded(value: float) -> float:
    return max(float(f"{value:.3g}"), 0.001)
