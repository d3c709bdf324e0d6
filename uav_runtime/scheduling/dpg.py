"""The trained deep policy gradient scheduler, run with onnxruntime.

This is the one module of the core that reads a file, because `DpgScheduler()` is documented to load the shipped model.
Nothing else in the core imports it.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from uav_runtime.common.policy_sessions import open_session, refusing
from uav_runtime.scheduling.base import Decision, Grant, HandBack, Job, book, shortest_first
from uav_runtime.scheduling.state import ACTIONS, JOB_SLOTS, LOCAL, OFFLOAD, STATE_VERSION, WAIT, Floats, State
from uav_runtime.system.policy_models import read_model
from uav_runtime.system.shipped import shipped_model

CARD_KEY = "uav_runtime.scheduler"  # in the ONNX metadata
UNABLE_FACTOR = 4  # a job that cannot run on board is shown to the model as this many times slower there


class SchedulerCard(msgspec.Struct):
    state_version: int
    provenance: dict[str, Any]


class DpgScheduler:
    """Takes the allowed action with the highest score. Without a path it loads the shipped model."""

    def __init__(self, path: Path | None = None) -> None:
        path = path or shipped_model("scheduler.onnx")
        content = read_model(path, "scheduler")
        with refusing(str(path), "scheduler"):
            self._session = open_session(content)
            self.card = _read_card(self._session.get_modelmeta().custom_metadata_map)
            scores = self.scores(_state([Job(1, 1, 3)], 1, 0, 0).features())
            if scores.shape != (1, ACTIONS) or not np.isfinite(scores).all():
                raise ValueError(f"it does not give {ACTIONS} finite scores")

    def scores(self, features: Floats) -> Floats:
        scores: Floats = self._session.run(["scores"], {"features": features})[0]
        return scores

    def decide(self, jobs: Sequence[Job], uplink_busy_s: float, server_busy_s: float) -> Decision:
        line = shortest_first(jobs)
        busy_s = uplink_busy_s, server_busy_s
        while line:
            action = self._act([jobs[index] for index in line[:JOB_SLOTS]], len(line), *busy_s)
            if action == WAIT:
                break
            if action >= LOCAL:
                return HandBack(line[action - LOCAL])
            index = line.pop(action - OFFLOAD)
            if uplink_busy_s <= 0:
                return Grant(index)
            busy_s = book(jobs[index], *busy_s)  # Later turns are only assumed here, and decided when they come.
        return None

    def _act(self, in_view: list[Job], waiting: int, uplink_busy_s: float, server_busy_s: float) -> int:
        state = _state(in_view, waiting, uplink_busy_s, server_busy_s)
        allowed = state.allowed()[0]
        allowed[OFFLOAD:LOCAL] &= state.finish[0] < state.jobs[2, 0]  # No job is offloaded if that is slower.
        for slot, job in enumerate(in_view):
            if job.local_s == math.inf:
                allowed[OFFLOAD + slot], allowed[LOCAL + slot] = True, False
        actions = np.flatnonzero(allowed)
        return int(actions[self.scores(state.features())[0, actions].argmax()])


def _state(in_view: list[Job], waiting: int, uplink_busy_s: float, server_busy_s: float) -> State:
    times = np.zeros((3, 1, JOB_SLOTS), np.float32)
    for slot, job in enumerate(in_view):
        _, offloaded_s = book(job, uplink_busy_s, server_busy_s)
        local_s = job.local_s if job.local_s < math.inf else UNABLE_FACTOR * offloaded_s
        times[:, 0, slot] = job.upload_s, job.edge_s, local_s
    uplink, server = np.array([[uplink_busy_s], [server_busy_s]], np.float32)
    return State(times, np.array([waiting]), uplink, server).rescaled()


def _read_card(metadata: dict[str, str]) -> SchedulerCard:
    if CARD_KEY not in metadata:
        raise ValueError("it was not written by `uav-train train-scheduler`")
    card = msgspec.json.decode(metadata[CARD_KEY], type=SchedulerCard)
    if card.state_version != STATE_VERSION:
        raise ValueError(f"it was trained on state v{card.state_version}, but this release builds v{STATE_VERSION}")
    return card
