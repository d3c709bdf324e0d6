"""Follows what each drone says of itself, and when it was last heard."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import replace

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.common.result import Position
from uav_runtime.config.files import EdgeConfig
from uav_runtime.edge.drones import DroneRun, Drones, DroneStream
from uav_runtime.edge.fleet.describing import describe_all
from uav_runtime.edge.fleet.known import KnownDrone, known_file
from uav_runtime.edge.fleet.view import FleetDrone
from uav_runtime.edge.part import EdgePart, Reader
from uav_runtime.edge.twins import Twins
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol import notes
from uav_runtime.protocol.condition import Condition, LinkCondition
from uav_runtime.protocol.framing import FrameError
from uav_runtime.protocol.radio_frames import Topic
from uav_runtime.system.name_lists import enrolled_names, revoked_names

DISK_EVERY_S = 5.0
GROWTH_OVER_S, GROWTH_PICTURES = 60.0, 10
UNSERVED_S = 45.0  # A drone whose notes cannot be read still greets, so only this long without a hang-up clears it.


@dataclass
class _HeardRun:
    """Times are on the edge's monotonic clock, but for `at_s`."""

    condition: Condition | None = None
    position: Position | None = None
    position_at_s: float = -math.inf
    started_at: float = math.inf  # The least delayed message gives the best estimate.
    backlogs: deque[tuple[float, int]] = field(default_factory=deque)  # of the last minute

    def saw(self, at_s: float, position: Position | None, condition: Condition | None) -> None:
        """Its two radios may deliver out of order."""
        if not math.isfinite(at_s):
            return
        self.started_at = min(self.started_at, time.monotonic() - at_s)
        if position and at_s > self.position_at_s:
            self.position, self.position_at_s = position, at_s
        if condition and not (self.condition and self.condition.at_s > at_s):
            self.condition = condition

    def backlog_growth(self, now: float) -> int:
        if not self.condition or (pictures := self.condition.backlog) is None:
            return 0
        self.backlogs.append((now, pictures))
        while now - self.backlogs[0][0] > GROWTH_OVER_S:
            self.backlogs.popleft()
        growth, halfway = pictures - self.backlogs[0][1], self.backlogs[len(self.backlogs) // 2][1]
        return growth if growth >= GROWTH_PICTURES and pictures > halfway else 0


class FleetWatch(EdgePart):
    def __init__(self, config: EdgeConfig, drones: Drones, twins: Twins) -> None:
        self._credentials, self._drones, self._twins = config.credentials, drones, twins
        self._file = known_file(config.state_dir)
        self._known = self._file.load() or {}
        self._saved = self._copy()
        self._enrolled: set[str] = set()
        self._revoked: set[str] = set()
        self._runs: WeakKeyDictionary[DroneRun, _HeardRun] = WeakKeyDictionary()
        self._fields: WeakKeyDictionary[DroneStream, dict[str, Any]] = WeakKeyDictionary()  # of its notes so far
        self._read_names()

    def readers(self) -> Mapping[Topic, Reader]:
        return {"condition": self._read_condition}

    def drones(self) -> list[FleetDrone]:
        names = (self._enrolled | self._known.keys()) - self._revoked
        return describe_all(self._known, names, time.time())

    def heard_records(self, connection: DroneStream, run: str, records: Iterable[TaskRecord | Sample]) -> None:
        """The samples give its position, and all that release 0.1.0 says of itself."""
        samples = [each for each in records if isinstance(each, Sample)]
        if samples and run == notes.run_name(connection.run_number):
            heard, beats = self._runs.setdefault(connection.run, _HeardRun()), "condition" in connection.topics
            for sample in samples:
                heard.saw(sample.at_s, sample.position, None if beats else _condition_in(sample, connection.workloads))

    def keep_up(self, connections: Sequence[DroneStream], now: float) -> None:
        wall_s = time.time() - now  # to add to a monotonic time
        # `doctor` takes no notes on its trial connections, which say nothing of the daemon.
        daemons = sorted((each for each in connections if each.topics), key=lambda each: each.heard_at)
        for name, connection in {each.peer: each for each in daemons}.items():
            self._update(name, connection, now, wall_s)
        for name, (at, release, why) in list(self._drones.unserved.items()):
            known = self._known.setdefault(name, KnownDrone(heard_s=at + wall_s, release=release))
            upgraded = known.release != release and known.heard_s > at + wall_s
            if upgraded or now - at > UNSERVED_S:
                del self._drones.unserved[name]
            else:
                known.heard_s, known.release, known.unserved, known.condition = at + wall_s, release, why, None

    async def run(self) -> None:
        """Uses the disk, until cancelled."""
        try:
            while True:
                await asyncio.sleep(DISK_EVERY_S)
                await asyncio.to_thread(self._read_names)
                await asyncio.to_thread(self._save, self._copy())
        finally:
            await asyncio.to_thread(self._save, self._copy())

    def _copy(self) -> dict[str, KnownDrone]:
        return {name: replace(known) for name, known in self._known.items()}

    def _save(self, known: dict[str, KnownDrone]) -> None:
        if known != self._saved or self._file.failed:
            self._saved = known
            self._file.save(known)

    def _read_names(self) -> None:
        with contextlib.suppress(UserError):  # The last lists stay, and `doctor` says what is wrong.
            self._revoked |= revoked_names(self._credentials)
            self._enrolled = enrolled_names(self._credentials)

    def _read_condition(self, connection: DroneStream, body: bytes) -> None:
        changed, fields = notes.decode(body, dict[str, Any]), self._fields.setdefault(connection, {})
        fields |= {name: changed[name] for name in Condition.__struct_fields__ if name in changed}
        try:
            condition = msgspec.convert(fields, Condition)
        except msgspec.ValidationError as error:
            raise FrameError(f"malformed note: {error}") from error
        fields.pop("position", None)
        self._runs.setdefault(connection.run, _HeardRun()).saw(condition.at_s, condition.position, condition)

    def _update(self, name: str, connection: DroneStream, now: float, wall_s: float) -> None:
        heard, run = self._runs.setdefault(connection.run, _HeardRun()), notes.run_name(connection.run_number)
        known = self._known.setdefault(name, KnownDrone(heard_s=0.0, release=""))
        known.condition = heard.condition or (known.condition if known.run == run else None)
        known.heard_s, known.release, known.run = connection.heard_at + wall_s, connection.release, run
        known.beats, known.twin, known.unserved = "condition" in connection.topics, name in self._twins.names, None
        known.backlog_growth = heard.backlog_growth(now)
        if heard.position:
            known.position, known.position_s = heard.position, heard.started_at + heard.position_at_s + wall_s


def _condition_in(sample: Sample, fingerprints: Mapping[str, str]) -> Condition:
    return Condition(
        at_s=sample.at_s,
        links={name: LinkCondition(link.up, link.budget_left_mb) for name, link in sample.links.items()},
        battery_pct=sample.battery_pct,
        workloads={name: f"{name} {mark[:8]}" for name, mark in fingerprints.items()},
        faults=[_upgrading(fault) if fault.code == "workload.mismatch" else fault for fault in sample.faults],
    )


def _upgrading(fault: Diagnosis) -> Diagnosis:
    return replace(fault, fix="install the edge's release on it, with the same workloads")
