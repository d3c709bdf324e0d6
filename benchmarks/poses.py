"""How far apart two stills put one point of the ground: python -m benchmarks.poses FOLDER

The points are found by matching features, which knows nothing of the poses. Each is then projected by the view that
the daemon would give its still. senseFly's errors were fitted on Seneca's first half, so its second half tests them.
"""

import itertools
from pathlib import Path

import click
import cv2
import numpy as np

from uav_runtime.drone.capture.placing import Clues, Placer
from uav_runtime.drone.capture.tags import read_tags
from uav_runtime.ground.projection import Cameras, metres_per_deg

WIDTH_PX = 900
FEATURES = 1500
NEAR_M = 90.0  # Stills further apart hardly overlap.
LEAST_MATCHES = 20  # Furrows give false matches, but not this many that agree.
POINTS_A_PAIR = 10  # so that a pair with much detail counts no more than another


def read_stills(paths):
    places = [Placer().place(Clues(read_tags(path.read_bytes()), None)) for path in paths]
    if lacking := {each.view.lacks if each.position and each.view else "geotag" for each in places} - {None}:
        raise click.ClickException(f"these stills cannot be put on the ground: no {' or '.join(sorted(lacking))}")
    degrees = np.array([(each.position.lon_deg, each.position.lat_deg) for each in places])
    return (degrees - degrees[0]) * metres_per_deg(degrees[0, 1]), [each.view for each in places]


def features(path):
    picture = cv2.imread(str(path), cv2.IMREAD_REDUCED_GRAYSCALE_4)
    size = WIDTH_PX, round(WIDTH_PX * picture.shape[0] / picture.shape[1])
    picture = cv2.createCLAHE(2.0).apply(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
    points, descriptors = cv2.SIFT_create(FEATURES).detectAndCompute(picture, None)
    return size, np.array([each.pt for each in points]), descriptors


def common_points(paths, places_m):
    """The stills' sizes, and a row for each point: the two stills' indexes, and its pixel in each."""
    sizes, points, descriptors = zip(*map(features, paths), strict=True)
    rng, rows = np.random.default_rng(0), []
    for one, other in itertools.combinations(range(len(paths)), 2):
        if np.linalg.norm(places_m[one] - places_m[other]) > NEAR_M or min(len(points[one]), len(points[other])) < 2:
            continue
        nearest = cv2.BFMatcher().knnMatch(descriptors[one], descriptors[other], k=2)
        clear = {best.trainIdx: best.queryIdx for best, second in nearest if best.distance < 0.75 * second.distance}
        if len(clear) < LEAST_MATCHES:
            continue
        here, there = points[one][list(clear.values())], points[other][list(clear)]
        agreeing = np.flatnonzero(cv2.findHomography(here, there, cv2.RANSAC, 4.0)[1])
        if len(agreeing) >= LEAST_MATCHES:
            rows += [(one, other, *here[i], *there[i]) for i in rng.choice(agreeing, POINTS_A_PAIR, replace=False)]
    return sizes, np.array(rows).reshape(-1, 6)


def sightings_apart(rows, places_m, views, sizes):
    """How far apart each point's two sightings are, and their radii."""
    ends = []
    for stills, pixels in ((rows[:, 0].astype(int), rows[:, 2:4]), (rows[:, 1].astype(int), rows[:, 4:6])):
        offsets_m, radii_m = Cameras([views[i] for i in stills], [sizes[i] for i in stills]).sightings(pixels)
        ends.append((places_m[stills] + offsets_m, radii_m))
    return np.linalg.norm(ends[0][0] - ends[1][0], axis=1), ends[0][1], ends[1][1]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    cv2.setNumThreads(1)
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    places_m, views = read_stills(paths)
    sizes, rows = common_points(paths, places_m)
    in_first_half = rows[:, :2] < len(paths) / 2
    print("stills       pairs  drones apart  sightings apart  radius  within the sum  within the root sum of squares")
    for name, chosen in (("first half", in_first_half.all(1)), ("second half", ~in_first_half.any(1)), ("all", ...)):
        if len(part := rows[chosen]):
            apart_m, one_m, other_m = sightings_apart(part, places_m, views, sizes)
            drones_m = np.linalg.norm(places_m[part[:, 0].astype(int)] - places_m[part[:, 1].astype(int)], axis=1)
            print(
                f"{name:12} {len(part) // POINTS_A_PAIR:5} {np.median(drones_m):11.1f} m {np.median(apart_m):14.1f} m "
                f"{np.median([one_m, other_m]):5.1f} m {np.mean(apart_m <= one_m + other_m):15.1%} "
                f"{np.mean(apart_m <= np.hypot(one_m, other_m)):31.1%}"
            )


if __name__ == "__main__":
    main()
