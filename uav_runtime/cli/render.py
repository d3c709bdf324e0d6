"""Status and diagnoses as text for a terminal."""

from typing import Any

import click
import msgspec

from uav_runtime.cli.common import printable
from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.status import BacklogStatus, CameraStatus, LinkStatus, Status, WatchStatus
from uav_runtime.routing.link_map.status import RadioMapStatus

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def diagnosis_text(diagnosis: Diagnosis) -> str:
    level = click.style(f"{diagnosis.level:<5}", fg=_COLOURS[diagnosis.level])
    text = f"{level} {diagnosis.code:<22} {printable(diagnosis.message)}"
    return text + (f"\n{'':<29}fix: {printable(diagnosis.fix)}" if diagnosis.fix else "")


def known_figures(*figures: tuple[str, object]) -> list[str]:
    return [form.format(value) for form, value in figures if value is not None]


def _link(link: LinkStatus, *signal: tuple[str, object]) -> list[str]:
    if not link.configured:
        return ["not configured"]
    parts = ["up" if link.up else "DOWN"]
    parts += known_figures(
        ("{:.1f} Mbit/s", link.rate_mbps), ("{:.0f} ms", link.rtt_ms), ("{:.1f} % loss", link.loss_pct), *signal
    )
    parts.append(f"{link.bytes_sent / 1e6:.1f} MB sent")
    if budget := link.budget:
        parts.append(f"{budget.left_pct:.0f} % of {budget.limit_mb:g} MB left")
    return parts


def _radio_map(radio: RadioMapStatus) -> list[str]:
    if not radio.places:
        return []
    return known_figures(
        ("{} places", radio.places),
        ("{} dead", radio.dead or None),
        ("{} from the fleet", radio.from_fleet or None),
        ("{} from earlier flights", radio.from_earlier or None),
        ("trust {:.0%}", radio.trust),
        ("{:.1f} Mbit/s ahead", radio.ahead_mbps),
        ("dead in {:.0f} s", radio.dead_in_s or None),
        ("back in {:.0f} s", radio.back_in_s),
    )


def _watch(watch: WatchStatus) -> list[str]:
    if watch == WatchStatus():
        return []
    parts = [f"{watch.done} done", f"{watch.failed} of them failed", f"{watch.pending} pending"]
    return parts + known_figures(
        ("{} missed", watch.missed or None), ("{} other files passed over", watch.passed_over or None)
    )


def _camera(camera: CameraStatus) -> list[str]:
    size = f"{camera.width} x {camera.height}" if camera.width else None
    return known_figures(
        ("{}", camera.source),
        ("{}", size),
        ("{:.3g} frames/s", camera.fps),
        (f"{{}} of {camera.frames} frames picked", camera.picked),
        ("{} of them missed", camera.missed or None),
        ("{} kept", camera.kept),
        ("{} gaps", camera.gaps or None),
        ("reopened {} times", camera.reopened or None),
    )


def _backlog(backlog: BacklogStatus) -> list[str]:
    needs_s = backlog.needs_s if backlog.pictures else None
    parts = known_figures(
        ("{} waiting", backlog.pictures),
        ("{} of them first looks", backlog.first_looks or None),
        ("{} late" + f" ({backlog.late_m2 / 1e4:.2g} ha)" * bool(backlog.late_m2), backlog.late or None),
        ("needs about {}", (needs_s and (f"{needs_s:.0f} s" if needs_s < 90 else f"{needs_s / 60:.0f} min")) or None),
        ("{} missed", backlog.missed or None),
        ("room for {:.0f} MB more", backlog.room_mb),
    )
    return [*parts, "safe to switch off" if backlog.safe_to_switch_off else "NOT yet safe to switch off"]


def _results(status: Status) -> list[str]:
    delivery = status.delivery
    if delivery.all_delivered:
        return ["all delivered"]
    return known_figures(
        ("{} still to examine", status.backlog.pictures + status.tasks.pending or None),
        (f"{{}} to send, {delivery.pending_finds} of them finds", delivery.pending or None),
        ("{} discarded unsent", delivery.discarded or None),
    )


def status_text(state: dict[str, Any]) -> str:
    status = msgspec.convert(state, Status)
    wifi, lte, flight, tasks, energy = status.links.wifi, status.links.lte, status.flight, status.tasks, status.energy
    routing, mapped = status.routing, status.learning.map
    rows = {
        "routing": [routing.policy, f"model {routing.model_hash or 'unusable'}"],
        "wifi": _link(wifi, ("RSSI {:.0f} dBm", wifi.rssi_dbm)),
        "lte": _link(
            lte, ("RSRP {:.0f} dBm", lte.rsrp_dbm), ("RSRQ {:.0f} dB", lte.rsrq_db), ("SINR {:.0f} dB", lte.sinr_db)
        ),
        "flight": known_figures(
            (f"{{:.0f}} m from {flight.origin}", flight.distance_m),
            ("{:.0f} m high", flight.height_m),
            ("{:.1f} m/s", flight.speed_mps),
            ("battery {:.0f} %", flight.battery_pct),
        )
        or ["unknown"],
        "stale": [
            name + (" (never read)" if sensor.age_s is None else f" (last read {sensor.age_s:.0f} s ago)")
            for name, sensor in status.sensors.items()
            if not sensor.fresh
        ],
        "energy": [energy.source, f"{energy.busy_w:.1f} W when busy", *["emulated board"] * energy.emulated],
        "tasks": [f"{getattr(tasks, name)} {name}" for name in ("ok", "expired", "dropped", "failed", "pending")],
        "routes": [f"{count} {name}" for name, count in tasks.routes.items()],
        "learning": status.learning.summary(),
        **{f"{name} map": _radio_map(radio) for name, radio in (mapped.radios if mapped else {}).items()},
        "watch": _watch(status.watch),
        "camera": _camera(status.camera) if status.camera else [],
        "backlog": _backlog(status.backlog),
        "results": _results(status),
        "following": [] if status.following.state == "off" else [str(status.following)],
    }
    lines = [f"{status.drone}, up {status.uptime_s:.0f} s"]
    lines += [f"{name:<9} {', '.join(parts)}" for name, parts in rows.items() if parts]
    for name, workload in status.workloads.items():
        known = known_figures(
            ("{}", workload.provider),
            ("{:.3g} s on board", workload.local_s),
            ("{:.3g} s at the edge", workload.edge_s),
            ('named "{}"', workload.made_by),
        )
        lines.append("workload  " + ", ".join([name, f"edge's copy {workload.edge or 'unknown'}", *known]))
    return "\n".join([*map(printable, lines), *map(diagnosis_text, status.faults)])
