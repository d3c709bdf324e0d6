"""Finds the records that a run made and that are not here. Any of them may have held a find.

A run numbers its tasks up from 1 and its refusals down from -1, so a number that is left out is a missing record.
The exceptions are tries at the backlog: those that a later record says were put back, those still under way, and
tasks whose pictures were taken in another search.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from msgspec.structs import replace

from uav_runtime.common.diagnosis import LOG_LOST, OUTBOX_LOST
from uav_runtime.flightlog.records import Sample
from uav_runtime.report.records.attempts import Attempt
from uav_runtime.report.records.places import SILENCE_S, length_m, rounded
from uav_runtime.report.records.ranges import size, within
from uav_runtime.report.records.runs import Run
from uav_runtime.report.records.sections import SECTION_S, Gap, SectionEnds, TaskMark, TaskSeries
from uav_runtime.report.records.times import RunClock

WHY = "their records are lost, or have not arrived"
ON_THE_WAY_S = 3.0  # A drone sends a find at once, and gathers other records for a second first.
BEGUN_TOGETHER = 2  # Of tries that no sample has named yet: one on board and one on a radio.


@dataclass
class _Missing:
    """A stretch of a run in which records are missing."""

    count: int  # 0 if it is unknown
    marks: list[TaskMark]  # the tasks around and among them

    def continues_with(self, marks: list[TaskMark]) -> bool:
        return 0 <= marks[0].at_s - self.marks[-1].at_s < SILENCE_S and marks[-1].at_s - self.marks[0].at_s < SECTION_S

    def gap(self, why: str) -> Gap:
        line = [each.point for each in self.marks if each.point]
        length = length_m(line) if line else None
        return Gap("lost", self.marks[0].when, self.marks[-1].when, line, length, self.count, why)


def task_series(attempts: Sequence[Attempt], clock: RunClock) -> list[TaskSeries]:
    def mark(number: int, attempt: Attempt) -> TaskMark:
        at = attempt.position
        point = rounded(at.lon_deg, at.lat_deg) if at else None
        return TaskMark(number, attempt.at_s, clock.of(attempt), point, attempt.deadline_s, bool(attempt.picture))

    by_number = {number: each for each in attempts for number in each.put_back} | {each.id: each for each in attempts}
    series: list[list[tuple[int, Attempt]]] = []
    for number, attempt in sorted(by_number.items()):
        if series and series[-1][-1][0] == number - 1:
            series[-1].append((number, attempt))
        else:
            series.append([(number, attempt)])
    busy_s = (sum(attempt.latency_s for number, attempt in each if number == attempt.id) for each in series)
    return [TaskSeries(mark(*each[0]), mark(*each[-1]), round(next(busy_s), 2)) for each in series]


def lost(run: Run, ends: Sequence[SectionEnds]) -> list[Gap]:
    """The gaps that missing records leave. `ends` are those of all the run's sections, in order."""
    series = sorted((each for section in ends for each in section.task_series), key=lambda each: each.first.task)
    trying = next((each.sample.trying for each in reversed(ends) if each.sample), [])
    gaps = [each.gap(WHY) for each in _missing(run, _joined(series, trying), ends[-1].at_s)] if series else []
    last = series[-1].last if series else None
    for damage in run.damage:  # No number is left out if the damage took the run's last tasks.
        if damage.at_end and (last is None or damage.last_task is None or last.task <= damage.last_task):
            fix = next((each.last for each in reversed(ends) if each.last), None)
            end = TaskMark(0, ends[-1].at_s, ends[-1].when, fix.point if fix else None)
            return [*gaps, _Missing(0, [last, end] if last else [end]).gap(damage.why)]
    return gaps


def doubts(run: Run, last: Sample | None) -> Iterator[str]:
    """Why more of the run may be missing than `lost` can tell."""
    yield from (each.why for each in run.damage)
    for fault in last.faults if last else []:  # The log and the outbox each have what the other lost.
        if (fault.code == LOG_LOST and run.heard_s is None) or (fault.code == OUTBOX_LOST and not run.logged):
            yield fault.message


def _joined(series: list[TaskSeries], trying: list[int]) -> list[TaskSeries]:
    """With a series for each number that the backlog was still trying, in the place of the next task."""
    added = []
    for number in set(trying):
        after = next((each.first for each in series if each.last.task >= number), None)
        if after and after.task > number > 0:
            added.append(TaskSeries(mark := replace(after, task=number), mark, 0.0))
    return sorted(series + added, key=lambda each: each.first.task)


def _missing(run: Run, series: list[TaskSeries], end_s: float) -> list[_Missing]:
    def absent(first: int, last: int) -> int:
        return last - first + 1 - size(within(run.elsewhere, first, last))

    stretches: list[_Missing] = []
    unsure = 0 if run.damage else _under_way(series, end_s)
    for before, after in pairwise(series[: len(series) - unsure]):
        count = absent(before.last.task + 1, after.first.task - 1)
        marks = sorted([before.last, after.first], key=attrgetter("at_s"))
        if before.last.task < 0 < after.first.task:  # No task is numbered 0, and these two are not neighbours in time.
            count, marks = count - 1, [after.first]
        if count > 0 and stretches and stretches[-1].continues_with(marks):
            stretches[-1].count += count
            stretches[-1].marks += marks
        elif count > 0:
            stretches.append(_Missing(count, marks))
    if (count := absent(1, series[0].first.task - 1)) > 0:
        stretches.insert(0, _Missing(count, [series[0].first]))
    if (count := absent(series[-1].last.task + 1, -1)) > 0:
        stretches.append(_Missing(count, [series[-1].last]))
    return stretches


def _under_way(series: list[TaskSeries], end_s: float) -> int:
    """How many of the last series follow tasks that may still have been running at the run's last record.

    Tasks finish out of order, and those that a reload hands to the next run are recorded there.
    """
    busy_s = 0.0
    for count, (after, before) in enumerate(pairwise(reversed(series))):
        busy_s += after.busy_s
        mark, missing = after.first, after.first.task - before.last.task - 1
        # A file's time says when it was taken, which may be long before its task began.
        since_s = busy_s if mark.file else end_s - mark.at_s
        if missing > BEGUN_TOGETHER:
            since_s = end_s - before.last.at_s
        if missing and (mark.task < 0 or since_s > mark.deadline_s + ON_THE_WAY_S):
            return count
    return len(series) - 1
