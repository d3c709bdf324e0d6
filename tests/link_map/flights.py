"""A drone that flies lanes over links which depend on the place alone."""

from math import hypot

from uav_runtime.ground.geodesy import moved
from uav_runtime.routing.link import Link
from uav_runtime.routing.link_map.course import Course
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.routes import LTE, WIFI
from uav_runtime.routing.senses import Senses

SPEED_MPS, LANE_M, SPACING_M = 10, 1200, 55


def patch(north_m, east_m):
    """LTE's rate: dead from 700 to 900 m north."""
    return 0 if 700 < north_m < 900 else 1e6


def everywhere(north_m, east_m):
    return 1e6


class Drone:
    def __init__(self, lte=patch, link_map=None, base=(47.0, 8.0), wifi_range_m=500, east_m=0):
        self.map = link_map or LinkMap()
        self.lte_bps, self.base, self.wifi_range_m = lte, base, wifi_range_m
        self.wifi, self.lte = self.links = [Link(WIFI, 1, 1e6), Link(LTE, 1, 1e6)]
        self.wifi.edge = self.lte.edge = RemoteEdge("edge", 6)
        self.north_m, self.east_m, self.height_m, self.now = 0, east_m, 60, 0.0
        self.edge_works = self.uploading = True
        self.senses = Senses()

    def fly_to(self, north_m, east_m, target=None):
        """`target` is the waypoint, if that lies further on."""
        while (far_m := hypot(north_m - self.north_m, east_m - self.east_m)) > 1e-6:
            north, east = (north_m - self.north_m) / far_m, (east_m - self.east_m) / far_m
            self.north_m += north * min(far_m, SPEED_MPS)
            self.east_m += east * min(far_m, SPEED_MPS)
            place = moved(*self.base, self.north_m, self.east_m)
            waypoint = moved(*self.base, *(target or (north_m, east_m)))
            self.second(Course(*place, self.height_m, north * SPEED_MPS, east * SPEED_MPS, waypoint, self.base))
        return self

    def lanes(self, count):
        for _ in range(count):
            self.fly_to(LANE_M - self.north_m, self.east_m).fly_to(self.north_m, self.east_m + SPACING_M)
        return self

    def out_to(self, north_m):
        return self.fly_to(north_m, self.east_m, target=(LANE_M, self.east_m))

    def second(self, course):
        self.now += 1
        in_range = hypot(self.north_m, self.east_m) < self.wifi_range_m
        for link, bps in (self.wifi, 3e6 * in_range), (self.lte, self.lte_bps(self.north_m, self.east_m)):
            link.connected = bool(bps) and self.edge_works
            if link.connected:
                link.heard(self.now)
                if self.uploading:
                    link.rate.sample(bps, 1.0, self.now)
        self.map.update(self.links, self.senses, course, self.now)

    def lte_up_at(self, north_m):
        """On the way out."""
        ahead = self.lte.ahead
        return ahead.up_at(self.now + (north_m - self.north_m) / SPEED_MPS) if ahead else 1.0

    def listen_to(self, other, name="other", rounds=20):
        for _ in range(rounds):
            self.map.hear(name, other.map.news(other.now), 0.0, self.now)
        return self
