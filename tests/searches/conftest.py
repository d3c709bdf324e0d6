import pytest

from tests.searches.rig import Field


@pytest.fixture
def field(tmp_path, monkeypatch):
    monkeypatch.setattr("uav_runtime.drone.delivery.outbox.GATHER_S", 0.01)
    monkeypatch.setattr("uav_runtime.edge.room.RESERVE_BYTES", 1000)
    return Field(tmp_path)
