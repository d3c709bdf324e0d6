"""Turns the unexamined ground into missions, and says what the pilot must know of them."""

import math
from collections.abc import Iterator
from pathlib import PurePath

import msgspec
import numpy as np
import shapely

from uav_runtime.common.errors import UserError
from uav_runtime.ground.geodesy import Base
from uav_runtime.ground.projection import HIGHEST_M
from uav_runtime.missions.files import waypoints_text
from uav_runtime.missions.items import CHANGE_SPEED, RETURN, TAKEOFF, TRIGGER_EVERY, WAYPOINT, YAW, Item, Mission
from uav_runtime.report.coverage.shapes import Shape, area_text, polygons_in
from uav_runtime.report.gather import SearchReport
from uav_runtime.report.records.sections import Point
from uav_runtime.report.refly.flights import BATTERY_S, PlannedFlight, flights_over
from uav_runtime.report.refly.sites import LaunchSite, shared_out, sites_of
from uav_runtime.report.refly.swath import narrowest, swath_of

MOST_MISSIONS = 20
REACH_M = 3000.0  # No lane goes further from home than this, or than the drones have been.
MUCH_HIGHER = 1.25  # than most pictures were taken
WORTH_TELLING_M = 5.0


class PlannedMission(msgspec.Struct):
    name: str  # of its file
    text: str
    about: str
    path: list[Point]  # from home and back
    length_m: int


class Refly(msgspec.Struct):
    missions: list[PlannedMission]
    notes: list[str]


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
    flights: list[tuple[PlannedFlight, Shape]] = []
    for site, ground in sorted(zip(sites, shares, strict=True), key=lambda each: -each[1].area):
        if ground.area >= 1:
            flights += ((each, ground) for each in _flights(site, ground, notes))
    if not flights:
        raise UserError(" ".join(["no mission can be planned.", *notes]))
    if more := flights[MOST_MISSIONS:]:
        notes.append(f"{len(more):,} more flight(s) would be needed for all that is left.")
    file, flights = PurePath(name), flights[:MOST_MISSIONS]
    names = [name, *(f"{file.stem}.part{number}{file.suffix}" for number in range(2, len(flights) + 1))]
    missions = [_planned(its_name, *each) for its_name, each in zip(names, flights, strict=True)]
    return Refly(missions, list(dict.fromkeys([*_cautions([flight for flight, _ in flights], report), *notes])))


def _flights(site: LaunchSite, ground: Shape, notes: list[str]) -> list[PlannedFlight]:
    """`ground` is in the site's frame. Adds to the `notes`."""
    height_m, pictures = math.ceil(site.highest_m), [each for its in site.pictures.values() for each in its]
    swaths = {drone: swath_of(its, height_m) for drone, its in site.pictures.items() if its}
    for drone in (drone for drone, swath in swaths.items() if not swath):
        notes.append(f"From {height_m} m, {drone}'s camera shows no ground closely enough to count.")
    if not any(swaths.values()):
        notes.append(f"{area_text(ground.area)} is left out, since no camera that flew there would examine it.")
        return []
    swath = narrowest([each for each in swaths.values() if each])
    if height_m > MUCH_HIGHER * (usual_m := np.median([each.height_m for each in pictures])):
        notes.append(f"A drone went up to {height_m} m, but most pictures were from {usual_m:.0f} m, and showed more.")
    been_m = np.linalg.norm(shapely.get_coordinates(site.to_metres(site.lines)), axis=1).max()
    reach_m = max(REACH_M, been_m + 2 * swath.width_m)
    near = ground.intersection(shapely.Point(0, 0).buffer(reach_m))
    if (far_m2 := ground.area - near.area) >= 1:
        notes.append(f"{area_text(far_m2)} is left out, since it is over {reach_m / 1000:.1f} km from the take-off.")
    if near.area / swath.width_m / swath.speed_mps > MOST_MISSIONS * BATTERY_S:
        raise UserError(f"the {area_text(near.area)} left needs over {MOST_MISSIONS} flights: give a smaller area")
    # Opposite headings are one way to run lanes, so they are averaged with their angles doubled.
    doubled = np.exp(2j * np.radians(np.nan_to_num([each.heading_deg for each in pictures])))
    return flights_over(near, PlannedFlight(site, height_m, swath), float(np.angle(doubled.sum(), deg=True)) / 2)


def _planned(name: str, flight: PlannedFlight, ground: Shape) -> PlannedMission:
    site, height_m, swath, lanes = flight
    path = site.to_degrees(flight.path_m)
    items = [
        Item(TAKEOFF, alt_m=height_m),
        Item(CHANGE_SPEED, params=(1, swath.speed_mps, -1, 0)),  # over the ground, with the throttle as it is
        Item(TRIGGER_EVERY, params=(round(swath.step_m, 1), 0, 1, 0)),  # with one picture at once
    ]
    for start, end, ((east, north),) in zip(path[1:-1:2], path[2::2], flight.ahead.tolist(), strict=True):
        # Whatever the drone's WP_YAW_BEHAVIOR, its nose then points along the lane, as the swath assumes.
        nose = Item(YAW, params=(round(math.degrees(math.atan2(east, north))) % 360, 0, 0, 0))
        first, last = (Item(WAYPOINT, lat_deg=at.lat_deg, lon_deg=at.lon_deg, alt_m=height_m) for at in (start, end))
        items += [first, nose, last]
    items += [Item(TRIGGER_EVERY), Item(RETURN)]
    home_msl_m = site.home_msl_m if site.home_msl_m is not None and -500 <= site.home_msl_m <= 9000 else None
    home = f"{site.home.lat_deg:.5f}, {site.home.lon_deg:.5f}"
    home += "" if home_msl_m is None else f" ({home_msl_m:.0f} m above the sea)"
    closes = area_text(flight.ground.intersection(ground).area)
    about = (
        f"{flight.length_m / 1000:.1f} km in {len(lanes)} lane(s) over {closes}, "
        f"about {math.ceil(flight.duration_s / 60)} min at {swath.speed_mps:g} m/s with the return to launch. "
        f"Altitudes are relative to home: {height_m} m above the "
        + (f"take-off at {home}." if site.home_known else f"take-off, which is not on record. It is drawn at {home}.")
    )
    text = waypoints_text(Mission(Base(site.home.lat_deg, site.home.lon_deg, home_msl_m), items))
    return PlannedMission(name, text, about, path, round(flight.length_m))


def _cautions(flights: list[PlannedFlight], report: SearchReport) -> Iterator[str]:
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
        if (blown_m := math.hypot(*swath.blown_m)) > WORTH_TELLING_M:
            yield f"Leaning on the wind put the pictures {blown_m:.0f} m aside. The lanes allow for the same wind."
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
