"""The figures of a finished flight. Fields of its JSON are only ever added."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from uav_runtime.routing.cost import Weights, missed_latency_s
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_sitl.devices.board import BUSY_W
from uav_sitl.flights.camera import CameraPlan
from uav_sitl.flights.flying import FlyingDrone, FlyingFleet, TakenPicture
from uav_sitl.flights.scenes import Scene, found

_ENDINGS = ("ok", "expired", "dropped", "failed")


def summarise(fleets: Sequence[FlyingFleet], camera: CameraPlan) -> dict[str, Any]:
    """Sums up the first fleet, with the others beside it under `policies`."""
    results = [shot.answer.result() for fleet in fleets for each in fleet.drones for shot in each.shots]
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
        "board": {"emulated": True, "slowdown": camera.slowdown, "local_s": camera.local_s},
        "policies": {fleet.policy: tally(fleet.drones) for fleet in fleets if any(a.shots for a in fleet.drones)},
        "drones": drones,
        "folder": str(flown.folder),
    }


def _tally(drones: Sequence[FlyingDrone], camera: CameraPlan, local_j: float) -> dict[str, Any]:
    shots = [shot for each in drones for shot in each.shots]
    results, weights = [shot.answer.result() for shot in shots], Weights()
    routes = Counter(r.route for r in results if r.status == "ok")
    latencies_s = [r.latency_s if r.status == "ok" else missed_latency_s(camera.deadline_s) for r in results]
    costs = [
        weights.of(r.latency_s, r.energy_j)
        if r.status == "ok"
        else weights.of_miss(camera.deadline_s, r.energy_j, local_j)
        for r in results
    ]
    return {
        "submitted": len(shots),
        "answered": sum(each.status["tasks"][end] for each in drones for end in _ENDINGS),  # as the daemons count
        "ok": routes.total(),
        "routes": {name: routes[name] for name in ROUTE_NAMES},  # of those that were ok
        "miss_pct": 100 * (1 - routes.total() / len(shots)),
        "latency_mean_s": fmean(latencies_s),  # a miss counts as twice the deadline
        "latency_p95_s": float(np.percentile(latencies_s, 95)),
        "energy_j": fmean(r.energy_j for r in results),  # for one picture
        "cost": fmean(costs),
        "targets": _targets(shots),
        "farthest_m": max((shot.place.distance_m for shot in shots if shot.place), default=None),
        "errors": dict(Counter(r.error or r.status for r in results if r.status == "failed").most_common(5)),
    }


def _targets(shots: Sequence[TakenPicture]) -> dict[str, int] | None:
    """None unless the pictures are generated and the workload returns boxes."""
    pairs = [(shot.picture.targets, shot.answer.result().output) for shot in shots if isinstance(shot.picture, Scene)]
    try:
        hits = sum(found(targets, output) for targets, output in pairs)
    except (KeyError, TypeError, ValueError, IndexError):
        return None
    planted = sum(len(targets) for targets, _ in pairs)
    return {"planted": planted, "found": hits} if any(output for _, output in pairs) else None
