"""Writes the report as one HTML file that needs nothing else."""

import base64
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.report.assets import page
from uav_runtime.report.coverage.area_files import read_area
from uav_runtime.report.gather import SearchReport, gather
from uav_runtime.report.handover.coordinates import position_texts
from uav_runtime.report.tracks.flights import flights


def write_report(paths: Iterable[Path], out: Path, area: Path | None = None, search: str | None = None) -> None:
    """One HTML page from any mix of log files, drones' or fleets' folders, and edges' folders or stores.

    `area` is a file with the search area, and `search` names one of an edge's searches.
    """
    write_page(gather(paths, read_area(Path(area)) if area else None, search), out)


@contextlib.contextmanager
def writing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """The file takes the place of `path` only once all of it has been written."""
    partial = path.parent / f".{path.name}.partial"
    try:
        with partial.open("w", encoding=encoding, newline="") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def write_page(report: SearchReport, out: Path) -> None:
    html, sheets = page(live=False), report.sheets
    unread = [f"Left out of this report: {why.encode(errors='replace').decode()}" for why in report.unread]
    notes = []
    if sheets.left_out:
        notes.append(
            f"To keep this file small, the crops of the {len(sheets.left_out):,} pictures with the lowest scores are "
            "left out. Their detections are all listed."
        )
    data: dict[str, object] = {"drones": report.drones, "unread": unread, "notes": notes, "sheets": list(sheets.kept)}
    data |= {"name": report.name or "Search report", "finds": report.finds, "coverage": report.coverage.shown()}
    data["flights"] = flights(report.sections, report.drones)
    data["positions"] = {
        find.number: position_texts(find.point.lat_deg, find.point.lon_deg, find.error_m)
        for find in report.finds
        if find.point
    }
    with writing(Path(out)) as file:
        file.write(html.before + '<script type="application/json" id="data">')
        file.write(_json(data).removesuffix("}") + ',"sections":[')  # one at a time, as they may total 100 MB
        file.writelines("," * bool(index) + _json(section) for index, section in enumerate(report.sections))
        file.write("]}")
        # A line for each sheet, outside the JSON, so that none is parsed until it is shown.
        file.write('</script><script type="text/plain" id="sheets">')
        file.writelines(base64.b64encode(sheet).decode() + "\n" for sheet in sheets.kept.values())
        file.write("</script>" + html.after)
