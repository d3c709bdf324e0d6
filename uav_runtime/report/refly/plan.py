"""Turns the unexamined ground into missions, and says what the pilot must know of them."""

import math
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from uav_runtime.common.errors import UserError
from uav_runtime.ground.geodesy import Base
from uav_runtime.ground.projection import HIGHEST_M
from uav_runtime.ground.view import Array
from uav_runtime.missions.files import waypoints_text
from uav_runtime.missions.items import CHANGE_SPEED, RETURN, TAKEOFF, TRIGGER_EVERY, WAYPOINT, YAW, Item, Mission
from uav_runtime.report.coverage.shapes import Shape, area_text, polygons_in
from uav_runtime.report.gather import SearchReport
from uav_runtime.report.refly.lanes import in_order, lanes_over
from uav_runtime.report.refly.sites import Site, shared_out, sites_of
from uav_runtime.report.refly.swath import Swath, narrowest, swath_of
from uav_runtime.report.sections import Point

BATTERY_S = 20 * 60.0
MOST_LANES = 190  # in one mission. At three items each, that fits the 650 or so that older autopilots hold.
MOST_MISSIONS = 20
REACH_M = 3000.0  # No lane goes further from home than this, or than the drones have been.
RUN_IN_S = 2.5  # A lane begins this long before its ground, so that the drone has turned and is level there.
TURN_S, CLIMB_MPS, DESCENT_MPS = 5.0, 2.5, 1.2  # for the estimate of the time
MUCH_HIGHER = 1.25  # than most pictures were taken


class PlannedMission(msgspec.Struct):
    name: str  # of its file
    text: str
    about: str
    path: list[Point]  # from home and back
    length_m: int


class Refly(msgspec.Struct):
    missions: list[PlannedMission]
    notes: list[str]


class _Flight(NamedTuple):
    site: Site
    height_m: int
    swath: Swath
    lanes: Array  # as the drone flies them

    @property
    def path_m(self) -> Array:
        return np.vstack([(0, 0), self.lanes.reshape(-1, 2), (0, 0)])

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.path_m, axis=0), axis=1).sum())

    @property
    def duration_s(self) -> float:
        up_and_down_s = self.height_m / CLIMB_MPS + self.height_m / DESCENT_MPS
        return self.length_m / self.swath.speed_mps + 2 * TURN_S * len(self.lanes) + up_and_down_s


def plan_refly(report: SearchReport, name: str = "refly.waypoints") -> Refly:
    """Missions after the first have .part2 and so on in their `name`. Raises UserError if none can be planned."""
    coverage = report.coverage
    if not (sites := sites_of(coverage.grounds)):
        why = "; ".join(coverage.notes) or "No picture was taken in flight with a known view"
        raise UserError(f"no mission can be planned, since the camera's footprint is unknown. {why}")
    notes = list(_doubts(report))
    if not coverage.pieces:
        return Refly([], ["No ground is left, so there is no mission.", *notes])
    shares = shared_out(shapely.multipolygons([each.shape for each in coverage.pieces]), sites)
    flights: list[_Flight] = []
    for site, ground in sorted(zip(sites, shares, strict=True), key=lambda each: -each[1].area):
        if ground.area >= 1:
            flights += _flights(site, ground, notes)
    if not flights:
        raise UserError(" ".join(["no mission can be planned.", *notes]))
    if len(flights) > MOST_MISSIONS:
        raise _too_much(coverage.unexamined_m2)
    file, parts = PurePath(name), range(2, len(flights) + 1)
    names = [name, *(f"{file.stem}.part{number}{file.suffix}" for number in parts)]
    return Refly(list(map(_planned, names, flights)), list(dict.fromkeys([*_cautions(flights, report), *notes])))


def _too_much(m2: float) -> UserError:
    return UserError(f"the {area_text(m2)} that is left needs over {MOST_MISSIONS} flights: give a smaller search area")


def _flights(site: Site, ground: Shape, notes: list[str]) -> Iterator[_Flight]:
    """`ground` is in the site's frame. Adds to the `notes`."""
    height_m, pictures = math.ceil(site.highest_m), [each for its in site.pictures.values() for each in its]
    swaths = {drone: swath_of(its, height_m) for drone, its in site.pictures.items() if its}
    for drone in (drone for drone, swath in swaths.items() if not swath):
        notes.append(f"From {height_m} m, {drone}'s camera shows no ground closely enough to count.")
    if not any(swaths.values()):
        notes.append(f"{area_text(ground.area)} is left out, since no camera that flew there would examine it.")
        return
    swath = narrowest([each for each in swaths.values() if each])
    if height_m > MUCH_HIGHER * (usual_m := np.median([each.height_m for each in pictures])):
        notes.append(f"A drone went up to {height_m} m, but most pictures were from {usual_m:.0f} m, and showed more.")
    been_m = np.linalg.norm(shapely.get_coordinates(site.to_metres(site.lines)), axis=1).max()
    reach_m = max(REACH_M, been_m + 2 * swath.width_m)
    near = shapely.make_valid(ground).intersection(shapely.Point(0, 0).buffer(reach_m))
    if (far_m2 := ground.area - near.area) >= 1:
        notes.append(f"{area_text(far_m2)} is left out, since it is over {reach_m / 1000:.1f} km from the take-off.")
    if near.area / swath.width_m / swath.speed_mps > MOST_MISSIONS * BATTERY_S:
        raise _too_much(near.area)
    run_in_m = max(RUN_IN_S * swath.speed_mps, swath.step_m / 2)
    heading_deg = np.angle(np.exp(2j * np.radians([each.heading_deg for each in pictures])).sum(), deg=True) / 2
    lanes = lanes_over(
        near, swath.width_m, 2 * (run_in_m + TURN_S * swath.speed_mps), float(np.nan_to_num(heading_deg))
    )
    if len(lanes) > MOST_MISSIONS * MOST_LANES:
        raise _too_much(near.area)
    lanes = in_order(lanes + run_in_m * _ahead(lanes) * np.array([[-1], [1]]))
    lanes -= swath.ahead_m * _ahead(lanes) + swath.right_m * _ahead(lanes)[..., ::-1] * (1, -1)
    while len(lanes):
        flight = _Flight(site, height_m, swath, lanes[:1])
        for count in range(2, min(len(lanes), MOST_LANES) + 1):
            if (longer := flight._replace(lanes=lanes[:count])).duration_s > BATTERY_S:
                break
            flight = longer
        yield flight
        lanes = lanes[len(flight.lanes) :]


def _ahead(lanes: Array) -> Array:
    """A step of one metre along each."""
    steps = np.diff(lanes, axis=1)
    return np.asarray(steps / np.linalg.norm(steps, axis=-1, keepdims=True))


def _planned(name: str, flight: _Flight) -> PlannedMission:
    site, height_m, swath, lanes = flight
    path = site.to_degrees(flight.path_m)
    items = [
        Item(TAKEOFF, alt_m=height_m),
        Item(CHANGE_SPEED, params=(1, swath.speed_mps, -1, 0)),  # over the ground, with the throttle as it is
        Item(TRIGGER_EVERY, params=(round(swath.step_m, 1), 0, 1, 0)),  # with one picture at once
    ]
    for start, end, ((east, north),) in zip(path[1:-1:2], path[2::2], _ahead(lanes).tolist(), strict=True):
        # Whatever the drone's WP_YAW_BEHAVIOR, its nose then points along the lane, as the swath assumes.
        nose = Item(YAW, params=(round(math.degrees(math.atan2(east, north))) % 360, 0, 0, 0))
        first, last = (Item(WAYPOINT, lat_deg=at.lat_deg, lon_deg=at.lon_deg, alt_m=height_m) for at in (start, end))
        items += [first, nose, last]
    items += [Item(TRIGGER_EVERY), Item(RETURN)]
    home_msl_m = site.home_msl_m if site.home_msl_m is not None and -500 <= site.home_msl_m <= 9000 else None
    home = f"{site.home.lat_deg:.5f}, {site.home.lon_deg:.5f}"
    home += "" if home_msl_m is None else f" ({home_msl_m:.0f} m above the sea)"
    about = (
        f"{flight.length_m / 1000:.1f} km in {len(lanes)} lane(s), about {math.ceil(flight.duration_s / 60)} min at "
        f"{swath.speed_mps:g} m/s, then a return to launch. Altitudes are relative to home: {height_m} m above the "
        + (f"take-off at {home}." if site.home_known else f"take-off, which is not on record. It is drawn at {home}.")
    )
    text = waypoints_text(Mission(Base(site.home.lat_deg, site.home.lon_deg, home_msl_m), items))
    return PlannedMission(name, text, about, path, round(flight.length_m))


def _cautions(flights: list[_Flight], report: SearchReport) -> Iterator[str]:
    yield (
        "Terrain is not checked, nor are obstacles, fences, airspace or other drones: review each mission before you "
        "fly it. Take off where the search did, since from lower ground it flies lower."
    )
    if len(flights) > 1:
        yield f"It takes {len(flights)} flights. They do not keep clear of one another, so fly one at a time."
    holes = [shapely.Polygon(ring) for each in polygons_in(report.coverage.area) for ring in each.interiors]
    for flight in flights:
        site, height_m, swath, _ = flight
        yield (
            f"Lanes are up to {swath.width_m:.0f} m apart, for a multicopter. The autopilot triggers its camera every "
            f"{swath.step_m:.0f} m; any other camera needs a picture every {swath.step_m / swath.speed_mps:.1f} s."
        )
        if not swath.keeps_up:
            yield "The camera has not been that quick so far, and may leave holes."
        if height_m > HIGHEST_M:
            yield f"{height_m} m is above the {HIGHEST_M:.0f} m that most countries allow."
        if flight.duration_s > BATTERY_S:
            yield f"A mission takes over {BATTERY_S / 60:.0f} min: check that the battery lasts."
        if report.coverage.area_given and any(map(shapely.LineString(flight.path_m).intersects, site.to_metres(holes))):
            yield "The path crosses a hole in the search area. If that is closed to flight, move the path."


def _doubts(report: SearchReport) -> Iterator[str]:
    """Why the ground that is flown may be more, or less, than is really left."""
    if not report.coverage.area_given:
        yield "There is no search area, so only gaps between the lanes are known."
    yield from (f"{note}." for note in report.coverage.notes)
    for drone in report.drones:
        yield from (f"{drone.name}: {why}. Ground with no result counts as left." for why in drone.doubts)
