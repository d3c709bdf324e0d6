"""Decides which autopilot on the link is ours, and whether it is safe to send under its system id."""

import math

from pymavlink.dialects.v20 import common as mavlink

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.config.autopilot import GCS_SYSTEM_ID
from uav_runtime.drone.sensors.autopilot.wire import Message

SETTLE_S = 1.5  # heartbeats come at 1 Hz, so by then everyone on the link has been heard
GONE_AFTER_S = 5.0
# MAV_TYPEs that may name an autopilot without being a vehicle: antenna tracker, onboard computer, gimbal, ADS-B, camera
_NOT_VEHICLES = (5, 18, 26, 27, 30)


class VehiclePicker:
    def __init__(self, system_id: int | None) -> None:
        self.source: tuple[int, int] | None = None  # system and component of the autopilot being followed
        self.trusted = False  # whether that one is known to be ours; it stays so while the link is down
        self.speaks_v1 = False
        self._system_id = system_id
        self._since_s = math.inf
        self._confirmed: int | None = None
        self._vehicles: dict[int, float] = {}  # system id -> last heartbeat
        self._heard_together: set[int] = set()  # system ids of vehicles that shared the link
        self._ground_stations = {GCS_SYSTEM_ID}  # kept for good: using a silent one's id would mask its failsafe
        self._heard_anyone = False

    def heartbeat(self, message: Message, now_s: float) -> None:
        system, component = source = message.get_srcSystem(), message.get_srcComponent()
        self._heard_anyone = True
        if message.type == mavlink.MAV_TYPE_GCS:
            self._ground_stations.add(system)
            return
        if message.autopilot == mavlink.MAV_AUTOPILOT_INVALID or message.type in _NOT_VEHICLES or system == 0:
            return
        before_s = self._vehicles.get(system, -math.inf)
        # Alternating heartbeats come from two vehicles. One whose id was changed never returns to the old id.
        if now_s - before_s <= GONE_AFTER_S:
            others = [other for other, at_s in self._vehicles.items() if other != system and at_s >= before_s]
            self._heard_together.update([system, *others] if others else ())
        self._vehicles[system] = now_s
        if self._system_id in (None, system) and source != self.source:
            if self.source is not None and self.source[0] == system:
                follow = component == mavlink.MAV_COMP_ID_AUTOPILOT1
            else:
                follow = self.source is None or (
                    self.source[0] not in self._live(now_s) and system not in self._heard_together
                )
            if follow:
                self.source, self._since_s, self.trusted = source, now_s, False
        if source == self.source:
            self.speaks_v1 = message.get_msgbuf()[0] == mavlink.PROTOCOL_MARKER_V1

    def update(self, now_s: float) -> None:
        """Decide whether the autopilot being followed is ours."""
        if self.source is None:
            return
        system = self.source[0]
        alone = self._live(now_s) <= {system}
        if alone and system not in self._heard_together and now_s - self._since_s >= SETTLE_S:
            self._confirmed = system
        self.trusted = self._system_id is not None or (alone and system == self._confirmed)

    def sender_id(self, now_s: float) -> int | None:
        """The system id to send under: that of our vehicle, once heard, unless a ground station shares it."""
        if self.source is None or not self.trusted or now_s - self._since_s < SETTLE_S:
            return None
        return None if self.source[0] in self._ground_stations else self.source[0]

    def wake_up_id(self) -> int | None:
        """The configured id, for opening a link whose far end stays silent until it hears MAVLink."""
        return None if self._heard_anyone else self._system_id

    def fault(self, now_s: float) -> Diagnosis | None:
        live = self._live(now_s)
        system = self.source[0] if self.source else self._system_id
        if system in self._ground_stations:
            return Diagnosis(
                "autopilot.gcs_id",
                "fail",
                f"system id {system} is a ground station's, so nothing is sent on this link",
                "give the vehicle an id of its own (SYSID_THISMAV or MAV_SYS_ID), and use that as mavlink.system_id",
            )
        if self._system_id is None and not self.trusted and live and (len(live) > 1 or live & self._heard_together):
            return Diagnosis(
                "autopilot.ambiguous",
                "fail",
                f"several vehicles share the link (system ids {_listed(live | self._heard_together)})",
                "set mavlink.system_id to this drone's",
            )
        if self.source is None and live:
            return Diagnosis(
                "autopilot.system_id",
                "fail",
                f"no vehicle has system id {system}; heard {_listed(live)}",
                "correct mavlink.system_id",
            )
        return None

    def _live(self, now_s: float) -> set[int]:
        return {system for system, at_s in self._vehicles.items() if now_s - at_s <= GONE_AFTER_S}


def _listed(ids: set[int]) -> str:
    return ", ".join(map(str, sorted(ids)))
