import pytest

from uav_runtime.drone.policy.installed import load_actor
from uav_runtime.system.shipped import shipped_model


@pytest.fixture(scope="session")
def actor():
    return load_actor(shipped_model("actor.onnx"))
