"""Reads recorded links: trace CSV, Mahimahi, `iperf3 --json` and flight logs."""

import csv
import re
from math import isfinite, nan
from pathlib import Path

import numpy as np

from uav_runtime.common.errors import UserError
from uav_runtime.flightlog.files import log_files
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.routing.senses import MBPS, Senses
from uav_runtime.system.spreadsheets import is_error_value
from uav_training.recordings.flight_logs import read_runs, traces_of
from uav_training.recordings.iperf3 import is_iperf3, read_iperf3
from uav_training.sim.traces import Trace, holding_rates

MAX_FILE_BYTES = 200_000_000
OPTIONAL_COLUMNS = ("rtt_ms", "loss_pct", *Senses.__struct_fields__)
NOT_NEGATIVE = ("rate_mbps", "rtt_ms", "loss_pct")
UNKNOWN = ("", "-", "na", "n/a", "nan", "null", "none")
MAHIMAHI_PACKET_BYTES = 1500
MAHIMAHI_STEP_MS = 100
MAHIMAHI_MAX_MS = 7 * 24 * 3600 * 1000


def load_traces(path: Path, link: str | None = None) -> list[Trace]:
    """One file, or those in a folder. Hidden files and Markdown notes are passed over.

    Flight logs hold both radios, so they need `link`. They are found at any depth, and may have CSV files beside them.
    """
    if any(file.suffix.lower() == ".jsonl" for file in log_files(path)):
        if link is None:
            raise UserError(f"{path} holds flight logs, which cannot be used here")
        traces = traces_of(read_runs(path), link) + [read_trace(file) for file in sorted(path.glob("*.[cC][sS][vV]"))]
        if not traces:
            raise UserError(f"the flight logs in {path} never measured the rate of {link}")
        return traces
    if not path.is_dir():
        return [read_trace(path)]
    files = [f for f in sorted(path.iterdir()) if f.is_file() and f.name[0] != "." and f.suffix.lower() != ".md"]
    if not files:
        raise UserError(f"{path} holds no trace files (folders inside it are not read)")
    return [read_trace(file) for file in files]


def load_by_route(wifi: str | Path | None, lte: str | Path | None) -> dict[int, list[Trace]]:
    return {route: load_traces(Path(path), ROUTE_NAMES[route]) for route, path in ((WIFI, wifi), (LTE, lte)) if path}


def read_trace(path: Path) -> Trace:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES // 10**6} MB")
        text = path.read_text(encoding="utf-8-sig")
        if is_iperf3(text):
            return read_iperf3(text)
        if text.strip() and re.fullmatch(r"[0-9\s]+", text) and not re.search(r"\d[ \t]+\d", text):
            return _mahimahi(text)
        return _csv(text.split("\n"))
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"{path} is not a usable trace: {error}") from error


def _mahimahi(text: str) -> Trace:
    """Each line is a millisecond in which one packet can leave."""
    times_ms = np.array(text.split(), np.float64)
    if not 0 < times_ms[-1] <= MAHIMAHI_MAX_MS or (np.diff(times_ms) < 0).any():
        raise ValueError("Mahimahi times must be milliseconds from the start, in order, for at most a week")
    bounds_ms = np.append(np.arange(0, times_ms[-1], MAHIMAHI_STEP_MS), times_ms[-1])
    packets = np.histogram(times_ms, bounds_ms)[0]
    return Trace(bounds_ms[1:] / 1e3, packets * MAHIMAHI_PACKET_BYTES / (np.diff(bounds_ms) / 1e3) / MBPS)


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names. A title may stand above it."""
    for number, line in enumerate(lines[:50], 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells]
            if "time_s" in names and "rate_mbps" in names:
                return number, separator, names
    raise ValueError("it has no header with time_s and rate_mbps, and is neither Mahimahi nor `iperf3 --json` output")


def _number(cell: str, name: str, separator: str, line: int) -> float:
    cell = cell.strip().replace("−", "-")
    if (cell.lower() in UNKNOWN or is_error_value(cell)) and name != "time_s":
        return nan
    try:
        value = float(cell.replace(",", ".") if separator == ";" else cell)  # semicolons go with decimal commas
    except ValueError:
        value = nan
    if not isfinite(value) or (value < 0 and name in NOT_NEGATIVE):
        wanted = "a number, 0 or more" if name in NOT_NEGATIVE else "a number"
        raise ValueError(f"line {line}: {name} is {cell[:40]!r}, but must be {wanted}, written like 1234.5")
    return value


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not (is_error_value(row[0]) and "".join(row[1:]).strip())


def _csv(lines: list[str]) -> Trace:
    header_line, separator, names = _header(lines)
    values: dict[str, list[float]] = {n: [] for n in ("time_s", "rate_mbps", *OPTIONAL_COLUMNS) if n in names}
    if twice := [name for name in values if names.count(name) > 1]:
        raise ValueError(f"it has two {twice[0]} columns")
    rows = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    for line, row in enumerate(rows, header_line + 1):
        if not "".join(row).strip() or _is_comment(row):
            continue
        if "".join(row[len(names) :]).strip():
            raise ValueError(f"line {line} has {len(row)} cells, but the header has {len(names)}")
        cells = dict(zip(names, row, strict=False))
        for name, column in values.items():
            column.append(_number(cells.get(name, ""), name, separator, line))
        if len(times := values["time_s"]) > 1 and times[-1] < times[-2] + 1e-4:
            raise ValueError(f"line {line}: time_s must rise, but {times[-1]:g} follows {times[-2]:g}")
    columns = {name: np.array(column) for name, column in values.items()}
    times_s, rate_mbps = columns.pop("time_s"), columns.pop("rate_mbps")
    if np.isfinite(rate_mbps).sum() < 2:
        raise ValueError("it needs at least two rows with a rate")
    ends_s = np.append(times_s[1:], times_s[-1] + np.median(np.diff(times_s))) - times_s[0]
    return Trace(ends_s, holding_rates(rate_mbps), columns)
