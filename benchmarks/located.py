"""How well finds are placed and told apart: python -m benchmarks.located --ardupilot PROGRAM

ArduCopter SITL flies lanes in a gusty cross wind, once. Its telemetry, with the simulator's true state, is then
replayed through a real daemon and edge for each seed, which gives another ground, other targets and other pose errors.
"""

import itertools
import math
import tempfile
import threading
from collections import Counter
from pathlib import Path

import click
import numpy as np

from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.drone.sensors.autopilot.wire import POSITION, Reader
from uav_runtime.ground.geodesy import moved
from uav_runtime.missions.items import CHANGE_SPEED, TAKEOFF, WAYPOINT, Item, Mission
from uav_runtime.report.gather import gather
from uav_sitl.autopilot import HOME, read_tlog
from uav_sitl.flights import flying
from uav_sitl.flights.ardupilot import Simulator, Wind, find_program
from uav_sitl.flights.camera import CameraPlan
from uav_sitl.flights.coverage import RadioCoverage
from uav_sitl.flights.lanes import HEIGHT_M, LANES_APART_M, SPEED_MPS, lanes
from uav_sitl.flights.pictures import GroundPictures
from uav_sitl.flights.piloted import RECORDING, PilotedVehicle
from uav_sitl.flights.scoring import TRUTH_FILE, read_truth, score, true_pictures, write_truth
from uav_sitl.flights.truth import PLAIN_GPS, PoseError
from uav_sitl.flights.vehicle import Replay
from uav_sitl.scenery.chart import Chart, Place
from uav_sitl.scenery.ground import JACKETS, Ground, Target

LANES, LANE_M, GAP_S, WIND = 4, 300.0, 2.0, Wind(6.0, 250.0)
PLOTS, PAIR_M = (3, 6), 5.0  # across the lanes and along them. Each has a target, and every third a pair.
AT_HEIGHT_M = HEIGHT_M - 2
LISTENING_S = 2.0  # before the first picture, for the daemon to make sure of its vehicle
DEADLINE_S = 20.0  # so that a busy machine loses no picture


class AtHeight(GroundPictures):
    """None is taken in the climb or the descent."""

    def take(self, drone, number, pose):
        return super().take(drone, number, pose) if pose and pose.height_m > AT_HEIGHT_M else (None, None)


def ground_of(seed):
    rng, chart, targets = np.random.default_rng(seed), Chart(Place(HOME.lat_deg, HOME.lon_deg)), []
    plot_m = np.divide(((LANES - 1) * LANES_APART_M, LANE_M), PLOTS)
    for number, plot in enumerate(rng.permutation(list(np.ndindex(PLOTS)))):
        first, jacket = (plot + rng.uniform(0.15, 0.85, 2)) * plot_m, JACKETS[rng.integers(len(JACKETS))]
        angle = rng.uniform(0, math.tau)
        points = [first] if number % 3 else [first, first + PAIR_M * np.array([math.cos(angle), math.sin(angle)])]
        targets += [Target(chart.place(*point.tolist()), jacket, rng.uniform(0, 360)) for point in points]
    return Ground(seed, chart.origin, targets)


def mission(home):
    places = (moved(home.lat_deg, home.lon_deg, *waypoint) for waypoint in lanes(LANES, LANE_M))
    waypoints = [Item(WAYPOINT, lat_deg=lat, lon_deg=lon, alt_m=HEIGHT_M) for lat, lon in places]
    return Mission(home, [Item(TAKEOFF, alt_m=HEIGHT_M), Item(CHANGE_SPEED, params=(1, SPEED_MPS, -1, 0)), *waypoints])


def at_height(packets, before_s):
    """The part of a recording that was flown at height, and this long before it."""
    reader = Reader({POSITION})
    high_s = [at for at, frame in packets for m in reader.feed(frame, at) if m.relative_alt > AT_HEIGHT_M * 1000]
    if not high_s:
        raise click.ClickException(f"the recording never reaches {HEIGHT_M:g} m")
    start_s = high_s[0] - before_s
    return [(at_s - start_s, frame) for at_s, frame in packets if start_s <= at_s <= high_s[-1]]


def fly(flights, speedup, policy="actor"):
    """Flies each folder's vehicle and pictures at once, at this machine's own speed, and leaves the truth there."""
    fleets = [
        flying.FlyingFleet(folder, [flying.FlyingDrone(vehicle, RadioCoverage((0, 0), {}))], pictures, policy)
        for folder, (vehicle, pictures) in flights.items()
    ]
    plan = CameraPlan("anomaly", WorkloadConfig(), 1.0, 1.0, DEADLINE_S, GAP_S / speedup)
    flying.fly(fleets, plan, lambda _: None, threading.Event())
    for fleet in fleets:
        write_truth(list(true_pictures(fleet.drones)), fleet.folder)


def show(title, folders, on_board):
    scores = [score(gather([each / "drone-1" if on_board else each]), read_truth(each)) for each in folders]
    counts = Counter(count for each in scores for count in each.finds_of.values())
    print(f"{title}: {len(scores)} flight(s), {counts.total()} targets pictured")
    print("  targets with " + ", ".join(f"{finds} find(s): {count}" for finds, count in sorted(counts.items())))
    pairs = len(scores) * math.prod(PLOTS) // 3
    merged_m = sorted(round(apart_m) for each in scores for apart_m in each.merged_m)
    others = ", ".join(f"{apart_m} m apart" for apart_m in merged_m if apart_m > PAIR_M) or "none"
    print(f"  merged: {merged_m.count(PAIR_M)} of the {pairs} pairs {PAIR_M:g} m apart; other targets: {others}")
    print(f"  finds of nothing: {sum(each.false for each in scores)}")
    for name in ("finds", "sightings"):
        flights = [np.reshape(getattr(each, f"{name}_m"), (-1, 2)) for each in scores]
        errors_m, radii_m = np.vstack(flights).T
        medians_m = [np.median(each[:, 0]) for each in flights]
        held = [np.mean(each[:, 0] <= each[:, 1]) for each in flights]
        print(
            f"  {len(errors_m)} {name}: median error {np.median(errors_m):.2f} m ({min(medians_m):.1f} to "
            f"{max(medians_m):.1f} by flight), median radius {np.median(radii_m):.1f} m, which holds "
            f"{np.mean(errors_m <= radii_m):.1%} ({min(held):.0%} to {max(held):.0%} by flight)"
        )
    print(f"  the drone's own position: median error {np.median([m for each in scores for m in each.drone_m]):.1f} m")


@click.command(help=__doc__)
@click.option("--ardupilot", metavar="PROGRAM", help="arducopter.  [default: from PATH]")
@click.option(
    "--tlog", type=click.Path(exists=True, path_type=Path), help="An earlier run's, to replay without flying."
)
@click.option("--seeds", type=(int, int), default=(200, 24), metavar="FIRST COUNT", show_default=True)
@click.option("--pose-error", type=(float, float), default=PLAIN_GPS, metavar="M DEG", show_default=True)
@click.option("--speedup", default=3.0, show_default=True)
@click.option("--at-once", default=4, show_default=True, help="Replays.")
@click.option(
    "--on-board", is_flag=True, help="Examine there, and report from the drone's log without the edge's numbers."
)
@click.option("--keep", type=click.Path(path_type=Path), help="For the flights. Those already in it are only scored.")
def main(ardupilot, tlog, seeds, pose_error, speedup, at_once, on_board, keep):
    def pictures(seed):
        return AtHeight(seed, PoseError(*pose_error), ground_of(seed))

    policy = "local" if on_board else "actor"
    with tempfile.TemporaryDirectory() as temporary:
        root = keep or Path(temporary)
        if tlog is None:
            if not ((live := root / "live") / TRUTH_FILE).exists():
                vehicle = PilotedVehicle(Simulator(find_program(ardupilot), HOME, 1, speedup, wind=WIND), mission)
                fly({live: (vehicle, pictures(sum(seeds)))}, speedup, policy)
            show("ArduCopter, live", [live], on_board)
            tlog = live / "drone-1" / RECORDING
        packets = at_height(read_tlog(tlog), LISTENING_S * speedup)
        folders = {seed: root / f"seed-{seed}" for seed in range(seeds[0], sum(seeds))}
        due = (seed for seed, folder in folders.items() if not (folder / TRUTH_FILE).exists())
        while some := list(itertools.islice(due, at_once)):
            fly({folders[n]: (Replay(packets, speedup, LISTENING_S), pictures(n)) for n in some}, speedup, policy)
        if folders:
            show("Replayed", folders.values(), on_board)


if __name__ == "__main__":
    main()
