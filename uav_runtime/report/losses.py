"""Finds the records that a run made and that are not here. Any of them may have held a find.

A run numbers its tasks up from 1 and its refusals down from -1, so a number that is left out is a missing record.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import attrgetter

from uav_runtime.flightlog.records import Sample
from uav_runtime.report.chunks import CHUNK_S, Ends, Gap, Mark, Numbers
from uav_runtime.report.places import SILENCE_S, Clock, length_m
from uav_runtime.report.runs import Run
from uav_runtime.report.shots import Shot

WHY = "their records are lost, or have not arrived"
ON_THE_WAY_S = 3.0  # A drone sends a find at once, and gathers other records for a second first.
FILES_AT_ONCE = 2  # so many of a watched folder's pictures are examined together
# What a drone says of its own losses. The other of its two copies of the records makes each good.
LOG_LOST, OUTBOX_LOST = "log.lost", "results.discarded"


def numbers_in(shots: Sequence[Shot], clock: Clock) -> list[Numbers]:
    def mark(shot: Shot) -> Mark:
        at = shot.position
        point = (round(at.lon_deg, 6), round(at.lat_deg, 6)) if at else None
        return Mark(shot.id, shot.at_s, clock.of(shot), point, shot.deadline_s, bool(shot.picture))

    series: list[list[Shot]] = []
    for shot in sorted(shots, key=attrgetter("id")):
        if series and series[-1][-1].id == shot.id - 1:
            series[-1].append(shot)
        else:
            series.append([shot])
    return [Numbers(mark(each[0]), mark(each[-1]), round(sum(shot.latency_s for shot in each), 2)) for each in series]


def lost(run: Run, ends: Sequence[Ends]) -> list[Gap]:
    """`ends` are those of all the run's chunks, in order."""
    series = sorted((each for chunk in ends for each in chunk.numbers), key=lambda each: each.first.task)
    gaps = [_gap(count, marks, WHY) for count, marks in _missing(run, series, ends[-1].at_s)]
    last = series[-1].last if series else None
    for damage in run.damage:
        if damage.at_end and (last is None or damage.last_task is None or last.task <= damage.last_task):
            fix = next((each.last for each in reversed(ends) if each.last), None)
            end = Mark(0, ends[-1].at_s, ends[-1].when, fix.point if fix else None)
            return [*gaps, _gap(0, [last, end] if last else [end], damage.why)]
    return gaps


def doubts(run: Run, last: Sample | None) -> Iterator[str]:
    """Why more of the run may be missing than `lost` can tell."""
    yield from (each.why for each in run.damage)
    for fault in last.faults if last else []:
        if (fault.code == LOG_LOST and run.heard_s is None) or (fault.code == OUTBOX_LOST and not run.logged):
            yield fault.message


def _missing(run: Run, series: list[Numbers], end_s: float) -> list[tuple[int, list[Mark]]]:
    """Each stretch in which records are missing: how many, and the records around them."""
    stretches: list[tuple[int, list[Mark]]] = []
    if not series:
        return stretches
    unsure = 0 if run.damage else _under_way(series, end_s)
    for before, after in pairwise(series[: len(series) - unsure]):
        first, last = before.last.task + 1, after.first.task - 1
        count = last - first + 1 - (first <= 0 <= last)
        # The last refusal and the first task are neighbours only by number.
        marks = [after.first] if first <= 0 <= last else sorted([before.last, after.first], key=attrgetter("at_s"))
        if count and stretches and _continues(stretches[-1][1], marks):
            stretches[-1][1].extend(marks)
            stretches[-1] = stretches[-1][0] + count, stretches[-1][1]
        elif count:
            stretches.append((count, marks))
    if series[0].first.task > 1:
        stretches.insert(0, (series[0].first.task - 1, [series[0].first]))
    if series[-1].last.task < -1:
        stretches.append((-series[-1].last.task - 1, [series[-1].last]))
    return stretches


def _continues(stretch: list[Mark], marks: list[Mark]) -> bool:
    return 0 <= marks[0].at_s - stretch[-1].at_s < SILENCE_S and marks[-1].at_s - stretch[0].at_s < CHUNK_S


def _under_way(series: list[Numbers], end_s: float) -> int:
    """How many of the last series follow tasks that may still have been running at the run's last record.

    Tasks finish out of order, and those that a reload hands to the next run are recorded there.
    """
    busy_s = 0.0
    for count, (after, before) in enumerate(pairwise(reversed(series))):
        busy_s += after.busy_s
        mark, missing = after.first, after.first.task - before.last.task - 1
        # A file's time says when it was taken, which may be long before its task began.
        since_s = busy_s if mark.file else end_s - mark.at_s
        if missing > FILES_AT_ONCE:
            since_s = end_s - before.last.at_s
        if missing and (mark.task < 0 or since_s > mark.deadline_s + ON_THE_WAY_S):
            return count
    return len(series) - 1


def _gap(count: int, marks: list[Mark], why: str) -> Gap:
    line = [each.point for each in marks if each.point]
    return Gap("lost", marks[0].when, marks[-1].when, line, length_m(line) if line else None, count, why)
