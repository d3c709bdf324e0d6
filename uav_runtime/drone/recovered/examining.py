"""Examines a recovered card's waiting pictures with the edge's workloads, and stores them as a run of that drone."""

import asyncio
import contextlib
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from uav_runtime.common.errors import UserError
from uav_runtime.common.finds import is_find
from uav_runtime.common.limits import unusable_file
from uav_runtime.common.result import Result
from uav_runtime.drone.capture.files import read_as_before
from uav_runtime.drone.checking import Checker
from uav_runtime.drone.recorder import MAX_LOGGED_OUTPUT_BYTES, logged_output
from uav_runtime.drone.recovered.reading import RecoveredCard, WaitingFile
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.protocol.notes import run_name
from uav_runtime.report.importing import IMPORT_BATCH
from uav_runtime.report.records.attempts import attempt_of, keys
from uav_runtime.report.records.runs import Run
from uav_runtime.report.searches.filing import Filing
from uav_runtime.report.storage.database import ResultsDatabase
from uav_runtime.routing.backlog.tries import CRASH_TRIES
from uav_runtime.workloads.pool import WorkerResult, Workers, WorkloadInfo

ROUTE = "card"  # in their results
HUNG_S = 600.0  # No run takes this long.


@dataclass
class Tally:
    examined: int = 0
    finds: int = 0  # of those
    failed: int = 0  # of those


class CardExaminer:
    """Raises OSError as the store does."""

    def __init__(self, card: RecoveredCard, filing: Filing) -> None:
        if not card.runs:
            raise UserError(f"{card.state_dir} has no flight log to say whose card it is")
        last = list(card.runs.values())[-1]
        self.tally = Tally()
        self.left = Counter[str]()  # pictures that are still waiting, by the reason
        self.run = Run(last.drone, run_name(secrets.randbits(62)), last.emulated, fleet=last.fleet)
        self.run.aircraft = last.aircraft
        self._card, self._filing, self._checker = card, filing, Checker()
        self._started_s = time.time()

    def add_unsent(self) -> int:
        """How many were new. The log may lack them, if it was full or the power went."""
        new = 0
        for run, emulated in self._card.unsent:
            records = self._card.records(run, emulated)
            while batch := list(islice(records, IMPORT_BATCH)):
                new += self._filing.add(self.run.drone, run, batch)
            self._filing.describe(Run(self.run.drone, run, emulated, fleet=self.run.fleet))
        return new

    def unexamined(self, waiting: list[WaitingFile]) -> list[WaitingFile]:
        """Less those that an earlier import examined, or that the drone has reported on since."""

        def lacking(database: ResultsDatabase) -> list[WaitingFile]:
            runs = {key: run for key, run in database.runs().items() if run.drone == self.run.drone}

            def is_there(picture: WaitingFile) -> bool:
                its_keys = keys(attempt_of("", self._record(picture, Result(status="failed"))))
                known = (database.best(key, runs) for key in its_keys[:1])
                return any(each and (each.route == ROUTE or each.settles) for each in known)

            return [each for each in waiting if not is_there(each)]

        for store in self._filing.stores():
            waiting = store.use(lacking)
        return waiting

    async def examine(self, waiting: list[WaitingFile], workers: Workers) -> None:
        freed = asyncio.Event()
        workers.on_idle, pictures = freed.set, iter(waiting)
        await asyncio.gather(*(self._work_through(pictures, workers, freed) for _ in range(workers.count)))

    def finish(self) -> None:
        """Once nothing is left, the report no longer says that pictures wait on this card."""

        def clear(database: ResultsDatabase) -> None:
            with database.sql:
                for key, run in database.runs().items():
                    if run.drone == self.run.drone and run.name in self._card.runs and run.sampled_s:
                        run.cleared_s = run.sampled_s.last_s
                        database.save_run(key, run)

        if not (self.left or self._card.absent):
            for store in self._filing.stores():
                store.use(clear)

    async def _work_through(self, pictures: Iterator[WaitingFile], workers: Workers, freed: asyncio.Event) -> None:
        for picture in pictures:
            row, workload = picture.row, str(picture.row.workload)
            if workload not in workers.infos:
                self.left[f"the edge has no workload {workload!r}"] += 1
                continue
            try:
                data = await asyncio.to_thread(read_as_before, picture.path, row.stamp, row.digest)
            except OSError as error:
                self.left[f"their files cannot be read: {error.strerror}"] += 1
                continue
            if data is None:
                self.left["their files have changed"] += 1
                continue
            outcome = WorkerResult(None, unusable_file(row.stamp[0]), "failed")
            for _ in range(CRASH_TRIES if data else 0):
                if (outcome := await _run(workers, freed, workload, data)).kind != "crashed":
                    break
            self._keep(picture, outcome, workload, workers.infos[workload])

    def _keep(self, picture: WaitingFile, outcome: WorkerResult, workload: str, info: WorkloadInfo) -> None:
        tally, ok = self.tally, outcome.kind == "ok"
        error, output = None if ok else outcome.error or outcome.kind, logged_output(outcome.output) if ok else None
        result = Result(status="ok" if ok else "failed", output=output, error=error, latency_s=outcome.run_s)
        result.model_hash, result.made_by = info.model_hash, info.made_by(workload)
        record = self._record(picture, result)
        record.id = tally.examined + 1
        record.output_omitted = len(outcome.output or b"") > MAX_LOGGED_OUTPUT_BYTES
        if outcome.crops:
            record.crops, record.overview = outcome.crops.sheet, outcome.crops.overview
        if ok and outcome.inspection:
            record.check = self._checker.check(result.workload, outcome.inspection, picture.row.origin(picture.name))
        if not tally.examined:
            self._filing.describe(self.run)
        self._filing.add(self.run.drone, self.run.name, [record])
        tally.examined += 1
        tally.finds += is_find(output, record.output_omitted)
        tally.failed += not ok

    def _record(self, picture: WaitingFile, result: Result) -> TaskRecord:
        row = picture.row
        result.route, result.position, result.workload = ROUTE, row.position, str(row.workload)
        return TaskRecord(
            id=0,
            picture=row.origin(picture.name).name,
            picture_id=row.picture_id,
            at_s=row.time_s - self._started_s,
            time_s=row.time_s,
            size=row.stamp[0],
            reason=ROUTE,
            result=result,
            view=row.view,
            taken=row.taken,
            purpose="backlog",
        )


async def _run(workers: Workers, freed: asyncio.Event, workload: str, data: bytes) -> WorkerResult:
    while not workers.idle:
        freed.clear()
        await freed.wait()
    outcome: asyncio.Future[WorkerResult] = asyncio.get_running_loop().create_future()
    call = workers.run(workload, data, outcome.set_result, inspect=True)
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(asyncio.shield(outcome), HUNG_S)
    call.cancel()
    return await outcome
