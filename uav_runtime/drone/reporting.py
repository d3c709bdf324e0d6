"""Describes the running daemon, for `status` and for the ground station."""

import os
import time
from typing import TYPE_CHECKING, Any

from uav_runtime.common.diagnosis import Diagnosis, compare_workloads
from uav_runtime.drone import status
from uav_runtime.drone.delivery.record_queue import FIND
from uav_runtime.drone.links.budget import budget_fault
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.sensors.autopilot.readings import Flight, GroundStatus
from uav_runtime.drone.sensors.lte import LteSignal
from uav_runtime.drone.sensors.wifi import WifiSignal
from uav_runtime.drone.sources.folder.watcher import Watcher
from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_runtime.routing.senses import MBPS

if TYPE_CHECKING:
    from uav_runtime.drone.daemon import Daemon

RATE_STALE_S = 60.0
FLICKER_S = 10.0  # a shorter loss of the edge is not worth a pilot's attention


def _rate_mbps(uplink: Uplink | None, now: float) -> float | None:
    return round(uplink.link.rate.bps(now) / MBPS, 2) if uplink and uplink.link.up else None


def _budget(uplink: Uplink | None) -> status.BudgetStatus | None:
    if uplink is None or uplink.config.budget_mb is None:
        return None
    budget, period = uplink.budget, uplink.budget.usage.period
    since = None if period in ("", "all") else period
    return status.BudgetStatus(uplink.config.budget_mb, round(budget.used / 1e6, 3), round(budget.left_pct, 1), since)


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


def _compared(daemon: "Daemon") -> tuple[dict[str, str], list[Diagnosis]]:
    """Each link may have an edge of its own, and then the worst of them counts."""
    welcomes = [uplink.welcome for uplink in daemon.engine.uplinks.values() if uplink.welcome]
    reached = [uplink.welcome for uplink in daemon.engine.uplinks.values() if uplink.welcome and uplink.connection]
    compared = [compare_workloads(daemon.engine.fingerprints, welcome.workloads) for welcome in reached or welcomes]
    return max(compared, key=lambda each: len(each[1]), default=({}, []))


def faults(daemon: "Daemon") -> list[Diagnosis]:
    uplinks, reload_error = daemon.engine.uplinks.values(), daemon.reloading.error
    found = [
        Diagnosis("config.reload", "warn", reload_error, "correct it, and reload again") if reload_error else None,
        daemon.active_policy.fault,
        *(budget_fault(uplink.name, uplink.budget) for uplink in uplinks),
        *(uplink.fault for uplink in uplinks if uplink.budget.left),
        *_compared(daemon)[1],
        *daemon.sensing.faults(),
        *(daemon.watcher.faults() if daemon.watcher else ()),
        daemon.placer.fault,
        *daemon.recorder.writer.faults(),
        *daemon.memory.faults(),
        *daemon.outbox.faults(),
        daemon.courier.exchange.fault,
        daemon.shipping.exchange.fault,
        daemon.mesh.fault,
        daemon.mesh.twin_fault,
        *daemon.learner.faults(),
    ]
    return [fault for fault in found if fault]


def _workloads(daemon: "Daemon") -> dict[str, status.WorkloadStatus]:
    engine, verdicts = daemon.engine, _compared(daemon)[0]
    described = {}
    for name, info in engine.workers.infos.items():
        bands = [times for (workload, _), times in engine.router.run_times.items() if workload == name]
        times = max(bands, key=lambda each: max(each.local_at, each.edge_at), default=None)
        local_s, edge_s = (times.local_s, times.edge_s) if times else (None, None)
        deadline_s = daemon.intake.deadlines_s[name]
        described[name] = status.WorkloadStatus(
            info.model_hash, deadline_s, verdicts.get(name), local_s, edge_s, info.provider
        )
    return described


def _watch(watcher: Watcher) -> status.WatchStatus:
    counts = watcher.ledger.counts
    return status.WatchStatus(counts.done, watcher.pending, counts.failed, counts.missed, watcher.passed_over)


def describe(daemon: "Daemon") -> status.Status:
    now = time.monotonic()
    engine, sensing, intake, active_policy = daemon.engine, daemon.sensing, daemon.intake, daemon.active_policy
    wifi, lte = sensing.wifi.fresh(now) or WifiSignal(), sensing.modem.fresh(now) or LteSignal()
    links = status.LinksStatus(
        status.WifiStatus(
            **_link(engine.uplinks.get(WIFI), now),
            rssi_dbm=wifi.rssi_dbm,
            bitrate_mbps=wifi.bitrate_mbps,
            tx_failed=wifi.tx_failed,
        ),
        status.LteStatus(
            **_link(engine.uplinks.get(LTE), now),
            rsrq_db=lte.rsrq_db,
            rsrp_dbm=lte.rsrp_dbm,
            sinr_db=lte.sinr_db,
            technology=lte.technology,
        ),
    )
    watcher, outbox = daemon.watcher, daemon.outbox
    all_examined = not intake.pending and (watcher is None or watcher.finished)
    return status.Status(
        drone=daemon.name,
        pid=os.getpid(),
        uptime_s=round(now - daemon.recorder.started_at, 1),
        routing=status.RoutingStatus(
            active_policy.policy, str(active_policy.path), active_policy.actor.hash if active_policy.actor else None
        ),
        links=links,
        flight=sensing.flight(now) or Flight(),
        position=sensing.position_at(now),
        sensors=sensing.status(now),
        energy=sensing.meter.status(),
        tasks=status.TaskCounts(
            submitted=intake.submitted,
            pending=intake.pending,
            **{name: intake.statuses[name] for name in ("ok", "expired", "dropped", "failed")},
            routes={name: intake.routes[name] for name in ROUTE_NAMES},
        ),
        workloads=_workloads(daemon),
        learning=daemon.learner.status(),
        watch=_watch(watcher) if watcher else status.WatchStatus(),
        delivery=status.DeliveryStatus(
            all_delivered=bool(engine.uplinks) and outbox.all_delivered and all_examined,
            pending=outbox.pending,
            pending_finds=outbox.pending_finds,
            discarded=sum(outbox.discarded),
            discarded_finds=outbox.discarded[FIND],
            log_pending_bytes=daemon.shipping.pending_bytes,
        ),
        faults=faults(daemon),
    )


def ground_status(daemon: "Daemon") -> GroundStatus:
    now, uplinks = time.monotonic(), daemon.engine.uplinks
    warnings = {
        fault.code: fault.message for uplink in uplinks.values() if (fault := budget_fault(uplink.name, uplink.budget))
    }
    heard_at = max((uplink.link.heard_at for uplink in uplinks.values()), default=now)
    cut_off = not any(uplink.link.up for uplink in uplinks.values())
    if cut_off and now - max(heard_at, daemon.recorder.started_at) > FLICKER_S:
        warnings["edge.lost"] = "No link to the edge: working on board"
    if daemon.active_policy.fault:
        warnings[daemon.active_policy.fault.code] = "Routing model unusable: fixed rule"
    if daemon.placer.fault and daemon.placer.fault.level == "fail":
        warnings[daemon.placer.fault.code] = "Camera clock: pictures have no position"
    if daemon.outbox.discarded[FIND]:
        warnings["results.discarded"] = "Outbox full: unsent finds are going"
    budget = _budget(uplinks.get(LTE))
    return GroundStatus(
        route=daemon.intake.last_route,
        wifi_mbps=_rate_mbps(uplinks.get(WIFI), now),
        lte_mbps=_rate_mbps(uplinks.get(LTE), now),
        lte_left_pct=budget.left_pct if budget else None,
        warnings=warnings,
    )
