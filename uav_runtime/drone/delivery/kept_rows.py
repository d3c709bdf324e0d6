"""What the drone keeps of a delivery, given the edge's answer to it."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from uav_runtime.drone.delivery.kept_search import DECISIONS, ELSEWHERE, WANTED
from uav_runtime.drone.delivery.record_queue import FIND, OVERVIEW, OutboxRow
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.protocol import notes
from uav_runtime.protocol.search_notes import Answer, Delivery

decode_task = msgspec.msgpack.Decoder(TaskRecord).decode


def rows_to_keep(delivery: Delivery, rows: Sequence[OutboxRow], answer: Answer) -> Iterator[OutboxRow]:
    """`rows` are those that were delivered, or whose crops were wanted."""
    passed = set(answer.passed)
    for index, row in enumerate(rows):
        if row.rank in (FIND, WANTED) and index not in passed:
            yield from _with_crops(row, answer)
        elif index not in passed:
            yield row
    if answer.elsewhere:
        yield OutboxRow(ELSEWHERE, delivery.run, delivery.emulated, notes.encode(answer.elsewhere))
    if answer.decisions:
        yield OutboxRow(DECISIONS, "", False, notes.encode(answer.decisions))


def _with_crops(row: OutboxRow, answer: Answer) -> Iterator[OutboxRow]:
    """A find that ran at the edge is kept as one made on board is: with its sheet, and again with its overview."""
    record = decode_task(row.record)
    crops = answer.crops.get(record.id)
    sheet, overview = (crops.sheet, crops.overview) if crops else (None, None)
    if row.rank == FIND:
        row, sheet = row._replace(record=notes.encode(replace(record, crops=sheet))) if sheet else row, None
        yield row
        if not overview and record.result.route != "local":
            yield row._replace(rank=WANTED)
    if sheet or overview:
        yield row._replace(rank=OVERVIEW, record=notes.encode(replace(record, crops=sheet, overview=overview)))
