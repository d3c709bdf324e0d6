"""The courier against a real outbox, with a link that is only a list of what was posted."""

import asyncio
import types

from uav_runtime.drone.delivery.courier import Courier
from uav_runtime.drone.delivery.journal import Journal
from uav_runtime.drone.delivery.outbox import Outbox
from uav_runtime.drone.delivery.record_queue import TRACK, OutboxRow
from uav_runtime.flightlog.records import Sample
from uav_runtime.protocol import notes
from uav_runtime.routing.senses import Senses


def sample(at_s):
    record = Sample(at_s=at_s, time_s=at_s, links={}, senses=Senses(), position=None, battery_pct=None, faults=[])
    return OutboxRow(TRACK, notes.run_name(1), False, notes.encode(record))


def test_samples_are_not_sent_twice_for_good_after_the_outbox_discarded_some(tmp_path):
    topics, readers = [], {}

    async def fly():
        def post(topic, body):
            topics.append(topic)
            if topic == "results":
                readers[topic](notes.encode(notes.Stored(notes.decode(body, notes.ResultBatch).number)))
            return True

        uplink = types.SimpleNamespace(
            connection=types.SimpleNamespace(post=post),
            welcome=types.SimpleNamespace(topics=["state"]),
            budget=types.SimpleNamespace(allowance=1, left_pct=100),
        )
        uplinks = types.SimpleNamespace(run_id=1, best=lambda: uplink, subscribe=readers.__setitem__)
        outbox = Outbox(tmp_path, 10**6, Journal(tmp_path / "tasks.sock"))
        courier = Courier(uplinks, outbox)
        for at_s in (1.0, 2.0, 3.0):  # These never come out of the outbox.
            courier.sampled(sample(at_s))
        outbox.add(sample(4.0))
        courier.sampled(sample(4.0))
        loops = [asyncio.create_task(each.run()) for each in (outbox, courier)]
        while outbox.pending:
            await asyncio.sleep(0.01)
        topics.clear()
        courier.sampled(sample(5.0))
        for loop in loops:
            loop.cancel()
        await outbox.close()

    asyncio.run(fly())
    assert topics == []
