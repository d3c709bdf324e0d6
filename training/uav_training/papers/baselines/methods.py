"""The learned baselines by name."""

from dataclasses import dataclass

from uav_training.papers.baselines.actor_critic import AcPretrainer, PaperMarl, SingleAc
from uav_training.papers.baselines.baseline import AgentSettings
from uav_training.papers.baselines.dqn import DqnPretrainer, MarlDqn, SingleDqn
from uav_training.papers.baselines.droo import Droo, DrooPretrainer
from uav_training.papers.baselines.learners import Agents, Pretrainer


@dataclass(frozen=True)
class Method:
    agents: type[Agents]
    pretrainer: type[Pretrainer]
    candidates: tuple[AgentSettings, ...]  # tried on each scenario
    weights: str  # the file's stem. The two DQNs of Sacco et al. differ only in flight


_AC = tuple(AgentSettings(tolerance=tolerance) for tolerance in (0.05, 0.2, 0.35, 0.5, 0.7))
_DQN = tuple(
    AgentSettings(tolerance=t, discount=d) for t, d in ((0.2, 0.0), (0.35, 0.0), (0.5, 0.0), (0.7, 0.0), (0.5, 0.5))
)
_HOTBOOT = tuple(AgentSettings(tolerance=None, discount=discount) for discount in (0.0, 0.5, 0.7, 0.85, 0.95))
_DROO = tuple(
    AgentSettings(overlap=overlap, trust=trust, imitation_step=0.002)
    for overlap, trust in ((0.0, 0.6), (0.0, 0.45), (0.15, 0.7), (0.3, 1.0), (1.0, 1.0))
)
METHODS = {
    "paper-marl": Method(PaperMarl, AcPretrainer, _AC, "paper-marl"),
    "droo": Method(Droo, DrooPretrainer, _DROO, "droo"),
    "hotboot-dqn": Method(SingleDqn, DqnPretrainer, _HOTBOOT, "hotboot-dqn"),
    "single-ac": Method(SingleAc, AcPretrainer, _AC, "single-ac"),
    "single-dqn": Method(SingleDqn, DqnPretrainer, _DQN, "single-dqn"),
    "marl-dqn": Method(MarlDqn, DqnPretrainer, _DQN, "single-dqn"),
}
