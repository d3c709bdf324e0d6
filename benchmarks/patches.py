"""How large a weak patch of LTE is, in recordings that have positions: python -m benchmarks.patches TRACES

TRACES holds `aerpaw-lte/` and `dortmund-lte/` as their authors publish them. The rates of two passes over the same
ground agree only as far as the place decides them, so their correlation against distance gives the size.
"""

from datetime import datetime
from itertools import combinations
from pathlib import Path
from statistics import NormalDist

import click
import numpy as np

from uav_runtime.ground.projection import metres_per_deg

SUFFIXES = {"k": 1e3, "M": 1e6}
LOWEST_M = 20  # the flights' lanes are at 25 m
REACHES_M = np.arange(10, 2000, 5)


def flight(folder):
    """Longitude, latitude and the uplink's rate, for each second at height."""
    rates = {}
    for line in next(folder.glob("*enb_log.txt")).read_text(errors="replace").splitlines():
        if "] lte" in line and "|" in line:
            rate = line.split("|")[-1].split()[4]
            rates[line[1:20]] = float(rate.rstrip("kM")) * SUFFIXES.get(rate[-1], 1)
    rows = [line.split(",") for line in next(folder.glob("*vehicleOut.txt")).read_text().splitlines()]
    high = [row for row in rows if float(row[3]) > LOWEST_M and datetime.fromisoformat(row[6])]
    return np.array([(float(row[1]), float(row[2]), rates.get(row[6][:19], 0.0)) for row in high])


def drive(path):
    """The same for each upload of 1 MB or more. Smaller ones measure the round trip."""
    rows = np.genfromtxt(path, delimiter=",")
    return rows[rows[:, 19] >= 1][:, [4, 3, 20]]


def normal_scores(values):
    return np.array([NormalDist().inv_cdf((rank + 0.5) / len(values)) for rank in values.argsort().argsort()])


def correlations(groups, edges_m):
    """Between different passes of each group, for each band of distances."""
    sums, counts = np.zeros((2, len(edges_m) - 1))
    for passes in groups:
        for a, b in combinations(passes, 2):
            apart_m = np.linalg.norm((a[:, None, :2] - b[None, :, :2]) * metres_per_deg(a[0, 1]), axis=-1)
            sums += np.histogram(apart_m, edges_m, weights=np.outer(normal_scores(a[:, 2]), normal_scores(b[:, 2])))[0]
            counts += np.histogram(apart_m, edges_m)[0]
    return sums / counts


def show(name, groups, edges_m):
    middles_m, measured = (edges_m[1:] + edges_m[:-1]) / 2, correlations(groups, edges_m)
    shapes = np.exp(-((middles_m / REACHES_M[:, None]) ** 2))
    levels = shapes @ measured / (shapes**2).sum(axis=1).clip(1e-12)
    best = ((levels[:, None] * shapes - measured) ** 2).sum(axis=1).argmin()
    print(f"{name}: {levels[best]:.2f} × exp(-(d / {REACHES_M[best]} m)²)")
    print("  " + ", ".join(f"{at:.0f} m {value:.2f}" for at, value in zip(middles_m, measured, strict=True)))


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(traces):
    flights = [flight(folder) for folder in sorted((traces / "aerpaw-lte").glob("model*"))]
    show("Two flights, a week apart", [flights], np.arange(0, 201, 20))
    drives = {}
    for path in sorted((traces / "dortmund-lte").glob("*/*_ul.txt")):
        drives.setdefault((path.parent.name, path.name.split("_")[1]), []).append(drive(path))
    show("Drives, by route and network", drives.values(), np.arange(0, 801, 50))


if __name__ == "__main__":
    main()
