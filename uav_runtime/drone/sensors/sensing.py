"""All of the drone's sensors. Reading them never waits for a device."""

from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.result import Position
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.sensors.autopilot.link import Autopilot
from uav_runtime.drone.sensors.autopilot.readings import Flight, GroundStatus
from uav_runtime.drone.sensors.energy.meter import EnergyMeter
from uav_runtime.drone.sensors.latest import LatestReading, SensorStatus
from uav_runtime.drone.sensors.lte import LteSignal, watch_modem
from uav_runtime.drone.sensors.wifi import WifiSignal, watch_wifi
from uav_runtime.ground.geodesy import Base
from uav_runtime.routing.link_map.course import Course
from uav_runtime.routing.senses import Senses

STALE_S = 5.0  # five missed readings
GROUND_M, STILL_MPS = 2.0, 0.5  # The height and the speed of a drone on the ground wander less.


class Sensing:
    def __init__(
        self, config: DroneConfig, ground_status: Callable[[], GroundStatus], before: "Sensing | None"
    ) -> None:
        """A reload passes the old sensors as `before`. If `[mavlink]` is unchanged, the autopilot keeps its track."""
        self.wifi = LatestReading[WifiSignal](STALE_S)
        self.modem = LatestReading[LteSignal](STALE_S)
        self.meter = EnergyMeter(config.board, Path(config.state_dir))
        self.autopilot: Autopilot | None = Autopilot(config.mavlink, ground_status) if config.mavlink else None
        if before and before._config.mavlink == config.mavlink:
            self.autopilot = before.autopilot
        self._config: DroneConfig = config
        self._readings: dict[str, LatestReading[Any]] = {}
        if self.autopilot:
            self.autopilot.base = config.base
            self._readings["autopilot"] = self.autopilot.latest

    def drivers(self, interface_changed: Callable[[str, bool], None]) -> Iterator[Coroutine[Any, Any, None]]:
        links = self._config.links
        yield self.meter.run()
        if self.autopilot:
            yield self.autopilot.run()
        if links.wifi and links.wifi.interface:
            self._readings["wifi"] = self.wifi
            yield watch_wifi(links.wifi.interface, self.wifi)
        if links.lte and links.lte.modem:
            self._readings["modem"] = self.modem
            yield watch_modem(links.lte.modem, self.modem, links.lte.interface)
        if names := {link.interface for link in links.by_route().values() if link.interface}:
            from uav_runtime.drone.sensors.interfaces import watch_interfaces  # pyroute2 takes 9 MiB

            yield watch_interfaces(names, interface_changed)

    def edge_is_at(self, base: Base | None) -> None:
        """The drone's own `[base]` outranks the edge's."""
        if self.autopilot:
            self.autopilot.base = self._config.base or base

    def flight(self, now: float) -> Flight | None:
        return self.autopilot.latest.fresh(now) if self.autopilot else None

    def parked(self, now: float) -> bool | None:
        """Whether it is disarmed, and stands still at home's height. None if no autopilot says."""
        if self.autopilot is None or (armed := self.autopilot.armed(now)) is None:
            return None
        flight = self.flight(now) or Flight()
        return not armed and abs(flight.height_m or 0.0) < GROUND_M and (flight.speed_mps or 0.0) < STILL_MPS

    def position_at(self, at: float) -> Position | None:
        return self.autopilot.position_at(at) if self.autopilot else None

    def course(self, now: float) -> Course | None:
        return self.autopilot.course(now) if self.autopilot else None

    def senses(self, now: float) -> Senses:
        flight = self.flight(now) or Flight()
        wifi, lte = self.wifi.fresh(now) or WifiSignal(), self.modem.fresh(now) or LteSignal()
        return Senses(
            distance_m=flight.distance_m,
            height_m=flight.height_m,
            speed_mps=flight.speed_mps,
            rssi_dbm=wifi.rssi_dbm,
            rsrq_db=lte.rsrq_db,
            rsrp_dbm=lte.rsrp_dbm,
            sinr_db=lte.sinr_db,
        )

    def status(self, now: float) -> dict[str, SensorStatus]:
        return {name: latest.status(now) for name, latest in self._readings.items()}

    def faults(self) -> list[Diagnosis]:
        found = [latest.fault for latest in self._readings.values() if latest.fault]
        return found + [diagnosis for diagnosis in self.meter.diagnoses() if diagnosis.level != "ok"]
