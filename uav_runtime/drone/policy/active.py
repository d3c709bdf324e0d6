"""Which policy makes the decisions, and the fall-back when the model is unusable."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.common.errors import UserError
from uav_runtime.config.files import DroneConfig
from uav_runtime.drone.policy.installed import InstalledActor, InstalledActors, first_usable
from uav_runtime.learning.acting import Acting
from uav_runtime.learning.actor import Actor
from uav_runtime.routing.backlog.choice import Choice
from uav_runtime.routing.policy import RULES

log = logging.getLogger(__name__)

REPEAT_WEIGHTS_TASKS = 50  # so that a log whose older files are gone can still be replayed
RECENT_VERSIONS = 4  # of the adapted weights: tasks under way may have been decided by any of these


class _Decider(NamedTuple):
    """The weights that decided a task."""

    actor: str | None = None
    version: str | None = None
    head: bytes | None = None


class ActivePolicy:
    def __init__(self, config: DroneConfig) -> None:
        self.models = InstalledActors(config)
        self.path = self.models.base
        self.acting: Acting | None = None
        self.fault: Diagnosis | None = None
        self._wanted = config.routing.policy
        self._earlier: dict[int, _Decider] = {}  # by task
        self._logged: dict[str, int] = {}  # by version: the task whose record last held those weights

    def load(self) -> None:
        paths = self.models.paths()
        fix = "export it again, or remove `model` from [routing] to use the shipped one"
        if len(paths) > 1:
            fix = "install it again, or run `uav-runtime model rollback`"
        try:
            model, problem = first_usable(paths)
        except UserError as error:
            self.fault = Diagnosis("model.unusable", "fail", f"{error}. The {self.policy} rule is routing", fix)
        else:
            self.fly(model)
            if problem:
                self.fault = Diagnosis("model.unusable", "fail", f"{problem}. {self.path} stands in for it", fix)
        if self.fault:
            log.error("%s", self.fault.message)

    def fly(self, model: InstalledActor) -> None:
        self.path, self.acting, self.fault = model.path, Acting(model.actor), None

    @property
    def actor(self) -> Actor | None:
        return self.acting.installed if self.acting else None

    @property
    def policy(self) -> str:
        return "greedy" if self._wanted == "actor" and self.acting is None else self._wanted

    def choose(self, observation: Sequence[float], mask: int) -> tuple[int, str]:
        if self.acting and self._wanted == "actor":
            return self.acting.choose(observation, mask)
        return RULES[self.policy].choose(observation, mask)

    def choose_look(self, choice: Choice) -> tuple[int, str]:
        if self.acting and self._wanted == "actor":
            return self.acting.choose_look(choice)
        return choice.cheapest(), "greedy"

    def adviser(self) -> Actor | None:
        """The actor, while a fixed rule flies."""
        return None if self._wanted == "actor" else self.actor

    def before_change(self, under_way: Iterable[int]) -> None:
        """The weights may be about to change, and these tasks' records must name the ones that decided them."""
        now = self._weights()
        self._earlier = {task: self._earlier.get(task, now) for task in under_way}

    def credits(self, task: int) -> dict[str, Any]:
        """The fields of a task's record that say which weights decided it."""
        actor, version, head = self._earlier.get(task) or self._weights()
        if version and task >= self._logged.get(version, -REPEAT_WEIGHTS_TASKS) + REPEAT_WEIGHTS_TASKS:
            self._logged = {**dict(list(self._logged.items())[-RECENT_VERSIONS:]), version: task}
            return {"actor": actor, "adapted": version, "adapted_head": head}
        return {"actor": actor, "adapted": version}

    def _weights(self) -> _Decider:
        acting = self.acting
        return _Decider(acting.installed.hash, acting.version, acting.head) if acting else _Decider()
