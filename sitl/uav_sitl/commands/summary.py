"""The figures of a finished flight. Fields of its JSON are only ever added."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from uav_runtime.routing.cost import Weights, missed_latency_s
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_sitl.devices.board import BUSY_W
from uav_sitl.flights.camera import Job
from uav_sitl.flights.flying import Aircraft, Fleet, Shot
from uav_sitl.flights.scenes import Scene, found


class Targets(msgspec.Struct):
    planted: int
    found: int


class Tally(msgspec.Struct):
    submitted: int
    answered: int  # by the daemons' own count
    ok: int
    routes: dict[str, int]  # of those that were ok
    miss_pct: float
    latency_mean_s: float  # a miss counts as twice the deadline
    latency_p95_s: float
    energy_j: float  # a picture
    cost: float
    targets: Targets | None
    farthest_m: float | None
    errors: dict[str, int]


def summarise(fleets: Sequence[Fleet], job: Job) -> dict[str, Any]:
    """Of the first fleet, with the others beside it under `policies`."""
    results = [shot.answer.result() for fleet in fleets for each in fleet.aircraft for shot in each.shots]
    local_j = float(
        np.median([r.energy_j for r in results if (r.status, r.route) == ("ok", "local")] or [BUSY_W * job.local_s])
    )

    def tally(aircraft: Sequence[Aircraft]) -> dict[str, Any]:
        return dict(msgspec.to_builtins(_tally(aircraft, job, local_j)))

    flown = fleets[0]
    drones = {
        each.name: tally([each])
        | {"learning": each.status.get("learning"), "notes": each.vehicle.notes, "status": each.status}
        for each in flown.aircraft
        if each.shots
    }
    return {
        "format": 1,
        **tally(flown.aircraft),
        "workload": job.workload,
        "deadline_s": job.deadline_s,
        "gap_s": job.gap_s,
        "board": {"emulated": True, "slowdown": job.slowdown, "local_s": job.local_s},
        "policies": {fleet.policy: tally(fleet.aircraft) for fleet in fleets if any(a.shots for a in fleet.aircraft)},
        "drones": drones,
        "folder": str(flown.folder),
    }


def _tally(aircraft: Sequence[Aircraft], job: Job, local_j: float) -> Tally:
    shots = [shot for each in aircraft for shot in each.shots]
    results, weights = [shot.answer.result() for shot in shots], Weights()
    routes = Counter(r.route for r in results if r.status == "ok")
    latencies_s = [r.latency_s if r.status == "ok" else missed_latency_s(job.deadline_s) for r in results]
    return Tally(
        submitted=len(shots),
        answered=sum(each.status["tasks"][end] for each in aircraft for end in ("ok", "expired", "dropped", "failed")),
        ok=routes.total(),
        routes={name: routes[name] for name in ROUTE_NAMES},
        miss_pct=100 * (1 - routes.total() / len(shots)),
        latency_mean_s=fmean(latencies_s),
        latency_p95_s=float(np.percentile(latencies_s, 95)),
        energy_j=fmean(r.energy_j for r in results),
        cost=fmean(
            weights.of(r.latency_s, r.energy_j)
            if r.status == "ok"
            else weights.of_miss(job.deadline_s, r.energy_j, local_j)
            for r in results
        ),
        targets=_targets(shots),
        farthest_m=max((shot.place.distance_m for shot in shots if shot.place), default=None),
        errors=dict(Counter(r.error or r.status for r in results if r.status == "failed").most_common(5)),
    )


def _targets(shots: Sequence[Shot]) -> Targets | None:
    """None unless the pictures are generated and the workload returns boxes."""
    pairs = [(shot.picture.targets, shot.answer.result().output) for shot in shots if isinstance(shot.picture, Scene)]
    try:
        hits = sum(found(targets, output) for targets, output in pairs)
    except (KeyError, TypeError, ValueError, IndexError):
        return None
    return Targets(sum(len(targets) for targets, _ in pairs), hits) if any(output for _, output in pairs) else None
