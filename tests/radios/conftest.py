import pytest

from uav_runtime.drone.sensors import polling


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr(polling, "PERIOD_S", 0.01)
