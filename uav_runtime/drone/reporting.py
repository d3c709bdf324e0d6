"""Describes the running daemon, for `status`, the edge and the ground station."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from uav_runtime.common.diagnosis import OUTBOX_LOST, Diagnosis
from uav_runtime.drone.backlog.arrivals import Arrivals
from uav_runtime.drone.backlog.progress import LATE, BacklogProgress
from uav_runtime.drone.capture.last_picture import described
from uav_runtime.drone.capture.placing import Placer
from uav_runtime.drone.delivery.log_shipping import LogShipping
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND
from uav_runtime.drone.intake import Intake
from uav_runtime.drone.links.budget import budget_fault
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.drone.offers.follower import Follower
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.drone.policy.learner import FlightLearner
from uav_runtime.drone.sensors.autopilot.readings import Flight, GroundStatus
from uav_runtime.drone.sensors.lte import LteSignal
from uav_runtime.drone.sensors.sensing import Sensing
from uav_runtime.drone.sensors.wifi import WifiSignal
from uav_runtime.drone.sources.folder.watcher import Watcher
from uav_runtime.drone.sources.stream.camera import StreamCamera
from uav_runtime.drone.status import (
    BacklogStatus,
    BudgetStatus,
    DeliveryStatus,
    LinksStatus,
    LteStatus,
    RoutingStatus,
    Status,
    TaskCounts,
    WatchStatus,
    WifiStatus,
    WorkloadStatus,
)
from uav_runtime.protocol.condition import Condition, FollowingCondition, LinkCondition, Steady
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.routing.runtimes import RunTimes
from uav_runtime.routing.senses import MBPS

RATE_STALE_S = 60.0
FLICKER_S = 10.0  # a shorter loss of the edge is not worth a pilot's attention
# The edge is told that a link is down, or that all is on the card, only once it has been so for this long.
DOWN_S, SETTLED_S = 1.5, 2.0
# Faults that the pilot must see, in words short enough for a ground station's status text.
PILOT_WARNINGS = {
    "camera.blind": "{message}",
    "model.unusable": "Routing model unusable: fixed rule",
    "camera.clock": "Camera clock: pictures have no position",
    "camera.open": "Camera not found: no pictures",
    "camera.stalled": "Camera stalled: no pictures",
    "camera.ended": "Camera stream ended: no pictures",
    "camera.size": "Camera changed its picture size",
    "backlog.full": "Card full: pictures are being missed",
    LATE: "Ground is examined late: fly slower",
    OUTBOX_LOST: "Outbox full: unsent finds are going",
}


def _rate_mbps(uplink: Uplink | None, now: float) -> float | None:
    return round(uplink.link.rate.bps(now) / MBPS, 2) if uplink and uplink.link.up else None


def _budget(uplink: Uplink | None) -> BudgetStatus | None:
    if uplink is None or uplink.config.budget_mb is None:
        return None
    budget, period = uplink.budget, uplink.budget.usage.period
    since = None if period in ("", "all") else period
    return BudgetStatus(uplink.config.budget_mb, round(budget.used / 1e6, 3), round(budget.left_pct, 1), since)


def _link(uplink: Uplink | None, now: float) -> dict[str, Any]:
    if uplink is None:
        return {}
    uplink.count()
    link = uplink.link
    return {
        "configured": True,
        "up": link.up,
        "interface": uplink.config.interface,
        "rate_mbps": _rate_mbps(uplink, now) if now - link.rate.sampled_at < RATE_STALE_S else None,
        "rtt_ms": round(link.rtt_s * 1000, 2) if link.up else None,
        "loss_pct": round(link.loss * 100, 2) if link.up and link.loss is not None else None,
        "bytes_sent": uplink.bytes_sent,
        "bytes_received": uplink.bytes_received,
        "queued": len(link.queue),
        "budget": _budget(uplink),
    }


@dataclass
class Reporter:
    name: str
    started_at: float
    uplinks: Uplinks
    sensing: Sensing
    placer: Placer
    intake: Intake
    run_times: Mapping[tuple[str, int], RunTimes]
    policy: ActivePolicy
    learner: FlightLearner
    progress: BacklogProgress
    arrivals: Arrivals
    watcher: Watcher | None
    camera: Callable[[], StreamCamera | None]
    outbox: Outbox
    shipping: LogShipping
    follower: Follower
    faults: Callable[[], list[Diagnosis]]
    _settled: Steady = field(default_factory=lambda: Steady(SETTLED_S))
    _down: dict[int, Steady] = field(default_factory=lambda: {route: Steady(DOWN_S) for route in (WIFI, LTE)})

    def status(self) -> Status:
        now, sensing, intake, policy, outbox = time.monotonic(), self.sensing, self.intake, self.policy, self.outbox
        watcher, backlog = self.watcher, self._backlog()
        waiting = intake.pending or backlog.pictures or intake.recorder.waiting  # The edge must hear that none wait.
        all_examined = not waiting and (watcher is None or watcher.finished)
        return Status(
            drone=self.name,
            pid=os.getpid(),
            uptime_s=round(now - self.started_at, 1),
            routing=RoutingStatus(policy.policy, str(policy.path), policy.actor.hash if policy.actor else None),
            links=self._links(now),
            flight=sensing.flight(now) or Flight(),
            position=sensing.position_at(now),
            picture=described(self.placer.last_tags),
            sensors=sensing.status(now),
            energy=sensing.meter.status(),
            tasks=TaskCounts(
                submitted=intake.submitted,
                pending=intake.pending,
                **{name: intake.statuses[name] for name in ("ok", "expired", "dropped", "failed")},
                routes={name: intake.routes[name] for name in ROUTE_NAMES},
            ),
            workloads={name: self._workload(name) for name in self.intake.infos},
            learning=self.learner.status(),
            watch=watcher.status() if watcher else WatchStatus(),
            delivery=DeliveryStatus(
                all_delivered=bool(self.uplinks) and outbox.all_delivered and all_examined,
                pending=outbox.pending,
                pending_finds=outbox.pending_finds,
                discarded=sum(outbox.discarded),
                discarded_finds=outbox.discarded[FIND],
                log_pending_bytes=self.shipping.pending_bytes,
            ),
            faults=self.faults(),
            camera=camera.status() if (camera := self.camera()) else None,
            backlog=backlog,
            following=self.follower.status(),
        )

    def condition(self, now: float) -> Condition:
        """Call it regularly, since it leaves out what is only a flicker."""
        backlog, flight, parked = self._backlog(), self.sensing.flight(now) or Flight(), self.sensing.parked(now)
        following = self.follower.status()
        return Condition(
            at_s=round(now - self.started_at, 3),
            position=self.sensing.position_at(now),
            links={uplink.name: self._link_condition(uplink, now) for uplink in self.uplinks},
            flying=None if parked is None else not parked,
            battery_pct=None if flight.battery_pct is None else round(flight.battery_pct),
            backlog=backlog.pictures,
            unsent_finds=self.outbox.pending_finds,
            settled=self._settled.update(backlog.safe_to_switch_off, now),
            workloads={name: info.made_by(name) for name, info in self.intake.infos.items()},
            actor=self.policy.actor.hash if self.policy.actor else None,
            following=FollowingCondition(following.state, str(following)),
            faults=self.faults(),
        )

    def _link_condition(self, uplink: Uplink, now: float) -> LinkCondition:
        down = self._down[uplink.route].update(not uplink.link.up, now) or not uplink.link.connected
        return LinkCondition(not down, None if uplink.config.budget_mb is None else uplink.budget.left // 1e6)

    def _backlog(self) -> BacklogStatus:
        watcher = self.watcher
        settled = not self.intake.pending and self.outbox.settled and (watcher is None or watcher.settled)
        return self.progress.status(self.arrivals.unplaced + (watcher.unplaced if watcher else 0), settled)

    def ground_status(self) -> GroundStatus:
        now, uplinks = time.monotonic(), self.uplinks
        warnings = {fault.code: fault.message for each in uplinks if (fault := budget_fault(each.name, each.budget))}
        heard_at = max((uplink.link.heard_at for uplink in uplinks), default=now)
        if not any(uplink.link.up for uplink in uplinks) and now - max(heard_at, self.started_at) > FLICKER_S:
            warnings["edge.lost"] = "No link to the edge: working on board"
        failures = {fault.code: fault.message for fault in self.faults() if fault.level == "fail" or fault.code == LATE}
        texts = [text.format(message=failures[code]) for code, text in PILOT_WARNINGS.items() if code in failures]
        warnings |= {text: text for text in texts}  # A fault in other words is news to the pilot.
        budget = _budget(uplinks.by_route.get(LTE))
        return GroundStatus(
            route=self.intake.last_route,
            wifi_mbps=_rate_mbps(uplinks.by_route.get(WIFI), now),
            lte_mbps=_rate_mbps(uplinks.by_route.get(LTE), now),
            lte_left_pct=budget.left_pct if budget else None,
            warnings=warnings,
        )

    def _links(self, now: float) -> LinksStatus:
        wifi, lte = self.sensing.wifi.fresh(now) or WifiSignal(), self.sensing.modem.fresh(now) or LteSignal()
        on_wifi, on_lte = (_link(self.uplinks.by_route.get(route), now) for route in (WIFI, LTE))
        return LinksStatus(
            WifiStatus(**on_wifi, rssi_dbm=wifi.rssi_dbm, bitrate_mbps=wifi.bitrate_mbps, tx_failed=wifi.tx_failed),
            LteStatus(
                **on_lte, rsrq_db=lte.rsrq_db, rsrp_dbm=lte.rsrp_dbm, sinr_db=lte.sinr_db, technology=lte.technology
            ),
        )

    def _workload(self, name: str) -> WorkloadStatus:
        """Its run times are those of the size of picture that was run last."""
        sizes = [times for (workload, _), times in self.run_times.items() if workload == name]
        times = max(sizes, key=lambda each: max(each.local_at, each.edge_at), default=RunTimes(0.0))
        info, at_edge = self.intake.infos[name], self.uplinks.compare_workloads()[0].get(name)
        deadline_s, made_by = self.intake.deadlines_s[name], info.made_by(name)
        return WorkloadStatus(info.model_hash, deadline_s, at_edge, times.local_s, times.edge_s, info.provider, made_by)
