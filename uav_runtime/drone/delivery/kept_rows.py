"""The rows that are sent and kept: their forms, and what is kept of a delivery, given the edge's answer."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from uav_runtime.common.errors import MALFORMED
from uav_runtime.common.picture_check import Crops
from uav_runtime.drone.delivery.kept_search import DECISIONS, ELSEWHERE, WANTED
from uav_runtime.drone.delivery.record_queue import FIND, OVERVIEW, OutboxRow
from uav_runtime.flightlog.records import Sample, TaskRecord
from uav_runtime.protocol import notes
from uav_runtime.protocol.search_notes import Delivery, DeliveryAnswer, Ranges

log = logging.getLogger(__name__)

_RECORD = msgspec.msgpack.Decoder(TaskRecord | Sample)
_FORMS: dict[int, msgspec.msgpack.Decoder[Any]] = {
    DECISIONS: msgspec.msgpack.Decoder(tuple[bytes, int]),
    ELSEWHERE: msgspec.msgpack.Decoder(Ranges),
    FIND: msgspec.msgpack.Decoder(TaskRecord),
    WANTED: msgspec.msgpack.Decoder(TaskRecord),
}


def decoded(row: OutboxRow) -> Any:
    return _FORMS.get(row.rank, _RECORD).decode(row.record)


def is_sound(row: OutboxRow) -> bool:
    """The edge hangs up on a record that the card has damaged, so sending one would block all the rest for good."""
    try:
        decoded(row)
        msgspec.convert(row.run, notes.RunName)
    except MALFORMED as error:
        log.error("passed over a damaged record on the card: %s", error)
        return False
    return True


def rows_to_keep(delivery: Delivery, rows: Sequence[OutboxRow], answer: DeliveryAnswer) -> Iterator[OutboxRow]:
    """`rows` are those that were delivered, or whose crops were wanted."""
    passed = set(answer.passed)
    for row in (row for index, row in enumerate(rows) if index not in passed):
        yield from _with_crops(row, answer) if row.rank in (FIND, WANTED) else [row]
    if answer.elsewhere:
        yield OutboxRow(ELSEWHERE, delivery.run, delivery.emulated, notes.encode(answer.elsewhere))
    if answer.decisions:
        yield OutboxRow(DECISIONS, "0" * 16, False, notes.encode(answer.decisions))  # They are of no one run.


def _with_crops(row: OutboxRow, answer: DeliveryAnswer) -> Iterator[OutboxRow]:
    """A find that ran at the edge is kept as one made on board is: with its sheet, and again with its overview."""
    record: TaskRecord = decoded(row)
    crops = answer.crops.get(record.id, Crops())
    packed = notes.encode(replace(record, crops=crops.sheet)) if crops.sheet else row.record
    if row.rank == FIND or crops.sheet:
        yield row._replace(rank=FIND, record=packed)
    if crops.overview:
        yield row._replace(rank=OVERVIEW, record=notes.encode(replace(record, crops=None, overview=crops.overview)))
    elif row.rank == FIND and record.result.route != "local":
        yield row._replace(rank=WANTED, record=packed)
