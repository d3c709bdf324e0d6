import pytest

from uav_runtime.routing.actor import Actor
from uav_runtime.shipped import shipped_model


@pytest.fixture(scope="session")
def actor():
    return Actor(shipped_model("actor.onnx"))
