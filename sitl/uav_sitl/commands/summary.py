"""The figures of a finished flight. Fields of its JSON are only ever added."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import fmean, median
from typing import Any

import numpy as np

from uav_runtime.report.gather import SearchReport
from uav_runtime.routing.cost import MB, Weights, missed_latency_s
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_sitl.devices.board import BUSY_W
from uav_sitl.flights.camera import CameraPlan
from uav_sitl.flights.flying import FlyingDrone, FlyingFleet, TakenPicture
from uav_sitl.flights.scenes import found
from uav_sitl.flights.scoring import TruePicture, score
from uav_sitl.flights.timeliness import emptying_s, finding_s, late_pct

SUMMARY_FILE = "summary.json"
_ENDINGS = ("ok", "expired", "dropped", "failed")


def summarise(fleets: Sequence[FlyingFleet], camera: CameraPlan) -> dict[str, Any]:
    """Sums up the first fleet, with the others beside it under `policies`."""
    shots = [shot for fleet in fleets for each in fleet.drones for shot in each.shots]
    results = [answer.result for shot in shots for answer in shot.answers]
    local_j = float(
        np.median([r.energy_j for r in results if (r.status, r.route) == ("ok", "local")] or [BUSY_W * camera.local_s])
    )

    tally = partial(_tally, camera=camera, local_j=local_j)
    flown = fleets[0]
    drones = {
        each.name: tally([each])
        | {"learning": each.status.get("learning"), "notes": each.vehicle.notes, "status": each.status}
        for each in flown.drones
        if each.shots
    }
    return {
        "format": 1,
        **tally(flown.drones),
        "workload": camera.workload,
        "deadline_s": camera.deadline_s,
        "gap_s": camera.gap_s,
        "feed": "backlog" if camera.backlog else "tasks",
        "time_scale": camera.time_scale,
        "board": {"emulated": True, "slowdown": camera.slowdown, "local_s": camera.local_s},
        "policies": {fleet.policy: tally(fleet.drones) for fleet in fleets if any(a.shots for a in fleet.drones)},
        "drones": drones,
        "folder": str(flown.folder),
    }


def search(report: SearchReport, truth: Sequence[TruePicture]) -> dict[str, Any]:
    """What the product's report says, beside the truth."""
    result, coverage = score(report, truth), report.coverage
    errors_m = [error_m for error_m, _ in result.finds_m]
    return {
        "targets": len(result.finds_of),  # that were in a picture
        "found": sum(map(bool, result.finds_of.values())),
        "finds": len(report.finds),
        "detections": sum(len(find.sightings) for find in report.finds),
        "merged": len(result.merged_m),
        "false": result.false,
        "error_median_m": median(errors_m) if errors_m else None,
        "error_max_m": max(errors_m, default=None),
        "placed": len(errors_m),
        "within_radius": sum(error_m <= radius_m for error_m, radius_m in result.finds_m),
        "area_m2": coverage.area_m2,
        "unexamined_m2": coverage.unexamined_m2,
        "coverage": coverage.summary or "the coverage is unknown",
    }


def _sweep(drones: Sequence[FlyingDrone], camera: CameraPlan) -> dict[str, Any]:
    """The field yardstick. Its seconds and joules are those of the flight at its true pace."""
    shots, scale = [shot for each in drones for shot in each.shots], camera.time_scale
    finds_s, finished = finding_s(drones), [shot for shot in shots if shot.finished]
    after_s = [emptying_s(each) for each in drones if each.shots]
    return {
        "late_pct": late_pct(shots, camera.deadline_s),
        "lte_mb": sum(each.lte_bytes for each in drones) / MB,
        "light_copies": sum(answer.light for shot in shots for answer in shot.answers),
        "finding_median_s": scale * median(finds_s) if finds_s else None,
        "finding_p90_s": scale * float(np.percentile(finds_s, 90)) if finds_s else None,
        "energy_j": scale * fmean(map(_energy_j, finished)) if finished else None,  # for one picture
        "after_landing_s": None if None in after_s else scale * max(filter(None, after_s), default=0.0),
        "waiting": len(shots) - len(finished),  # If any are, the time after landing is partly an estimate.
    }


def _energy_j(shot: TakenPicture) -> float:
    return sum(answer.result.energy_j for answer in shot.answers)


def _answered(drone: FlyingDrone, camera: CameraPlan) -> int:
    """As its daemon counts."""
    if camera.backlog:
        return len(drone.shots) - int(drone.status["backlog"]["pictures"])
    return sum(drone.status["tasks"][end] for end in _ENDINGS)


def _tally(drones: Sequence[FlyingDrone], camera: CameraPlan, local_j: float) -> dict[str, Any]:
    """A picture of the backlog counts by its first examination."""
    shots, weights = [shot for each in drones for shot in each.shots], Weights()
    results = [answer.result for shot in shots for answer in shot.answers]
    routes = Counter(shot.look.result.route for shot in shots if shot.look)
    latencies_s = [shot.look.after_s if shot.look else missed_latency_s(camera.deadline_s) for shot in shots]
    costs = [
        weights.of(shot.look.after_s, _energy_j(shot))
        if shot.look
        else weights.of_miss(camera.deadline_s, _energy_j(shot), local_j)
        for shot in shots
    ]
    return {
        "submitted": len(shots),
        "answered": sum(_answered(each, camera) for each in drones),
        "ok": routes.total(),
        "routes": {name: routes[name] for name in ROUTE_NAMES},  # of those that were ok
        "miss_pct": 100 * (1 - routes.total() / len(shots)),
        "latency_mean_s": fmean(latencies_s),  # a miss counts as twice the deadline
        "latency_p95_s": float(np.percentile(latencies_s, 95)),
        "energy_j": fmean(map(_energy_j, shots)),  # for one picture
        "cost": fmean(costs),
        "targets": _targets(shots),
        "farthest_m": max((shot.place.distance_m for shot in shots if shot.place), default=None),
        "errors": dict(Counter(r.error or r.status for r in results if r.status == "failed").most_common(5)),
        "sweep": _sweep(drones, camera) if camera.backlog else None,
    }


def _targets(shots: Sequence[TakenPicture]) -> dict[str, int] | None:
    """A target counts once for each picture that it is in. None for the user's pictures, or if there are no boxes."""
    pairs = [(list(shot.shown.boxes.values()), shot.look and shot.look.result.output) for shot in shots if shot.shown]
    try:
        hits = sum(found(targets, output) for targets, output in pairs)
    except (KeyError, TypeError, ValueError, IndexError):
        return None
    planted = sum(len(targets) for targets, _ in pairs)
    return {"planted": planted, "found": hits} if any(output for _, output in pairs) else None
