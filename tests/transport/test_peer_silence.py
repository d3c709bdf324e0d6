"""When a drone gives up on a neighbour."""

from types import SimpleNamespace

import pytest

from uav_runtime.drone.peers import connection
from uav_runtime.drone.peers.connection import PeerConnection, Received


@pytest.mark.parametrize(("rtt_s", "kept_s", "gone_s"), [(0.01, 2.9, 3.1), (4.0, 6.0, 12.0)])
def test_a_neighbour_on_a_long_path_is_kept_and_a_silent_near_one_is_not(monkeypatch, rtt_s, kept_s, gone_s):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(connection, "time", clock)
    peer = PeerConnection(SimpleNamespace(moved=lambda size: None), dialled=True)
    peer.offer(b"")
    assert not peer.gone(3.0, rtt_s)
    clock.monotonic = lambda: rtt_s
    peer.frame_received(Received(), None)
    assert not peer.gone(3.0, rtt_s + kept_s)
    assert peer.gone(3.0, rtt_s + gone_s)
