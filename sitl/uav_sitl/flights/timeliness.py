"""How soon a flight's ground was examined and its targets were heard of, by the truth. Seconds are this machine's."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import shapely

from uav_sitl.flights.flying import FlyingDrone, TakenPicture
from uav_sitl.flights.scoring import truly
from uav_sitl.scenery.chart import Chart
from uav_sitl.scenery.ground import Target


def late_pct(shots: Sequence[TakenPicture], within_s: float) -> float | None:
    """Of the ground photographed, the share that no picture showed a workload within `within_s` of its first."""
    pictured = sorted(((shot, shot.shown) for shot in shots if shot.shown), key=lambda each: each[0].time_s)
    pictured = [(shot, shown) for shot, shown in pictured if shown.footprint]
    if not pictured:
        return None
    chart = Chart(pictured[0][1].pose.place)
    footprints = [shapely.MultiPoint([*map(chart.point, shown.footprint)]).convex_hull for _, shown in pictured]
    looked_s = [shot.time_s + shot.look.after_s if shot.look else math.inf for shot, _ in pictured]
    tree, late_m2, all_m2 = shapely.STRtree(footprints), 0.0, 0.0
    for number, ((shot, _), footprint) in enumerate(zip(pictured, footprints, strict=True)):
        near = tree.query(footprint).tolist()
        new = footprint - shapely.union_all([footprints[other] for other in near if other < number])
        in_time = [footprints[other] for other in near if looked_s[other] <= shot.time_s + within_s]
        late_m2 += new.difference(shapely.union_all(in_time)).area
        all_m2 += new.area
    return 100 * late_m2 / all_m2 if all_m2 else None


def finding_s(drones: Sequence[FlyingDrone]) -> list[float]:
    """For each target that was detected: from its first picture until an answer showed it and a radio could say so."""
    pictured_s: dict[Target, float] = {}
    heard_s: dict[Target, float] = {}
    for drone in drones:
        in_reach_s = [*drone.in_reach_s, math.inf]
        for shot in drone.shots:
            if not (shown := shot.shown):
                continue
            for target in shown.boxes | shown.cut:
                pictured_s[target] = min(pictured_s.get(target, math.inf), shot.time_s)
            for answer in shot.answers:
                at_s = shot.time_s + answer.after_s
                if answer.result.route == "local":
                    at_s = in_reach_s[bisect_left(in_reach_s, at_s)]
                for _, detected in truly(shown, answer.result.output):
                    if detected and at_s < heard_s.get(detected, math.inf):
                        heard_s[detected] = at_s
    return [at_s - pictured_s[target] for target, at_s in heard_s.items()]


def emptying_s(drone: FlyingDrone) -> float | None:
    """From the last picture until the backlog was empty. For one that was not, its daemon's estimate is added."""
    if all(shot.finished for shot in drone.shots):
        empty_s = max(shot.time_s + shot.answers[-1].after_s for shot in drone.shots)
    elif (needs_s := drone.status["backlog"]["needs_s"]) is not None:
        empty_s = drone.stopped_s + needs_s
    else:
        return None
    return empty_s - drone.shots[-1].time_s
