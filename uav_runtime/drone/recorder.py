"""Puts tasks and link samples in the flight log, and in the outbox for the edge."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import MALFORMED, UserError
from uav_runtime.common.finds import is_find
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Result
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.capture.capture import Origin
from uav_runtime.drone.capture.run_start import RunStart
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import FIND, OVERVIEW, ROUTINE, TRACK, OutboxRow
from uav_runtime.drone.engine import Work
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.drone.policy.active import ActivePolicy
from uav_runtime.drone.sensors.sensing import Sensing
from uav_runtime.flightlog.files import LOG_FOLDER
from uav_runtime.flightlog.records import LOG_FORMAT, Header, LinkSample, MapReading, Move, Purpose, Sample, TaskRecord
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.protocol import notes
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import LOCAL, plan_name
from uav_runtime.routing.senses import MBPS
from uav_runtime.routing.task import Task
from uav_runtime.system.identity import aircraft_id, fleet_id
from uav_runtime.workloads.output import encode_output

MAX_LOGGED_OUTPUT_BYTES = 1_000_000
SAME_MOMENT_S = 1.0


class Look(NamedTuple):
    """Why a picture was examined, and how. These are fields of its record."""

    purpose: Purpose = "client"
    light: bool = False
    late_s: float = 0.0


FOR_A_CLIENT = Look()


def logged_output(packed: bytes | memoryview | None) -> Any:
    """None if it is too large for the log. Raises `UserError` if no worker could have made it."""
    if not packed or len(packed) > MAX_LOGGED_OUTPUT_BYTES:
        return None
    try:
        output = msgspec.msgpack.decode(packed)
    except MALFORMED as error:
        raise UserError(str(error)) from error
    encode_output(output)
    return output


class Recorder:
    def __init__(
        self, config: DroneConfig, drone: str, uplinks: Uplinks, policy: ActivePolicy, sensing: Sensing, outbox: Outbox
    ) -> None:
        self._header = header = Header(
            format=LOG_FORMAT,
            drone=drone,
            run=notes.run_name(uplinks.run_id),
            observation_version=OBSERVATION_VERSION,
            features=list(FEATURES),
            weights=config.cost,
            radio_w={uplink.name: uplink.link.watts for uplink in uplinks},
            emulated=sensing.meter.status().emulated,
            fleet=fleet_id(config.credentials),
            aircraft=aircraft_id(),
            within_s=config.routing.within_s,
        )
        self.writer = LogWriter(Path(config.state_dir) / LOG_FOLDER, header, int(config.log_mb * 1e6))
        self._uplinks, self._policy, self._sensing, self._outbox = uplinks, policy, sensing, outbox
        self.waiting = 0  # pictures, by the last sample
        self._refusals = 0
        self._put_back: list[int] = []  # since the last task's record
        self.started_at = self.sampled_at = time.monotonic()
        self.clock = RunStart(header.run, self.started_at)

    def task(
        self,
        task: Task,
        result: Result,
        deadline_s: float,
        origin: Origin,
        check: PictureCheck | None,
        look: Look = FOR_A_CLIENT,
    ) -> None:
        work: Work = task.context
        crops = work.crops if task.route == LOCAL else None
        self._keep_task(
            task.id,
            task.size,
            result,
            origin,
            look,
            deadline_s=deadline_s,
            observation=task.observation,
            mask=task.mask,
            decision=plan_name(task.choice) if task.choice or task.mask else None,
            reason=task.reason,
            **self._policy.credits(task.id),
            advice=plan_name(task.advice) if task.advice else None,
            moves=[Move(after_s, plan_name(plan), why) for after_s, plan, why in task.moves],
            cost=task.cost,
            local_s=task.times.local_s,
            edge_s=task.times.edge_s,
            local_w=task.times.local_w,
            output_omitted=len(work.output or b"") > MAX_LOGGED_OUTPUT_BYTES,
            crops=crops.sheet if crops else None,
            overview=crops.overview if crops else None,
            check=check,
        )

    def put_back(self, task: Task) -> None:
        """It gets no record, so the next one names it, or the report would take its number for a lost record."""
        if task.id:
            self._put_back.append(task.id)

    def refusal(self, size: int, result: Result, origin: Origin, look: Look) -> None:
        self._refusals += 1
        self._keep_task(-self._refusals, size, result, origin, look, reason="refused")

    def _keep_task(self, task_id: int, size: int, result: Result, origin: Origin, look: Look, **details: Any) -> None:
        now_s = time.monotonic() - self.started_at
        record = TaskRecord(
            id=task_id,
            picture=origin.name,
            picture_id=origin.picture_id,
            at_s=now_s - (time.time() - origin.time_s),
            time_s=origin.time_s,
            size=size,
            result=replace(result, sightings=msgspec.UNSET, blind=msgspec.UNSET),  # which leaves them out
            view=origin.view,
            **details,
        )
        taken = origin.taken or self.clock.taken(origin.time_s, time.time() - result.latency_s)
        if taken.run != self.clock.run or abs(taken.at_s - record.at_s) > SAME_MOMENT_S:
            record.taken = taken
        if look is not FOR_A_CLIENT:
            record.purpose, record.light, record.late_s = look
            record.answered_s = round(now_s, 3)
        if self._put_back:
            record.put_back, self._put_back = self._put_back, []
        self.writer.write(record)
        record.observation, record.adapted_head = [], None
        if is_find(result.output, record.output_omitted):
            self._post(replace(record, overview=None), FIND, journal=not origin.on_card)
            if record.overview:  # It is many times the size of the rest, which must not wait for it or give way to it.
                self._post(replace(record, crops=None), OVERVIEW)
        else:
            self._post(record, ROUTINE if result.status == "ok" else TRACK)

    def _post(self, record: TaskRecord | Sample, rank: int, journal: bool = False) -> OutboxRow | None:
        if not self._uplinks:
            return None
        row = OutboxRow(rank, self._header.run, self._header.emulated, notes.encode(record))
        self._outbox.add(row, journal)
        return row

    def sample(
        self, faults: list[Diagnosis], mapped: list[MapReading], waiting: int, trying: list[int], now: float
    ) -> OutboxRow | None:
        """Returns it as it went into the outbox. `waiting` and `trying` are the backlog's pictures, and its tasks."""
        sensing = self._sensing
        links: dict[str, LinkSample] = {}
        for uplink in self._uplinks:
            link, budget = uplink.link, uplink.budget
            measured = link.up and link.rate.sampled_at > self.sampled_at
            links[uplink.name] = LinkSample(
                up=link.up,
                bytes_sent=uplink.bytes_sent,
                rate_mbps=round(link.rate.recent_bps / MBPS, 3) if measured else None,
                rtt_ms=round(link.rtt_s * 1000, 2) if link.up else None,
                loss_pct=round(link.loss * 100, 2) if link.up and link.loss is not None else None,
                budget_left_mb=None if uplink.config.budget_mb is None else round(budget.left / 1e6, 2),
            )
        self.sampled_at, self.waiting = now, waiting
        flight = sensing.flight(now)
        record = Sample(
            at_s=round(now - self.started_at, 3),
            time_s=round(time.time(), 3),
            links=links,
            senses=sensing.senses(now),
            position=sensing.position_at(now),
            battery_pct=flight.battery_pct if flight else None,
            faults=[Diagnosis(fault.code, fault.level, fault.message) for fault in faults],
            link_map=mapped,
            waiting=waiting,
            trying=[*self._put_back, *trying],
        )
        self.writer.write(record)
        return self._post(record, TRACK)
