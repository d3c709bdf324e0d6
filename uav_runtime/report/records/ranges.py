"""Sets of tasks' numbers, as ranges in order."""

from bisect import bisect_left
from collections.abc import Iterable

from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol.search_notes import Ranges


def joined(ranges: Iterable[tuple[int, int]]) -> Ranges:
    whole: Ranges = []
    for first, last in sorted(ranges):
        if whole and first <= whole[-1][1] + 1:
            whole[-1] = whole[-1][0], max(last, whole[-1][1])
        elif first <= last:
            whole.append((first, last))
    return whole


def within(ranges: Ranges, first: int, last: int) -> Ranges:
    start = bisect_left(ranges, first, key=lambda each: each[1])
    stop = bisect_left(ranges, last + 1, key=lambda each: each[0])
    return joined((max(each[0], first), min(each[1], last)) for each in ranges[start:stop])


def size(ranges: Ranges) -> int:
    return sum(last - first + 1 for first, last in ranges)


def numbers_of(records: Iterable[TaskRecord | Sample]) -> Ranges:
    """Those that the records account for."""
    tasks = (each for each in records if isinstance(each, TaskRecord))
    return joined((number, number) for each in tasks for number in (each.id, *each.put_back))
