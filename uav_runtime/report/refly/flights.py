"""Shares one site's ground among flights that each fit a battery and an autopilot."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from uav_runtime.ground.view import Array
from uav_runtime.report.coverage.shapes import Shape, polygons_in, union
from uav_runtime.report.refly.lanes import in_order, lanes_over, strips
from uav_runtime.report.refly.sites import LaunchSite
from uav_runtime.report.refly.swath import Swath

BATTERY_S = 20 * 60.0
MOST_LANES = 190  # At three items each, that fits the 650 or so that older autopilots hold.
RUN_IN_S = 2.5  # A lane begins this long before its ground, so that the drone has turned and is level there.
TURN_S, CLIMB_MPS, DESCENT_MPS = 5.0, 2.5, 1.2  # for the estimate of the time
SLIVER_M = 4.0  # A narrower piece lies well within its neighbours' margins, so a picture very likely shows it.


class PlannedFlight(NamedTuple):
    site: LaunchSite
    height_m: int
    swath: Swath
    lanes: Array = np.empty((0, 2, 2))  # on the ground, in the site's frame

    @property
    def ahead(self) -> Array:
        """A step of one metre along each lane."""
        steps = np.diff(self.lanes, axis=1)
        return np.asarray(steps / np.linalg.norm(steps, axis=-1, keepdims=True))

    @property
    def path_m(self) -> Array:
        """The drone's, from home and back. It is beside a lane where its camera does not look straight down."""
        ahead, swath = self.ahead, self.swath
        ends = self.lanes - swath.ahead_m * ahead - swath.right_m * ahead[..., ::-1] * (1, -1) - swath.blown_m
        return np.vstack([(0, 0), ends.reshape(-1, 2), (0, 0)])

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.path_m, axis=0), axis=1).sum())

    @property
    def duration_s(self) -> float:
        up_and_down_s = self.height_m / CLIMB_MPS + self.height_m / DESCENT_MPS
        return self.length_m / self.swath.speed_mps + 2 * TURN_S * len(self.lanes) + up_and_down_s

    @property
    def ground(self) -> Shape:
        return strips(self.lanes, self.swath.width_m)


def flights_over(ground: Shape, like: PlannedFlight, heading_deg: float) -> list[PlannedFlight]:
    """If one will not do, the slivers get flights of their own at the end, which the team may well skip."""
    flights = list(_in_turn(ground, like, heading_deg))
    pieces = np.array(polygons_in(ground), object)
    wide = ~shapely.is_empty(shapely.buffer(pieces, -SLIVER_M / 2, quad_segs=1))
    if len(flights) <= 1 or wide.all() or not wide.any():
        return flights
    first = list(_in_turn(union(pieces[wide]), like, heading_deg))
    return [
        *first,
        *_in_turn(union(pieces[~wide]).difference(union([each.ground for each in first])), like, heading_deg),
    ]


def _in_turn(ground: Shape, like: PlannedFlight, heading_deg: float) -> Iterator[PlannedFlight]:
    swath = like.swath
    run_in_m = max(RUN_IN_S * swath.speed_mps, swath.step_m / 2)
    lanes = lanes_over(ground, swath.width_m, 2 * (run_in_m + TURN_S * swath.speed_mps), heading_deg)
    lanes = in_order(lanes + run_in_m * like._replace(lanes=lanes).ahead * np.array([[-1], [1]]))
    while len(lanes):
        flight = like._replace(lanes=lanes[:1])
        for count in range(2, min(len(lanes), MOST_LANES) + 1):
            if (longer := like._replace(lanes=lanes[:count])).duration_s > BATTERY_S:
                break
            flight = longer
        yield flight
        lanes = lanes[len(flight.lanes) :]
