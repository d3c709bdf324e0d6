"""Drives the link map with the real clock, the sensors and the disk."""

import asyncio
import time
from collections import deque
from math import exp

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.drone.policy.map_file import SavedMap, map_file
from uav_runtime.drone.sensors.sensing import Sensing
from uav_runtime.flightlog.records import MapReading
from uav_runtime.routing.link_map.course import Course
from uav_runtime.routing.link_map.gauge import MAX_DOUBTFUL
from uav_runtime.routing.link_map.readings import Reading
from uav_runtime.routing.link_map.status import MapStatus, map_status
from uav_runtime.routing.link_map.whole import LinkMap
from uav_runtime.routing.routes import ROUTE_NAMES
from uav_runtime.routing.senses import MBPS

UPDATE_S = 1.0


class Mapper:
    def __init__(self, state_dir: str, uplinks: Uplinks, sensing: Sensing) -> None:
        self.file = map_file(state_dir)
        self._links, self._sensing = [uplink.link for uplink in uplinks], sensing
        self._map: LinkMap | None = None  # None while nothing is to be learned
        self._saved_changes = 0
        self._unlogged: deque[MapReading] = deque(maxlen=2 * MAX_DOUBTFUL)

    def switch_on(self) -> None:
        if self._map is None:
            self._map = LinkMap()
            try:
                self._map.restore((self.file.load() or SavedMap()).readings, time.monotonic())
            except ValueError as error:
                message = f"{self.file.path} was unusable ({error}), so it starts afresh"
                self.file.fault = Diagnosis("state.damaged", "warn", message)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(UPDATE_S)
            if self._map:
                now = time.monotonic()
                course = self._sensing.course(now)
                for route, reading in self._map.update(self._links, self._sensing.senses(now), course, now):
                    self._log(self._map, route, reading, course)

    def _log(self, link_map: LinkMap, route: int, reading: Reading, course: Course | None) -> None:
        if place := link_map.radios[route].grid.place(reading.cell, course):
            mbps = round(exp(reading.log_bps) / MBPS, 2) if reading.rate_weight else None
            lat_deg, lon_deg, ring_m = place
            up = round(reading.up, 2)
            self._unlogged.append(
                MapReading(ROUTE_NAMES[route], round(lat_deg, 6), round(lon_deg, 6), ring_m, up, mbps)
            )

    def take_readings(self) -> list[MapReading]:
        """The drone's own, since the last call."""
        readings = list(self._unlogged)
        self._unlogged.clear()
        return readings

    def news(self) -> bytes:
        return self._map.news(time.monotonic()) if self._map else b""

    def hear(self, sender: str, news: bytes, age_s: float) -> None:
        if self._map and news:
            self._map.hear(sender, news, age_s, time.monotonic())

    def status(self) -> MapStatus | None:
        return map_status(self._map, self._links, time.monotonic()) if self._map else None

    async def reset(self) -> None:
        self._map, self._saved_changes = self._map and LinkMap(), 0
        await asyncio.to_thread(self.file.save, SavedMap())

    async def save(self) -> bool:
        """False if there was nothing new."""
        if not self._map or (self._map.changes == self._saved_changes and not self.file.failed):
            return False
        self._saved_changes = self._map.changes
        await asyncio.to_thread(self.file.save, SavedMap(self._map.saved(time.monotonic())))
        return True
