"""The two ends of an upload against each other, in memory."""

import random

import pytest

from tests.transport.in_memory import Pair, result_of
from uav_runtime.protocol.radio_frames import Note
from uav_runtime.routing.routes import LTE, WIFI

PAYLOAD = random.Random(0).randbytes(200_000)


def deliver(pair, task):
    pair.run_until(lambda: task.status)
    assert (task.status, task.context.output) == ("ok", result_of(PAYLOAD))


@pytest.mark.parametrize("route", [WIFI, LTE])
def test_either_radio_delivers_a_payload_and_sends_no_byte_twice(route):
    pair = Pair()
    deliver(pair, pair.submit(PAYLOAD, route))
    assert pair.runs == [[PAYLOAD]] and pair.wires[route].chunk_bytes == len(PAYLOAD)


def test_two_radios_meet_in_the_middle():
    pair = Pair()
    deliver(pair, pair.submit(PAYLOAD, WIFI, LTE))
    assert pair.runs == [[PAYLOAD]]
    assert all(0 < wire.chunk_bytes < len(PAYLOAD) for wire in pair.wires.values())


def test_a_new_connection_goes_on_from_the_last_byte_acknowledged():
    pair = Pair()
    task = pair.submit(PAYLOAD, WIFI)
    pair.run_until(lambda: task.acked[WIFI] > 50_000)
    left = task.unsent(WIFI)
    pair.cut(WIFI)
    pair.dial(WIFI)
    deliver(pair, task)
    assert pair.runs == [[PAYLOAD]] and pair.wires[WIFI].chunk_bytes == left


def test_a_result_lost_with_its_connection_is_fetched_and_not_run_again():
    pair = Pair()
    task = pair.submit(PAYLOAD, WIFI)
    pair.run_until(lambda: pair.tasks.results)
    pair.cut(WIFI)
    assert task.status is None
    pair.dial(WIFI)
    deliver(pair, task)
    assert pair.runs == [[PAYLOAD]]


def test_a_restarted_edge_is_sent_the_whole_payload():
    pair = Pair()
    task = pair.submit(PAYLOAD, WIFI)
    pair.run_until(lambda: task.acked[WIFI] > 50_000)
    pair.start_edge()
    deliver(pair, task)
    assert pair.runs == [[], [PAYLOAD]]


def test_an_upload_starts_again_when_the_edge_has_let_go_of_it():
    pair = Pair()
    task = pair.submit(PAYLOAD, WIFI)
    pair.run_until(lambda: task.acked[WIFI] > 50_000)
    pair.cut(WIFI)
    pair.receiver.expire(pair.tasks, task.due_at + 1)
    pair.dial(WIFI)
    deliver(pair, task)
    assert pair.runs == [[PAYLOAD]]


def test_the_edge_lets_go_of_an_abandoned_upload():
    pair = Pair()
    task = pair.submit(PAYLOAD, WIFI)
    pair.run_until(lambda: task.acked[WIFI])
    pair.router.abandon(task, "its client left", pair.now)
    pair.flush()
    pair.run_until(lambda: not pair.steps())
    assert pair.runs == [[]] and pair.receiver.held_bytes == 0


def test_a_held_link_sends_results_but_no_uploads_or_logs():
    pair = Pair()
    sender = pair.wires[WIFI].sender
    pair.router.link(WIFI).held = True
    pair.submit(PAYLOAD, WIFI)
    assert not pair.wires[WIFI].up
    assert sender.post("log", b"log") and sender.post("results", b"results")
    assert [outgoing.head for outgoing in sender.pump(pair.now)] == [Note("results")]


@pytest.mark.parametrize("seeds", [range(first, first + 50) for first in range(0, 200, 50)], ids=str)
def test_whatever_is_lost_and_whenever_each_payload_arrives_intact_and_is_run_once(seeds):
    for seed in seeds:
        draw, pair, payloads = random.Random(seed), Pair(), {}
        for _ in range(draw.randrange(20, 400)):
            chance, route = draw.random(), draw.choice((WIFI, LTE))
            if chance < 0.04 and len(payloads) < 6:
                payload = draw.randbytes(draw.choice((16, 1_080, 20_000, 90_000)))
                payloads[pair.submit(payload, *draw.choice(([WIFI], [LTE], [WIFI, LTE])))] = payload
            elif chance < 0.07:
                pair.cut(route)
            elif chance < 0.15:
                pair.dial(route)
            elif chance < 0.155:
                pair.start_edge()
            elif chance < 0.25 or not pair.steps():
                pair.wait(draw.expovariate(200))
            else:
                draw.choice(pair.steps())()
        pair.dial(WIFI)
        pair.dial(LTE)
        pair.run_until(lambda: not pair.router.tasks)  # noqa: B023

        assert sorted(task.id for task in pair.answers) == [task.id for task in payloads], seed
        for task, payload in payloads.items():
            assert (task.status, task.context.output) == ("ok", result_of(payload)), seed
        for runs in pair.runs:  # An edge that has restarted cannot know what it ran before.
            assert len(set(runs)) == len(runs) and set(runs) <= set(payloads.values()), seed
