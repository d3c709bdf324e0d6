"""The pacer against a first-in, first-out link with a bottomless buffer, in simulated time."""

from collections import deque

import pytest

from uav_runtime.protocol.pacing import Pacer


def saturate(mbps_at, rtt_at, seconds):
    """Each chunk's time of sending, size and wait in the link's queue."""
    pacer, now, free_at, acks, chunks = Pacer(0.1, rtt_at(0), 0.0), 0.0, 0.0, deque(), []
    while now < seconds:
        while size := pacer.room(now):
            chunks.append((now, size, max(free_at - now, 0.0)))
            free_at = max(free_at, now)
            free_at += size / (mbps_at(free_at) * 125e3)
            acks.append(max(free_at + rtt_at(now), acks[-1] if acks else 0))
            pacer.sent(size, now)
        if pacer.resume_at and pacer.resume_at < acks[0]:
            now = pacer.resume_at
        else:
            now = acks.popleft()
            pacer.acked(now)
    return chunks


def mbps(chunks, start, end):
    return sum(size for at, size, _ in chunks if start <= at < end) / (end - start) / 125e3


@pytest.mark.parametrize("rate", [0.5, 2, 10, 100])
@pytest.mark.parametrize("rtt_s", [0.005, 0.06, 0.25])
def test_a_steady_link_is_filled_and_its_queue_stays_short(rate, rtt_s):
    chunks = saturate(lambda _: rate, lambda _: rtt_s, 120)
    assert max(wait for at, _, wait in chunks if at > 1 or rate > 1) < 0.1  # the first window is 16 kB on any link
    assert mbps(chunks, 20, 120) > 0.85 * rate


def test_the_queue_shrinks_again_when_the_rate_falls():
    chunks = saturate(lambda at: 30 if at < 5 else 3, lambda _: 0.06, 30)
    assert max(wait for at, _, wait in chunks if at > 7) < 0.1
    assert mbps(chunks, 8, 30) > 2.5


def test_a_longer_path_is_not_taken_for_a_queue():
    chunks = saturate(lambda _: 10, lambda at: 0.04 if at < 3 else 0.2, 30)
    assert mbps(chunks, 12, 30) > 8


def test_a_path_of_seconds_is_not_drained_every_few_round_trips():
    assert mbps(saturate(lambda _: 2, lambda _: 4.0, 300), 100, 300) > 1.5
