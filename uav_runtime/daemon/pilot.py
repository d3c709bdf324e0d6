"""Which policy makes the decisions, and the fall-back when the model is unusable."""

import logging
from collections.abc import Sequence
from pathlib import Path

from uav_runtime.config import DroneConfig
from uav_runtime.errors import UserError
from uav_runtime.health import Finding
from uav_runtime.routing.actor import Actor
from uav_runtime.routing.policy import RULES
from uav_runtime.routing.routes import plan_name
from uav_runtime.shipped import shipped_model

log = logging.getLogger(__name__)


class Pilot:
    def __init__(self, config: DroneConfig) -> None:
        self.path = Path(config.routing.model) if config.routing.model else shipped_model("actor.onnx")
        self.actor: Actor | None = None
        self.fault: Finding | None = None
        self._wanted = config.routing.policy

    def load(self) -> None:
        try:
            self.actor = Actor(self.path)
        except UserError as error:
            fix = "export it again, or remove `model` from [routing] to use the shipped one"
            self.fault = Finding("model.unusable", "fail", f"{error}. The {self.policy} rule is routing", fix)
            log.error("%s", self.fault.message)

    @property
    def policy(self) -> str:
        return "greedy" if self._wanted == "actor" and self.actor is None else self._wanted

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        if self.actor and self._wanted == "actor":
            return self.actor.choose(observation, mask)
        return RULES[self.policy].choose(observation, mask)

    def advice(self, observation: Sequence[float], mask: int) -> str | None:
        """What the actor would do, while a fixed rule flies."""
        if self.actor is None or self._wanted == "actor" or not observation:
            return None
        return plan_name(self.actor.choose(observation, mask)[0])
