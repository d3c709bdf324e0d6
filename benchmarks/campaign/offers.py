"""Strikes a drone as it takes a new model from the edge. It must be left with all of the old one or of the new."""

import contextlib
import functools
import hashlib
import math
import signal
import time

from benchmarks.campaign.fleet import PATIENCE_S, patient_client
from benchmarks.made_models import write_classifier
from uav_runtime.client import DaemonError
from uav_sitl.processes import amend_config, wait_for

MEGABYTES = 0.05  # Transfers make way when a link is slow, and on a busy machine every emulated link is.


def taking_a_model(fault, fleet, drone, rng):
    """The first argument of `fault` is a function that has the edge offer the new model."""
    fleet.frames_resume_at = math.inf  # They would fill the links. The other cameras go on.
    if not _model_of(drone):
        first, offer = _new_model(fleet, rng)
        offer()
        _await_everywhere(fleet, first)
    old, (new, offer) = _model_of(drone), _new_model(fleet, rng)
    fault(offer, fleet, drone, rng)
    assert _model_of(drone) in (old, new), "it flies neither the old model nor the new one"
    _await_everywhere(fleet, new)


def under_way(fault, offer, fleet, drone, rng):
    """The fault comes as the model is fetched, tried or switched to."""
    old = _model_of(drone)
    offer()
    wait_for(lambda: _status(drone)["following"]["what"] or _model_of(drone) != old, "the offer", PATIENCE_S)
    time.sleep(rng.choice((0.0, rng.random())))
    fault(fleet, drone, rng)


def _new_model(fleet, rng):
    """Its hash, and the function that offers it."""
    made = fleet.edge.folder / "next.onnx"
    write_classifier(made, MEGABYTES, rng.getrandbits(32))

    @functools.cache
    def reload():
        made.replace(made.with_name("model.onnx"))
        amend_config(fleet.edge.config, {"workloads": {"detect": {"model": "model.onnx"}}})
        fleet.edge.signal(signal.SIGHUP)

    return hashlib.sha256(made.read_bytes()).hexdigest(), lambda *_: reload()


def _await_everywhere(fleet, model):
    wait_for(lambda: all(_model_of(drone) == model for drone in fleet.drones), "the drones to follow", PATIENCE_S)


def _status(drone):
    def answer():
        with contextlib.suppress(DaemonError), patient_client(drone) as client:
            return client.status()

    time.sleep(0.05)  # The emulated radios run in this process, and polling must not starve them.
    return wait_for(answer, "its status", PATIENCE_S)


def _model_of(drone):
    """The worker hashes the bytes that it has loaded."""
    return _status(drone)["workloads"].get("detect", {}).get("model_hash")
