"""Does the map foretell a recorded link's rate 30 s ahead better than the link's own history does?

    python -m benchmarks.link_map TRACES

TRACES has the published `aerpaw-lte`, `dortmund-lte` and `feup-wifi` recordings. Each is played to a real `LinkMap`,
whose waypoints are the corners of the track. The history is whichever moving average does best on that very set.
"""

import csv
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import shapely

from uav_runtime.ground.geodesy import METRES_PER_DEG
from uav_runtime.routing.link import Link
from uav_runtime.routing.link_map.course import Array, Course
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.senses import MBPS, Senses

AHEAD_S = 30
MEMORIES_S = (2, 5, 10, 20, 40, 80, 160, 320, 640)
DEAD_MBPS = 0.1
CORNER_M = 10  # a smaller bend in the track is no waypoint
LEAST_UPLOAD_MB = 2  # a smaller upload is over before TCP has found the rate


class Recording(NamedTuple):
    """By second. A rate of NaN was not measured."""

    route: int
    places: Array  # latitude, longitude and height
    mbps: Array
    base: tuple[float, float] | None = None


def by_second(route: int, track: Array, rates: Array, base: tuple[float, float] | None = None) -> Recording:
    """The first column of both is the time."""
    seconds = np.arange(int(track[0, 0]), int(track[-1, 0]) + 1)
    places = np.array([np.interp(seconds, track[:, 0], column) for column in track[:, 1:].T]).T
    measured = {int(at): mbps for at, mbps in rates}
    return Recording(route, places, np.array([measured.get(second, np.nan) for second in seconds]), base)


def aerpaw(folder: Path) -> Recording:
    track, rates = [], []
    for _, lon, lat, height, _, _, at, *_ in csv.reader(next(folder.glob("*vehicleOut.txt")).read_text().splitlines()):
        if float(height) > 5:
            track.append((datetime.fromisoformat(at).timestamp(), float(lat), float(lon), float(height)))
    for line in next(folder.glob("*enb_log.txt")).read_text().splitlines():
        if "] lte" in line and "|" in line:
            rate = line.split("|")[1].split()[4].replace("k", "e3").replace("M", "e6")
            rates.append((datetime.fromisoformat(line[1 : line.index("]")]).timestamp(), float(rate) / 1e6))
    return by_second(LTE, np.array(track), np.array(rates))


def dortmund(path: Path) -> Recording:
    rows = np.loadtxt(path, delimiter=",", usecols=(1, 3, 4, 19, 20))
    return by_second(LTE, np.c_[rows[:, :3], np.zeros(len(rows))], rows[rows[:, 3] >= LEAST_UPLOAD_MB][:, [0, 4]])


def feup(path: Path, sender: str) -> Recording:
    """The loaded laps, joined. The access point is put where it fits the logged distances."""
    with path.open() as file:
        laps = [row for row in csv.DictReader(file) if row["senderId"] == sender]
    names = ("receiverY", "receiverX", "receiverDist", "nBytesReceived")
    rows = np.array([[float(row[name]) for name in names] for row in laps if _loaded(row)])
    xy = rows[:, :2]
    base = np.linalg.lstsq(np.c_[2 * xy, np.ones(len(xy))], (xy**2).sum(1) - rows[:, 2] ** 2, rcond=None)[0][:2]
    return Recording(WIFI, np.c_[(xy - base) / METRES_PER_DEG, np.zeros(len(xy))], rows[:, 3] / MBPS, (0.0, 0.0))


def _loaded(row: dict[str, str]) -> bool:
    return float(row["isInLap"] or 0) == float(row["isIperfOn"] or 0) == 1


def courses(recording: Recording) -> Iterator[Course]:
    places = recording.places
    metres = (places[:, :2] - places[0, :2]) * METRES_PER_DEG * [1, np.cos(np.radians(places[0, 0]))]
    line = shapely.LineString(np.c_[metres, np.arange(len(metres))]).simplify(CORNER_M, preserve_topology=False)
    corners = np.array(line.coords)[:, 2].astype(int)
    for second, (place, velocity) in enumerate(zip(places, np.diff(metres, axis=0, prepend=metres[:1]), strict=True)):
        lat, lon, _ = places[corners[min(np.searchsorted(corners, second, "right"), len(corners) - 1)]]
        yield Course(*place, *velocity, (lat, lon), recording.base)


def by_map(recording: Recording, earlier: bytes) -> tuple[Array, bytes]:
    """The forecast made in each second, and the map afterwards."""
    link_map, link, forecasts = LinkMap(), Link(recording.route, 1.0, Senses().prior_bps(recording.route)), []
    link_map.restore(earlier, 0.0)
    link.edge = RemoteEdge("edge", link.bit)
    for now, (course, mbps) in enumerate(zip(courses(recording), recording.mbps.tolist(), strict=True)):
        link.connected = not mbps < DEAD_MBPS
        if link.connected:
            link.heard(now)
        if mbps >= DEAD_MBPS:
            link.rate.sample(mbps * MBPS, 1.0, now)
        link_map.update([link], Senses(), course, now)
        forecasts.append(link.ahead.carries(now + AHEAD_S - 0.5, now + AHEAD_S + 0.5) / MBPS if link.ahead else np.nan)
    return np.array(forecasts), link_map.saved(len(forecasts))


def by_history(recording: Recording, memory_s: float) -> Array:
    total, weight, means = 0.0, 0.0, []
    for mbps in recording.mbps.tolist():
        total, weight = total * (1 - 1 / memory_s), weight * (1 - 1 / memory_s)
        if not np.isnan(mbps):
            total, weight = total + mbps, weight + 1
        means.append(total / weight if weight else np.nan)
    return np.array(means)


def errors(series: list[list[Recording]], skip: int) -> tuple[float, float]:
    """Of history and the map. The map lasts through each series, whose first `skip` recordings only teach it."""
    rows = []
    for recordings in series:
        saved = b""
        for number, recording in enumerate(recordings):
            mapped, saved = by_map(recording, saved)
            if number >= skip:
                forecasts = np.array([mapped, *(by_history(recording, memory_s) for memory_s in MEMORIES_S)])
                rows.append(np.abs(forecasts[:, :-AHEAD_S] - recording.mbps[AHEAD_S:]))
    mapped, *histories = np.hstack(rows)
    history = min(histories, key=np.nanmean)
    scored = ~np.isnan(history)
    return history[scored].mean(), np.where(np.isnan(mapped), history, mapped)[scored].mean()


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(path_type=Path, exists=True, file_okay=False))
def main(traces: Path) -> None:
    flight_a, flight_c = (aerpaw(traces / "aerpaw-lte" / name) for name in ("modelA", "modelC"))
    laps = traces / "feup-wifi" / "final-exp-log.csv"
    drives = [
        [dortmund(path) for path in sorted(route.glob(f"*_{operator}_ul.txt"))]
        for route in sorted((traces / "dortmund-lte").iterdir())
        for operator in ("o2", "tmobile", "vodafone")
    ]
    sets = {
        "aerpaw A, from no map": ([[flight_a]], 0),
        "aerpaw A, with C's map": ([[flight_c, flight_a]], 1),
        "aerpaw C, from no map (test)": ([[flight_c]], 0),
        "aerpaw C, with A's map (test)": ([[flight_a, flight_c]], 1),
        "dortmund, with earlier drives'": (drives, 1),
        "feup ap2, Wi-Fi": ([[feup(laps, "ap2")]], 0),
        "feup ap4, Wi-Fi (test)": ([[feup(laps, "ap4")]], 0),
    }
    click.echo(f"{'Mean error, Mbit/s':<32}{'history':>8}{'map':>8}{'change':>8}")
    for name, (series, skip) in sets.items():
        history, mapped = errors(series, skip)
        click.echo(f"{name:<32}{history:8.2f}{mapped:8.2f}{mapped / history - 1:+8.0%}")
    began = time.process_time()
    by_map(flight_a, by_map(flight_c, b"")[1])
    seconds = len(flight_a.mbps) + len(flight_c.mbps)
    click.echo(f"A second of one radio's flight takes {(time.process_time() - began) / seconds * 1e6:.0f} µs of CPU")


if __name__ == "__main__":
    main()
