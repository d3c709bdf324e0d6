"""Everything that chance decides about one sweep. The site and its targets stay the same on a repeat flight."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
from numpy.random import Generator

from uav_runtime.ground.geodesy import METRES_PER_DEG
from uav_runtime.routing.link_map.course import Course
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_training.sim.channel import wander
from uav_training.sim.conditions import RUN_TIME_NOISE, WARM_UP_S, Conditions, World, check_size, sensed
from uav_training.sim.scenario import Sweep
from uav_training.sim.sweep.lanes import Lanes
from uav_training.sim.sweep.links import Site, modelled, wifi_beside_the_van, without_fade
from uav_training.sim.traces import Array, Indices, Trace, draw_stretch

LONGEST_ON_THE_GROUND_S = 2 * 3600  # A backlog that needs longer is reported as unfinished.
LASTING_SHARE, LASTING_S = 0.5, 60.0  # of a pose error's variance, as from the GPS; the rest is new for each still
QUICK_WOBBLE = sqrt((1 - LASTING_SHARE) / 2)  # of an RMS: what is new for each still, along one axis
GPS_ERROR_M = 2.0
FOUND_SHARE = 0.7  # of the looks at a target
VAN = (0.0, 0.0)  # on the equator, where a degree is as long either way
GOLDEN_RATIO = (1 + sqrt(5)) / 2  # Its multiples spread most evenly.
SITE_STREAM = 1_000_000  # past any drone's number


@dataclass(frozen=True)
class SweepConditions(Conditions):
    """`arrivals_s` are the times of the stills. A box is west, south, east and north, in metres from the van."""

    lanes: Lanes
    true_boxes: Array
    believed_boxes: Array
    finds: list[tuple[float, float] | None]  # by still: where its examination places a target, if it finds one
    courses: list[Course]  # by second, until the landing
    seed: tuple[int, ...]


def draw_sweep(
    world: World, duration_s: float, seed: Sequence[int], flight: int = 0, ground_s: float = LONGEST_ON_THE_GROUND_S
) -> list[SweepConditions]:
    """Another `flight` of the same seed is over the same ground, with other stretches of the recordings.

    The run ends `ground_s` after the last landing at the latest. With 0 it is quick, and still gives the late ground.
    """
    scenario, sweep = world.scenario, world.scenario.sweep
    assert sweep
    check_size(scenario, duration_s)
    site_rng = np.random.default_rng([*seed, SITE_STREAM])
    rng = np.random.default_rng([*seed, SITE_STREAM + 1 + flight])
    site = Site(sweep, site_rng)
    fleet = [
        Lanes(sweep, drone, WARM_UP_S + drone * sweep.launch_gap_s, duration_s) for drone in range(scenario.drones)
    ]
    due_at = fleet[-1].turns_home_at + scenario.workload.deadline_s
    span_s = ceil(max(due_at, *(lanes.lands_at + ground_s for lanes in fleet))) + 2
    wifis, cells = world.traces.get(WIFI), world.traces.get(LTE)
    if not (wifis and cells):
        modelled_wifis, modelled_cells = modelled(sweep.height_m, span_s, rng)
        wifis, cells = wifis or modelled_wifis, cells or modelled_cells
    wifis, cell = [without_fade(trace, sweep.wifi_range_m) for trace in wifis], _cell(cells, seed)
    targets_m = _targets_m(sweep, fleet, site_rng)
    flights = []
    for lanes in fleet:
        links = {
            WIFI: site.wifi(wifi_beside_the_van(wifis, span_s, rng), lanes, rng),
            LTE: site.lte(draw_stretch([cell], span_s, rng, whole_s=True), lanes),
        }
        links = {route: trace for route, trace in links.items() if ROUTE_NAMES[route] in scenario.links}
        flights.append(_draw(world, lanes, links, targets_m, span_s, rng, (*seed, flight)))
    return flights


def _cell(recordings: Sequence[Trace], seed: Sequence[int]) -> Trace:
    """The fleet shares one, and each drone replays its own stretch of it.

    Runs are few and recordings differ greatly, so the seed's last number deals them out in proportion to their lengths.
    """
    ends_s = np.cumsum([recording.duration_s for recording in recordings])
    share = (np.random.default_rng([*seed[:-1], SITE_STREAM]).random() + GOLDEN_RATIO * seed[-1]) % 1
    return recordings[int(np.searchsorted(ends_s, share * ends_s[-1]))]


def _draw(
    world: World,
    lanes: Lanes,
    links: dict[int, Trace],
    targets_m: Array,
    span_s: int,
    rng: Generator,
    seed: tuple[int, ...],
) -> SweepConditions:
    work, sweep = world.scenario.workload, world.scenario.sweep
    assert sweep
    gaps_s = rng.uniform(*work.gap_s, ceil(3 * (lanes.turns_home_at - lanes.takes_off_at) / sum(work.gap_s)) + 20)
    taken_at = lanes.takes_off_at + np.cumsum(gaps_s) - gaps_s[0] * rng.random()
    taken_at = taken_at[taken_at < lanes.turns_home_at]
    local_s, edge_s = rng.lognormal(0, RUN_TIME_NOISE, (2, len(taken_at))) * [[work.local_s], [work.edge_s]]

    # The top of the picture is towards the nose, so a footprint lies the other way between lanes.
    crossing = np.abs(lanes.velocities_mps(taken_at)).argmax(axis=1) == 0
    halves_m = np.where(crossing[:, None], sweep.footprint_m[::-1], sweep.footprint_m) / 2
    true_m = lanes.places_m(taken_at) + sweep.wobble_m * _errors(taken_at, rng)
    off_m = sweep.pose_error_m * _errors(taken_at, rng)
    true_boxes = np.hstack([true_m - halves_m, true_m + halves_m])
    finds: list[tuple[float, float] | None] = [None] * len(taken_at)
    for target, still in zip(*found_in(true_boxes, targets_m, rng), strict=True):
        finds[still] = tuple((targets_m[target] + off_m[still]).tolist())

    seconds = np.arange(span_s, dtype=np.float64)
    airborne = ceil(lanes.lands_at)
    gps_places_m = lanes.places_m(seconds) + GPS_ERROR_M * _lasting(seconds, airborne, rng)
    flying = lanes.flying(seconds)
    columns = {
        "distance_m": np.hypot(*gps_places_m.T),
        "height_m": sweep.height_m * flying,
        "speed_mps": sweep.speed_mps * flying,
    }
    senses, loss = sensed(world, links, span_s, Trace(seconds + 1, 0 * seconds, columns))
    return SweepConditions(
        arrivals_s=taken_at.tolist(),
        local_s=local_s.tolist(),
        edge_s=edge_s.tolist(),
        links=links,
        senses=senses,
        loss=loss,
        lanes=lanes,
        true_boxes=true_boxes,
        believed_boxes=true_boxes + np.tile(off_m, 2),
        finds=finds,
        courses=_courses(sweep, lanes, gps_places_m[:airborne]),
        seed=seed,
    )


def _courses(sweep: Sweep, lanes: Lanes, gps_places_m: Array) -> list[Course]:
    seconds = np.arange(len(gps_places_m), dtype=np.float64)
    places, targets = (
        (np.flip(each, 1) / METRES_PER_DEG).tolist() for each in (gps_places_m, lanes.targets_m(seconds))
    )
    rows = zip(places, lanes.flying(seconds).tolist(), lanes.velocities_mps(seconds).tolist(), targets, strict=True)
    return [
        Course(lat, lon, sweep.height_m * flying, north_mps, east_mps, tuple(target) if flying else None, VAN)
        for (lat, lon), flying, (east_mps, north_mps), target in rows
    ]


def found_in(boxes: Array, targets_m: Array, rng: Generator) -> tuple[Indices, Indices]:
    """The targets and the stills of the looks that would succeed."""
    targets, stills = np.nonzero(holding(boxes, targets_m))
    lucky = rng.random(len(stills)) < FOUND_SHARE
    return targets[lucky], stills[lucky]


def holding(boxes: Array, places_m: Array) -> Array:
    """By place and box."""
    east, north = places_m.T[:, :, None]
    return np.asarray((boxes[:, 0] <= east) & (east < boxes[:, 2]) & (boxes[:, 1] <= north) & (north < boxes[:, 3]))


def _targets_m(sweep: Sweep, fleet: Sequence[Lanes], rng: Generator) -> Array:
    flown_m = np.vstack([lanes.places_m(np.linspace(lanes.takes_off_at, lanes.lands_at, 1000)) for lanes in fleet])
    low_m, high_m = flown_m.min(axis=0) - max(sweep.footprint_m), flown_m.max(axis=0) + max(sweep.footprint_m)
    return rng.uniform(low_m, high_m, (rng.poisson(sweep.targets_per_km2 * np.prod(high_m - low_m) / 1e6), 2))


def _lasting(times_s: Array, span_s: int, rng: Generator) -> Array:
    """Offsets that change slowly, with an RMS length of 1."""
    return np.column_stack([np.interp(times_s, range(span_s), wander(rng, span_s, LASTING_S)) for _ in "en"]) / sqrt(2)


def _errors(times_s: Array, rng: Generator) -> Array:
    """Offsets with an RMS length of 1, of which a part lasts."""
    lasting = _lasting(times_s, ceil(times_s.max(initial=0)) + 2, rng)
    return np.asarray(sqrt(LASTING_SHARE) * lasting + rng.normal(0, QUICK_WOBBLE, lasting.shape))
