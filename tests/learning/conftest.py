import pytest

from uav_runtime.learning.actor import Actor
from uav_runtime.system.shipped import shipped_model


@pytest.fixture(scope="session")
def actor():
    return Actor(shipped_model("actor.onnx"))
