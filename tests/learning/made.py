"""Models, tasks and states made to order."""

import numpy as np
import pytest

from uav_runtime.learning.acting import Acting
from uav_runtime.learning.agent import Agent
from uav_runtime.learning.network import Network, pack
from uav_runtime.learning.saved import Learned
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.observation import FEATURES

PAPER_FEATURES = ["distance", "rssi", "rsrq", "wifi_rate", "wifi_rtt", "wifi_loss", "lte_rate", "lte_rtt", "lte_loss"]


def agent_of(actor, learned=None, seed=0):
    return Agent(Acting(actor, seed), Weights(), learned)


def perturbed(actor, seed, distance=1.0):
    drift = np.random.default_rng(seed).normal(size=agent_of(actor).drift.size)
    return Learned(actor.hash, pack(drift * distance / np.linalg.norm(drift)))


def favouring(actor, route):
    """An output layer that takes `route` whenever it may."""
    network = actor.network.copy()
    network.layers["b2"][route] += 100
    return pack(network.head)


def observation(**features):
    return [features.get(name, 0.0) for name in FEATURES]


def spread(drifts):
    return max(np.linalg.norm(one - other) for one in drifts for other in drifts)


def small_model(route, hidden=16, **provenance):
    """A file with nine features, no skip and no critics, which takes `route` whenever it may."""
    pytest.importorskip("onnx", reason="needs the train extra")
    from uav_training.actor.export import serialise

    network = Network.random(len(PAPER_FEATURES), hidden, 3, np.random.default_rng(0))
    network.layers["b2"][route] = 1
    return serialise(network.layers, PAPER_FEATURES, {"command": f"always {route}", **provenance})
