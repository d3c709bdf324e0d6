"""Says how each drone is, whether it is ready to fly, and whether it is safe to switch off."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.release import RELEASE
from uav_runtime.edge.fleet.known import KnownDrone
from uav_runtime.edge.fleet.view import DEVICES, DroneState, FleetDrone, Judgement, duration
from uav_runtime.protocol.condition import SILENT_S, Condition
from uav_runtime.report.records.namesakes import COPY_FIX

BEATLESS_SILENT_S = 20.0  # An idle drone of release 0.1.0 is heard on LTE only every 15 s.
REFUSED_SILENT_S = 45.0  # One that is refused dials on LTE every 30 s.
LONG_SILENT_S = 43_200.0  # A drone that was last heard on another day is no longer news.
CLOCK_STEP_S = 1.0
LOW_BATTERY_PCT, SPENT_BATTERY_PCT = 30, 15
# Besides every failure, these warnings keep a drone from being ready.
GROUNDING = ("battery.", "wifi.edge", "lte.edge", "autopilot.gps", "autopilot.streams", "autopilot.waiting")


def describe_all(
    known: Mapping[str, KnownDrone], names: Iterable[str], now_s: float, listening: bool = True
) -> list[FleetDrone]:
    """An edge that is not `listening` hears nobody, however lately it did."""
    return [describe(name, known.get(name), now_s, listening) for name in sorted(names, key=_by_number)]


def describe(name: str, known: KnownDrone | None, now_s: float, listening: bool = True) -> FleetDrone:
    if known is None:
        unknown = Judgement("unknown", "the edge has never heard it")
        return FleetDrone(name=name, state="never_heard", ready=unknown, safe_to_switch_off=unknown)
    ago_s, said = _age_s(known.heard_s, now_s), known.condition or Condition()
    state = _state(known, ago_s) if listening else "silent"
    faults = _faults(known, said, state, ago_s)
    return FleetDrone(
        name=name,
        state=state,
        heard_s_ago=ago_s,
        run=known.run,
        release=known.release,
        position=known.position,
        position_age_s=_age_s(known.position_s, now_s) if known.position else None,
        flying=said.flying,
        links=said.links if state == "heard" else {link: replace(its, up=None) for link, its in said.links.items()},
        battery_pct=said.battery_pct,
        backlog=said.backlog,
        unsent_finds=said.unsent_finds,
        workloads=said.workloads,
        actor=said.actor,
        following=said.following,
        faults=faults,
        ready=_ready(known, said, state, faults),
        safe_to_switch_off=_safe(known, said, state),
    )


def _by_number(text: str) -> list[str]:
    """So that drone-2 comes before drone-10, and release 0.9 before 0.10."""
    return [part.zfill(64) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def _age_s(then_s: float, now_s: float) -> float | None:
    """None if the edge's clock has been set back since."""
    return round(max(now_s - then_s, 0.0), 1) if now_s - then_s > -CLOCK_STEP_S else None


def _state(known: KnownDrone, ago_s: float | None) -> DroneState:
    patience_s = REFUSED_SILENT_S if known.unserved else SILENT_S if known.beats else BEATLESS_SILENT_S
    return "silent" if ago_s is None or ago_s > patience_s else "refused" if known.unserved else "heard"


def _faults(known: KnownDrone, said: Condition, state: DroneState, ago_s: float | None) -> list[Diagnosis]:
    faults = [_silence(said, ago_s)] if state == "silent" else []
    if known.unserved:
        faults.append(_release_fault(known.release, known.unserved))
    if said.battery_pct is not None and said.battery_pct <= LOW_BATTERY_PCT:
        message, spent = f"Battery is low: {said.battery_pct:.0f} %", said.battery_pct <= SPENT_BATTERY_PCT
        faults.append(Diagnosis("battery.low", "fail" if spent else "warn", message, "land, and change it"))
    own = {fault.code: fault for fault in said.faults}
    if state == "heard":
        faults += [_link_fault(link, own.get(f"{link}.edge")) for link, its in said.links.items() if not its.up]
        if known.twin:
            faults.append(Diagnosis("fleet.twin", "fail", "Another aircraft is connected under its name", COPY_FIX))
        if known.backlog_growth:
            message = f"Backlog is growing: {said.backlog:,} pictures, {known.backlog_growth:,} more in a minute"
            faults.append(Diagnosis("backlog.growing", "warn", message, "fly slower, or within Wi-Fi range"))
    faults += [_naming_device(each) for each in said.faults if each.code not in ("wifi.edge", "lte.edge", "fleet.twin")]
    if state == "silent" and (said.flying is False or (ago_s or 0.0) > LONG_SILENT_S):  # It is probably switched off.
        faults = [replace(fault, level="warn") for fault in faults]
    return sorted(faults, key=lambda fault: fault.level != "fail")


def _silence(said: Condition, ago_s: float | None) -> Diagnosis:
    message = "Silent" if ago_s is None else f"Silent for {duration(ago_s)}"
    if said.flying is False:
        return Diagnosis("drone.silent", "fail", f"{message}, on the ground", "switch it on, or check its radios")
    radios = " or ".join(DEVICES.get(link, link) for link in said.links) or "any radio"
    message += f"{', in flight' if said.flying else ''}: nothing comes over {radios}"
    return Diagnosis("drone.silent", "fail", message, "ask its pilot. Out of range, it keeps its finds on board")


def _release_fault(release: str, why: str) -> Diagnosis:
    newer = _by_number(release) > _by_number(RELEASE)
    fix = f"install release {release} on the edge" if newer else f"install the edge's release, {RELEASE}, on it"
    message = f"The edge cannot serve its release, {release}: {why}"
    return Diagnosis("fleet.release", "fail", message, f"{fix}. Its finds wait on its card until then")


def _link_fault(link: str, cause: Diagnosis | None) -> Diagnosis:
    """Only a warning, since the other radio is working."""
    message = f"{DEVICES.get(link, link)} is down" + (f": {cause.message}" if cause else "")
    return Diagnosis(f"{link}.edge", "warn", message, cause.fix if cause else None)


def _naming_device(fault: Diagnosis) -> Diagnosis:
    device, message = DEVICES.get(fault.code.partition(".")[0]), fault.message
    if device and not message.casefold().startswith(device.casefold()):
        return replace(fault, message=f"{device}: {message}")
    return replace(fault, message=message[:1].upper() + message[1:])


def _not_said(known: KnownDrone, state: DroneState) -> Judgement:
    if state != "heard":
        return Judgement("unknown", "it is silent" if state == "silent" else "the edge cannot serve it")
    why = "it has not said yet" if known.beats else f"release {known.release} does not say: run `status` on it"
    return Judgement("unknown", why)


def _ready(known: KnownDrone, said: Condition, state: DroneState, faults: list[Diagnosis]) -> Judgement:
    grounding = [fault.message for fault in faults if fault.level == "fail" or fault.code.startswith(GROUNDING)]
    if said.following and said.following.state not in ("current", "off"):
        grounding.append(said.following.text)
    if grounding and state != "silent":
        return Judgement("no", grounding[0])
    return _not_said(known, state) if state != "heard" or said.settled is None else Judgement("yes")


def _safe(known: KnownDrone, said: Condition, state: DroneState) -> Judgement:
    if state != "heard" or said.settled is None:
        return _not_said(known, state)
    if known.twin:
        return Judgement("unknown", "two aircraft have its name")
    if said.flying:
        return Judgement("no", "it is flying, or armed")
    if not said.settled:
        return Judgement("no", "some pictures or finds are not yet on its card")
    if said.unsent_finds:
        return Judgement("no", f"{said.unsent_finds:,} find(s) have not reached the edge")
    if said.flying is None and any(fault.code.startswith("autopilot.") for fault in said.faults):
        return Judgement("unknown", "nothing would be lost, but its autopilot does not say that it has landed")
    remarks = ["once it has landed"] if said.flying is None else []
    remarks += [f"{said.backlog:,} picture(s) would wait unexamined on its card"] if said.backlog else []
    return Judgement("yes", "; ".join(remarks) or None)
