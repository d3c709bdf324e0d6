"""Measuring a radio's room, from uploads whose rates are made by hand."""

import random
from math import exp

import pytest

from uav_runtime.scheduling.sharing import MEMORY_S, UNLIMITED, Sharing
from uav_runtime.scheduling.turns import RENEW_S


def watch(sharing, capacity, start_s, seconds):
    """Five drones start and stop at random, each on a link that wanders and now and then fades. Yields the room."""
    rng, levels, delivered = random.Random(1), [0.0] * 5, {}
    for step in range(round(seconds / RENEW_S)):
        now = start_s + step * RENEW_S
        sharing.advance(now)
        share = min(capacity / max(len(delivered), 1), 1.0)
        for drone in range(5):
            levels[drone] = 0.9 * levels[drone] + rng.gauss(0, 0.15) - (rng.random() < 0.02)
            if drone in delivered:
                delivered[drone] += 1e6 * exp(levels[drone]) * share * RENEW_S
                sharing.goes_on(drone, delivered[drone], now + 2 * RENEW_S)
            if rng.random() < 0.1:
                if delivered.pop(drone, None) is None:
                    delivered[drone] = 0.0
                    sharing.starts(drone, now, now + 2 * RENEW_S)
                else:
                    sharing.stops(drone, now)
        yield sharing.room


@pytest.mark.parametrize("capacity", [1, 2])
def test_the_room_is_found_on_links_that_wander(capacity):
    assert set(list(watch(Sharing(), capacity, 0, 120))[-200:]) == {capacity}


def test_fades_are_not_taken_for_sharing():
    assert min(watch(Sharing(), UNLIMITED, 0, 600)) >= 4


def test_turns_end_when_the_drones_fly_into_cells_of_their_own():
    sharing = Sharing()
    assert list(watch(sharing, 1, 0, 60))[-1] == 1
    assert list(watch(sharing, UNLIMITED, 60, 60))[-1] == UNLIMITED


def test_sharing_that_is_not_measured_again_is_forgotten():
    sharing = Sharing()
    assert list(watch(sharing, 1, 0, 60))[-1] == 1
    sharing.advance(60 + 1.5 * MEMORY_S)
    assert sharing.room == UNLIMITED
