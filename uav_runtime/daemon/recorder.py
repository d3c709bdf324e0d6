"""Puts tasks and link samples in the flight log."""

import time
from pathlib import Path

import msgspec

from uav_runtime.config import DroneConfig
from uav_runtime.daemon.engine import Engine
from uav_runtime.daemon.pilot import Pilot
from uav_runtime.daemon.sensing import Sensing
from uav_runtime.flightlog.files import LOG_FOLDER
from uav_runtime.flightlog.records import LOG_FORMAT, Header, LinkSample, Move, Sample, TaskRecord
from uav_runtime.flightlog.writer import LogWriter
from uav_runtime.result import Result
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.routes import plan_name
from uav_runtime.routing.senses import MBPS
from uav_runtime.routing.task import Task

MAX_LOGGED_OUTPUT_BYTES = 65_536


class Recorder:
    def __init__(self, config: DroneConfig, drone: str, engine: Engine, pilot: Pilot, sensing: Sensing) -> None:
        header = Header(
            format=LOG_FORMAT,
            drone=drone,
            run=f"{engine.run_id:016x}",
            observation_version=OBSERVATION_VERSION,
            features=list(FEATURES),
            weights=config.cost,
            radio_w={uplink.name: uplink.link.watts for uplink in engine.uplinks.values()},
            emulated=sensing.meter.status().emulated,
        )
        self.writer = LogWriter(Path(config.state_dir) / LOG_FOLDER, header, int(config.log_mb * 1e6))
        self._uplinks = engine.uplinks
        self._sensing = sensing
        self.started_at = time.monotonic()
        self._pilot = pilot
        self._sampled_at = self.started_at

    def task(
        self, task: Task, result: Result, output: bytes | memoryview | None, deadline_s: float, captured_at: float
    ) -> None:
        omitted = len(output or b"") > MAX_LOGGED_OUTPUT_BYTES
        if output and not omitted:
            result.output = msgspec.msgpack.decode(output)
        actor = self._pilot.actor
        self.writer.write(
            TaskRecord(
                id=task.id,
                at_s=captured_at - self.started_at,
                time_s=time.time() - (time.monotonic() - captured_at),
                size=task.size,
                deadline_s=deadline_s,
                observation=task.observation,
                mask=task.mask,
                decision=plan_name(task.choice) if task.choice else None,
                reason=task.reason,
                actor=actor.hash if actor else None,
                advice=self._pilot.advice(task.observation, task.mask),
                moves=[Move(after_s, plan_name(plan), why) for after_s, plan, why in task.moves],
                cost=task.cost,
                local_s=task.times.local_s,
                edge_s=task.times.edge_s,
                local_w=task.times.local_w,
                result=result,
                output_omitted=omitted,
            )
        )

    def sample(self, now: float) -> None:
        sensing = self._sensing
        links: dict[str, LinkSample] = {}
        for uplink in self._uplinks.values():
            link, budget = uplink.link, uplink.budget
            measured = link.up and link.rate.sampled_at > self._sampled_at
            links[uplink.name] = LinkSample(
                up=link.up,
                bytes_sent=uplink.bytes_sent,
                rate_mbps=round(link.rate.recent_bps / MBPS, 3) if measured else None,
                rtt_ms=round(link.rtt_s * 1000, 2) if link.up else None,
                loss_pct=round(link.loss * 100, 2) if link.up and link.loss is not None else None,
                budget_left_mb=None if uplink.config.budget_mb is None else round(budget.left / 1e6, 2),
            )
        self._sampled_at = now
        flight = sensing.flight(now)
        self.writer.write(
            Sample(
                at_s=round(now - self.started_at, 3),
                time_s=round(time.time(), 3),
                links=links,
                senses=sensing.senses(now),
                position=sensing.position_at(now),
                battery_pct=flight.battery_pct if flight else None,
            )
        )
