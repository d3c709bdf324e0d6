"""Whether a mission from `report --refly` closes the gaps: python -m benchmarks.refly --ardupilot PROGRAM

ArduPilot SITL sweeps a field badly: two lanes are too far apart, one is cut short, and a corner is never reached.
`uav-sitl fly` then flies the mission that the report writes, and the flights are reported as one search.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import shapely

from uav_runtime.ground.geodesy import moved
from uav_runtime.missions.files import waypoints_text
from uav_runtime.missions.items import CHANGE_SPEED, RETURN, TAKEOFF, WAYPOINT, Item, Mission
from uav_runtime.report.coverage.area_files import read_area
from uav_runtime.report.coverage.shapes import polygons_in
from uav_runtime.report.gather import gather
from uav_runtime.report.refly.plan import plan_refly
from uav_sitl.autopilot import HOME
from uav_sitl.flights.scoring import read_truth
from uav_sitl.scenery.chart import Chart, Place

HEIGHT_M, SPEED_MPS, GAP_S = 60.0, 10.0, 2.0
# Metres north and east of home.
SWEEP = [(20, 0), (320, 0), (320, 50), (20, 50), (20, 145), (320, 145), (320, 195), (170, 195)]
FIELD = [(40, -20), (300, -20), (300, 215), (130, 215), (90, 290), (40, 270)]
CHART = Chart(Place(HOME.lat_deg, HOME.lon_deg))


def write_inputs(folder):
    places = [moved(HOME.lat_deg, HOME.lon_deg, *each) for each in SWEEP]
    items = [Item(TAKEOFF, alt_m=HEIGHT_M), Item(CHANGE_SPEED, params=(1, SPEED_MPS, -1, 0))]
    items += [*(Item(WAYPOINT, lat_deg=lat, lon_deg=lon, alt_m=HEIGHT_M) for lat, lon in places), Item(RETURN)]
    (folder / "0.waypoints").write_text(waypoints_text(Mission(HOME, items)))
    corners = (moved(HOME.lat_deg, HOME.lon_deg, *each) for each in FIELD)
    (folder / "field.poly").write_text("".join(f"{lat:.7f} {lon:.7f}\n" for lat, lon in corners))


def run(package, *arguments):
    program = [sys.executable, "-c", f"from {package}.cli import main; main()"]
    return subprocess.run([*program, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def in_metres(shape):
    return shapely.transform(shape, lambda points: points * 0 + [CHART.point(Place(lat, lon)) for lon, lat in points])


def draw(reports, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(reports), figsize=(4.5 * len(reports), 4.8), sharex=True, sharey=True)
    for index, (panel, report) in enumerate(zip(panels, reports, strict=True)):
        coverage = report.coverage
        for shape, colour in [(coverage.area, "#cfe8cf"), *((piece.shape, "#f09030") for piece in coverage.pieces)]:
            for polygon in polygons_in(in_metres(shape)):
                panel.fill(*polygon.exterior.xy, color=colour, linewidth=0)
        for line in (line for ground in coverage.grounds.values() for line in ground.lines):
            panel.plot(*shapely.get_coordinates(in_metres(line)).T, ".", color="0.35", markersize=3)
        for mission in plan_refly(report).missions:
            panel.plot(*in_metres(shapely.LineString(mission.path)).xy, color="#1550c0", linewidth=1.2)
        title = f"After {f'mission {index}' if index else 'the sweep'}: {coverage.unexamined_m2:,.0f} m² left"
        panel.set(title=title, aspect="equal", xlabel="metres east of home")
    figure.suptitle("Orange: not examined. Dots: pictures. Blue: the next mission", fontsize=10)
    figure.savefig(path, dpi=90, bbox_inches="tight")


@click.command(help=__doc__)
@click.option("--ardupilot", required=True, envvar="UAV_ARDUCOPTER")
@click.option("--speedup", default=1.0, help="At 1 it takes ten minutes. Faster, the footprints' margins grow.")
@click.option("--wind", type=(float, float), default=(0.0, 0.0), help="Metres a second, and where from.")
@click.option("--missions", default=2, help="The most to fly after the sweep.")
@click.option(
    "--out", type=click.Path(path_type=Path), help="A folder to keep. Flights that are in it are not flown again."
)
@click.option("--plot", type=click.Path(dir_okay=False), help="A PNG file.")
def main(ardupilot, speedup, wind, missions, out, plot):
    with tempfile.TemporaryDirectory() as temporary:
        folder = out or Path(temporary)
        folder.mkdir(exist_ok=True)
        write_inputs(folder)
        flights, reports, photographed = [], [], []
        for number in range(missions + 1):
            if not (mission := folder / f"{number}.waypoints").exists():
                break
            flights.append(flight := folder / f"flight-{number}")
            if not flight.exists():
                camera = "--feed", "backlog", "--gap", GAP_S / speedup, "--local-time", 0.5, "--pose-error", 2, 3
                vehicle = "--ardupilot", ardupilot, "--speedup", speedup, "--wind", *wind, "--mission", mission
                run("uav_sitl", "fly", *vehicle, *camera, "--radios", "relays", "--seed", number, "--out", flight)
            files = "--area", folder / "field.poly", "--out", folder / "report.html"
            said = run("uav_runtime", "report", *flights, *files, "--refly", folder / f"{number + 1}.waypoints")
            reports.append(report := gather(flights, read_area(folder / "field.poly")))
            photographed += [shapely.Polygon(map(CHART.point, each.footprint)) for each in read_truth(flight)]
            unseen_m2 = in_metres(report.coverage.area).difference(shapely.union_all(photographed)).area
            print(f"## After flight {number}\n{said}By the bench's truth, no picture shows {unseen_m2:,.0f} m².\n")
        if plot:
            draw(reports, plot)


if __name__ == "__main__":
    main()
