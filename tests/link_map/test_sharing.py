"""What the fleet tells a drone of places, and what a faulty neighbour can do."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.link_map.flights import Drone, everywhere
from uav_runtime.learning.messages import FORMAT, Inbox, Message, map_in, with_map
from uav_runtime.routing.link_map import readings
from uav_runtime.routing.link_map.packing import PACKED
from uav_runtime.routing.link_map.whole import MAX_NEWS_BYTES
from uav_runtime.routing.routes import LTE


def liar():
    """It has flown our first lanes, and says that they are dead beyond 100 m."""
    return Drone(lambda north_m, east_m: 1e6 * (north_m < 100), wifi_range_m=2000).lanes(2)


def held(drone):
    return drone.map.radios[LTE].readings.table


def test_a_neighbours_dead_patch_is_foretold_on_ground_never_flown_and_is_passed_on():
    assert Drone().out_to(500).lte_up_at(800) > 0.9
    second = Drone(east_m=110).listen_to(Drone().lanes(2))
    third = Drone(east_m=110).listen_to(second, rounds=40)
    assert second.out_to(500).lte_up_at(800) < 0.5
    assert third.out_to(500).lte_up_at(800) < 0.5


def test_nothing_counts_twice_however_it_comes_round():
    first, second, third = Drone().lanes(1), Drone(), Drone()
    own = len(held(first))
    for _ in range(3):
        second.now = third.now = first.now
        third.listen_to(second.listen_to(first, "first"), "second").listen_to(first, "first")
        first.listen_to(second, "second").listen_to(third, "third")
    assert [len(held(each)) for each in (first, second, third)] == [own] * 3
    assert held(third)["visits"].max() == 1


def test_a_neighbour_that_is_wrong_loses_its_pull_and_its_readings_go_no_further():
    drone = Drone(everywhere).listen_to(liar(), "liar")
    assert drone.out_to(50).lte_up_at(300) < 0.5
    assert drone.out_to(300).lte_up_at(600) > 0.85
    assert held(Drone().listen_to(drone))["up"].min() == 1


def test_a_neighbour_cannot_promise_far_more_than_the_link_has_carried():
    drone = Drone(everywhere).out_to(100).listen_to(Drone(lambda north_m, east_m: 3e8, east_m=300).lanes(2))
    assert max(drone.fly_to(110, 10, target=(400, 300)).lte.ahead.bps) < 5e6


def test_a_flood_pushes_out_only_the_flooders_readings(monkeypatch):
    honest, flooder = Drone().lanes(1), Drone(east_m=5000).lanes(6)
    monkeypatch.setattr(readings, "MAX_READINGS", 100)
    drone = Drone().listen_to(honest).listen_to(flooder, "flooder", rounds=40)
    assert len(held(drone)) == 100
    assert drone.out_to(500).lte_up_at(800) < 0.5


def test_news_stays_small():
    drone = Drone().lanes(4)
    assert max(len(drone.map.news(drone.now)) for _ in range(30)) <= MAX_NEWS_BYTES < 400


@pytest.mark.parametrize("news", [b"short", bytes(PACKED.itemsize * 100), b"\xff" * PACKED.itemsize])
def test_malformed_news_is_dropped_whole(news):
    drone = Drone()
    drone.map.hear("other", Drone().out_to(100).map.news(10)[: PACKED.itemsize] + news, 0.0, 0.0)
    assert (drone.map.dropped, drone.map.changes) == (1, 0)


@given(st.data())
def test_any_news_leaves_the_forecast_sound(data):
    drone = Drone().out_to(100)
    cells = st.sampled_from(held(drone)["cell"].tolist()) | st.integers(0, 999) | st.integers(0, 2**48)
    rows = st.tuples(cells, st.integers(0, 65535), *[st.integers(0, 255)] * 3)
    drone.map.hear("other", np.array(data.draw(st.lists(rows, max_size=8)), PACKED).tobytes(), 0.0, drone.now)
    for link in drone.out_to(160).links:
        if ahead := link.ahead:
            assert all(0 <= each <= 1 for each in ahead.up + ahead.sure)
            assert all(0 < each < 1e13 for each in ahead.bps)


def test_the_map_rides_with_any_models_critics_or_none_and_release_0_1_0_passes_over_it():
    class Released(msgspec.Struct, array_like=True):
        format: int
        model: str
        run: int
        round: int
        degree: int
        shares: tuple[float, ...] | None
        drift: bytes

    critics = msgspec.msgpack.encode(Message(FORMAT, "model", 1, 1, 0, None, b"\1" * 8))
    old = msgspec.msgpack.decode(with_map(critics, b"news"), type=Released)
    assert old.drift == b"\1" * 8
    assert map_in(msgspec.msgpack.encode(old)) == map_in(b"\xc1") == b""
    assert map_in(with_map(critics, b"news")) == map_in(with_map(None, b"news")) == b"news"
    inbox = Inbox("model", 2)
    inbox.put("old", msgspec.msgpack.encode(old), 0.0)
    inbox.put("no critics", with_map(None, b"news"), 0.0)
    assert list(inbox.take()) == ["old"] and not any(inbox.dropped.values())
