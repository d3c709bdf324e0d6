"""Whether the unexamined ground takes in a flight's true holes, and no more: python -m benchmarks.holes

A kinematic copter flies four lanes past a real daemon and edge. On the second its lens is covered for a stretch, and
on the third it takes no pictures for one. The fourth is too far from the third. It too has a stretch with no pictures,
but is flown again.
"""

import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import shapely
from PIL import Image

from benchmarks.located import LISTENING_S, fly
from uav_runtime.flightlog.files import log_files, read_log
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.ground.projection import Cameras
from uav_runtime.report.gather import gather
from uav_sitl.autopilot import HOME
from uav_sitl.flights.lanes import LANES_APART_M, KinematicFlight, field, lanes
from uav_sitl.flights.pictures import GroundPictures
from uav_sitl.flights.scoring import read_truth
from uav_sitl.flights.truth import PLAIN_GPS, PoseError
from uav_sitl.flights.vehicle import Replay
from uav_sitl.scenery.camera import Camera
from uav_sitl.scenery.chart import Chart, Place

LANE_M, LAST_EAST_M = 220.0, 4 * LANES_APART_M
WAYPOINTS = [
    *lanes(3, LANE_M),
    (LANE_M, LAST_EAST_M),
    (0.0, LAST_EAST_M),
    (0.0, LAST_EAST_M + 5),
    (LANE_M, LAST_EAST_M + 5),
]
STRETCH_M = (60.0, 160.0)  # north of home
# A point in each hole, in metres east and north of home. A later pass closes the last.
HOLES = {
    "lens covered": (55, 110),
    "no pictures": (110, 110),
    "lanes too far apart": (165, 110),
    "flown again": (220, 110),
}
CHART = Chart(Place(HOME.lat_deg, HOME.lon_deg))
STEP_M = 0.5  # between the points at which distances are measured


class WithHoles(GroundPictures):
    def __init__(self, seed, error, camera):
        super().__init__(seed, error, camera=camera)
        self._size = camera.size

    def take(self, drone, number, pose):
        if pose is None:
            return None, None
        east_m, north_m = CHART.point(pose.place)
        if STRETCH_M[0] < north_m < STRETCH_M[1]:
            lane, southwards = round(east_m / LANES_APART_M), abs(pose.yaw_deg) > 90
            if lane == 1:
                dark = np.random.default_rng(number).integers(0, 8, self._size[::-1], np.uint8)  # a sensor's noise
                Image.fromarray(dark).convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
                return jpeg.getvalue(), None
            if lane == 2 or (lane == 4 and southwards):
                return None, None
        return super().take(drone, number, pose)


class Verdict(NamedTuple):
    holes_m2: float  # in no picture
    unexamined_m2: float  # as reported
    missed_m2: float  # of the holes, and not reported
    slivers_m2: float  # in reported pieces that touch no hole: there, pictures overlap by less than their margins
    reach_m: float  # the furthest that the other pieces reach from ground in no picture
    depth_m: float  # and into any one picture
    margin_m: float  # what the product takes off a side of a picture: the median
    widest_margin_m: float  # and the most, which is on the far side of a banked turn
    reported: list[str]  # of HOLES


def fly_with_holes(folders, error, camera, speedup):
    """`folders` are by seed."""
    packets = KinematicFlight(WAYPOINTS, wait_s=LISTENING_S * speedup).recording()
    flights = {
        folder: (Replay(packets, speedup, LISTENING_S), WithHoles(seed, error, camera))
        for seed, folder in folders.items()
    }
    fly(flights, speedup)


def judge(folder, with_area):
    """Without an area, the holes that count are those among the places where pictures were taken."""
    area = field(-LANES_APART_M / 2, LAST_EAST_M + LANES_APART_M / 2, LANE_M) if with_area else None
    coverage = gather([folder], area).coverage
    unexamined = shapely.union_all([_on_chart(piece.shape) for piece in coverage.pieces])
    truth = read_truth(folder)
    footprints = [shapely.Polygon(map(CHART.point, picture.footprint)) for picture in truth]
    flown_over = shapely.multipoints([CHART.point(picture.pose.place) for picture in truth]).convex_hull
    seen = shapely.union_all(footprints)
    holes = (_on_chart(area) if area else flown_over) - seen
    round_holes = shapely.union_all([piece for piece in shapely.get_parts(unexamined) if piece.intersects(holes)])
    points = shapely.points(shapely.get_coordinates(shapely.segmentize(round_holes, STEP_M)))

    def deepest_m(shape):
        return float(shapely.distance(points[shapely.intersects(shape, points)], shape.boundary).max(initial=0))

    return Verdict(
        *(holes.area, unexamined.area, (holes - unexamined).area, unexamined.area - round_holes.area),
        *(deepest_m(seen), max(map(deepest_m, footprints)), *_margins_m(folder)),
        [name for name, point in HOLES.items() if unexamined.contains(shapely.Point(point))],
    )


def _on_chart(shape):
    return shapely.transform(shape, lambda points: np.array([CHART.point(Place(lat, lon)) for lon, lat in points]))


def _margins_m(folder):
    records = (each for log in log_files(folder / "drone-1/state/log") for each in read_log(log))
    tasks = [each for each in records if isinstance(each, TaskRecord) and each.view and each.check]
    cameras = Cameras([each.view for each in tasks], [(each.check.width, each.check.height) for each in tasks])
    inner, outer = cameras.footprints(), cameras.footprints(margin=False)
    sides = np.roll(outer, -1, axis=1) - outer
    inwards = sides[..., ::-1] * (-1, 1) / np.linalg.norm(sides, axis=-1, keepdims=True)
    margins_m = [((ends - outer) * inwards).sum(axis=-1) for ends in (inner, np.roll(inner, -1, axis=1))]
    return float(np.nanmedian(margins_m)), float(np.nanmax(margins_m))


@click.command(help=__doc__)
@click.option("--seeds", type=(int, int), default=(100, 8), metavar="FIRST COUNT", show_default=True)
@click.option("--pose-error", type=(float, float), default=PLAIN_GPS, metavar="M DEG", show_default=True)
@click.option("--speedup", default=3.0, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="For the flights. Those already in it are only judged.")
def main(seeds, pose_error, speedup, keep):
    with tempfile.TemporaryDirectory() as temporary:
        folders = {seed: (keep or Path(temporary)) / f"seed-{seed}" for seed in range(seeds[0], sum(seeds))}
        due = [(seed, folder) for seed, folder in folders.items() if not folder.exists()]
        for first in range(0, len(due), 4):
            fly_with_holes(dict(due[first : first + 4]), PoseError(*pose_error), Camera((800, 600)), speedup)
        print("seed  area  holes m²  reported m²  missed m²  slivers m²  reach m  depth m  margin m  widest m")
        for with_area in (True, False):
            for seed, folder in folders.items():
                *figures, reported = judge(folder, with_area)
                row = "{:9.0f} {:12.0f} {:10.1f} {:11.0f} {:8.1f} {:8.1f} {:9.1f} {:9.1f}".format(*figures)
                print(f"{seed:4}  {'yes' if with_area else 'no':3} {row}  {', '.join(reported)}")


if __name__ == "__main__":
    main()
