"""The learned baselines by name."""

from dataclasses import dataclass

from uav_training.papers.baselines.actor_critic import AcCoach, PaperMarl, SingleAc
from uav_training.papers.baselines.dqn import DqnCoach, MarlDqn, SingleDqn
from uav_training.papers.baselines.droo import Droo, DrooCoach
from uav_training.papers.baselines.learners import Coach, Crew
from uav_training.papers.baselines.model import Settings


@dataclass(frozen=True)
class Method:
    crew: type[Crew]
    coach: type[Coach]
    candidates: tuple[Settings, ...]  # tried on each scenario
    weights: str  # the file's stem. The two DQNs of Sacco et al. differ only in flight


_AC = tuple(Settings(tolerance=tolerance) for tolerance in (0.05, 0.2, 0.35, 0.5, 0.7))
_DQN = tuple(
    Settings(tolerance=t, discount=d) for t, d in ((0.2, 0.0), (0.35, 0.0), (0.5, 0.0), (0.7, 0.0), (0.5, 0.5))
)
_HOTBOOT = tuple(Settings(tolerance=None, discount=discount) for discount in (0.0, 0.5, 0.7, 0.85, 0.95))
_DROO = tuple(
    Settings(overlap=overlap, trust=trust, imitation_step=0.002)
    for overlap, trust in ((0.0, 0.6), (0.0, 0.45), (0.15, 0.7), (0.3, 1.0), (1.0, 1.0))
)
METHODS = {
    "paper-marl": Method(PaperMarl, AcCoach, _AC, "paper-marl"),
    "droo": Method(Droo, DrooCoach, _DROO, "droo"),
    "hotboot-dqn": Method(SingleDqn, DqnCoach, _HOTBOOT, "hotboot-dqn"),
    "single-ac": Method(SingleAc, AcCoach, _AC, "single-ac"),
    "single-dqn": Method(SingleDqn, DqnCoach, _DQN, "single-dqn"),
    "marl-dqn": Method(MarlDqn, DqnCoach, _DQN, "single-dqn"),
}
