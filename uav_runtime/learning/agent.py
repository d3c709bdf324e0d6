"""One drone's learning. The driver reports finished tasks and peers' messages, and calls `interval`.

Only the output layers learn in flight. The critics are then linear in what is sent, so averaging them averages
their predictions, and a message takes under 2 kB. R is the critic that predicts each route's reward (see `update`).
"""

import random

import msgspec
import numpy as np

from uav_runtime.learning import update
from uav_runtime.learning.acting import ADAPTED, CHECK, Acting
from uav_runtime.learning.consensus import PullLimit, average
from uav_runtime.learning.experience import Experience
from uav_runtime.learning.guard import Guard
from uav_runtime.learning.messages import FORMAT, MAX_DRIFT, Inbox, Message, in_range
from uav_runtime.learning.network import Floats, Network, length, pack, unpack
from uav_runtime.learning.saved import Learned
from uav_runtime.learning.status import LearningStatus
from uav_runtime.learning.update import ROUTES, Samples
from uav_runtime.routing.cost import TINY, Weights
from uav_runtime.routing.task import Task

CRITIC_GAIN = 0.02  # the share of its error that one task corrects, on a drone alone
MAX_GAIN = 0.8  # under 1, so that a step never overshoots
FORGETTING = 0.025  # per unit of gain: without new evidence the critics go back to the installed ones
ACTOR_GAIN, ACTOR_STEPS = 3.0, 3
SHARPNESS = 12.0  # of the policy that R recommends: scores per unit of log cost
COST_FLOOR = 0.05  # in local runs; R is not exact enough to tell smaller costs apart
# R is ignored until a route's log cost has moved from the installed R's by the first, and fully trusted at the second.
LEAST_NEWS, FULL_NEWS = 0.15, 0.5
SETTLING_TASKS = 50  # before the first try of another route


class Agent:
    """Changes the weights of `acting`, whose model must have critics. It ignores an unrelated model's `learned`."""

    def __init__(self, acting: Acting, weights: Weights, learned: Learned | None = None) -> None:
        model = acting.installed
        assert model.network and model.critics
        self.acting, self.guard = acting, Guard()
        self.updates = self.rounds = 0
        self._installed_actor, self._installed_critics = model.network, model.critics
        self._actor, self._critics = model.network.copy(), model.critics.copy()
        self._origin = self._heads()
        self.drift: Floats = np.zeros_like(self._origin)  # µ, v and λ, less the installed ones
        self.inbox = Inbox(model.hash, self._origin.size)
        self._experience = Experience(model.columns, weights)
        self._run = random.getrandbits(62)
        self._shares = [(0.0,) * ROUTES]  # by neighbour and route
        self._pull_limit = PullLimit()
        acting.trying = False
        acting.adopt(None)
        if learned and learned.model in (model.hash, *model.card.inherits):
            self._restore(learned)

    def finished(self, task: Task) -> None:
        self._experience.add(task)

    def interval(self, degree: int) -> bytes:
        """Average, learn, and return the message for the drone's `degree` neighbours."""
        self.rounds += 1
        heard = self.inbox.take()
        if heard:
            drifts = self._pull_limit.draw_in(self.drift, {name: unpack(each.drift) for name, each in heard.items()})
            self._move_to(average(self.drift, [(drifts[name], each.degree) for name, each in heard.items()]))
        busy = [each.shares for each in heard.values() if each.shares]
        if busy or not degree:
            self._shares = busy or [(0.0,) * ROUTES]
        if news := self._experience.take(self._shares):
            self._learn(*news, busy_peers=len(busy))
        model, shares = self.acting.installed.hash, self._experience.shares
        return msgspec.msgpack.encode(Message(FORMAT, model, self._run, self.rounds, degree, shares, pack(self.drift)))

    def pause(self) -> None:
        """No more tries of other routes until the next update."""
        self.acting.trying = False
        self.inbox.take()

    def learned(self) -> Learned:
        acting, guard = self.acting, self.guard
        return Learned(acting.installed.hash, pack(self.drift), acting.head, self.updates, guard.trips, guard.rest)

    def status(self) -> LearningStatus:
        return LearningStatus(
            updates=self.updates,
            state="guarded" if self.guard.rest else "learning",
            rounds=self.rounds,
            adapted=self.acting.head is not None,
            mean_cost=round(-self._critics.mean, 4) if self.updates else None,
            drift=length(self.drift),
            disagreement=self._pull_limit.furthest,
            guard_trips=self.guard.trips,
            dropped=dict(self.inbox.dropped),
        )

    def _restore(self, learned: Learned) -> None:
        head = learned.head or pack(self._actor.head)
        if (len(learned.drift), len(head)) != (self._origin.nbytes, self._actor.head.nbytes):
            return
        if in_range(unpack(learned.drift)) and np.isfinite(unpack(head)).all():
            self._move_to(unpack(learned.drift))
            self._actor.head[:] = unpack(head)
            self.acting.adopt(learned.head)
            self.updates, self.guard.trips, self.guard.rest = learned.updates, learned.trips, learned.rest

    def _heads(self) -> Floats:
        critics = self._critics
        return np.concatenate([[critics.mean], critics.value.head, critics.reward.head], dtype=np.float32)

    def _move_to(self, drift: Floats) -> None:
        self.drift = drift * min(1.0, MAX_DRIFT / (length(drift) + TINY))
        heads = self._origin + self.drift
        critics, split = self._critics, 1 + self._critics.value.head.size
        critics.mean, critics.value.head[:], critics.reward.head[:] = float(heads[0]), heads[1:split], heads[split:]

    def _learn(self, window: Samples, reasons: list[str], fresh: int, busy_peers: int) -> None:
        """The last `fresh` tasks of `window` are new. Its very last has no next state yet."""
        self.updates += 1
        critics, moves = self._critics, slice(-fresh - 1, -1)
        if ADAPTED in reasons[moves] or CHECK in reasons[moves]:
            self.guard.compare(reasons[moves], update.td_errors(critics, window[moves], window.reward[moves]).tolist())
        self.guard.flew(fresh)
        self._step_actor(window)  # by the averaged critics, before our own step makes them noisy
        # While the forecasts hold, other routes cost what they say, and a try would only waste the difference.
        self.acting.trying = self._experience.count >= SETTLING_TASKS and self.acting.head is not None

        # Averaging will divide this step among the neighbours, so it can be that much longer for the same noise.
        gain = min(CRITIC_GAIN * fresh * (1 + busy_peers), MAX_GAIN)
        new = window[-fresh:]
        stride = gain / _sensitivity(critics.reward, new.state)
        _ascend(critics.reward, stride, update.reward_direction(critics, new))
        if len(reasons) > 1:
            _ascend(critics.value, stride, update.value_direction(critics, window[moves]))
        critics.mean += gain * (float(new.reward.mean()) - critics.mean)
        self._move_to((self._heads() - self._origin) * (1 - FORGETTING * gain))

    def _step_actor(self, window: Samples) -> None:
        """Towards the routes that R finds cheap, but only in states where it has news since training."""
        now, before = (
            np.log(np.maximum(-critics.reward(window.state), 0) + COST_FLOOR)
            for critics in (self._critics, self._installed_critics)
        )
        news = (np.abs(now - before) * window.allowed).max(1, keepdims=True)
        trust = np.clip((news - LEAST_NEWS) / (FULL_NEWS - LEAST_NEWS), 0, 1)
        actor = self._actor
        if self.guard.rest or not trust.any():
            actor.head[:] = self._installed_actor.head
            self.acting.adopt(None)
            return
        scores = (1 - trust) * self._installed_actor(window.observation) - trust * SHARPNESS * now
        wanted = update.probabilities(scores, window.allowed)
        stride = ACTOR_GAIN / _sensitivity(actor, window.observation)
        for _ in range(ACTOR_STEPS):
            _ascend(actor, stride, update.actor_direction(actor, window, wanted))
        self.acting.adopt(pack(actor.head))


def _sensitivity(network: Network, rows: Floats) -> float:
    """How far an output moves for a unit step. Dividing by it makes one gain suit any model and workload."""
    return 1 + (length(network.hidden(rows)) ** 2 + length(rows) ** 2) / len(rows)


def _ascend(network: Network, stride: float, direction: Floats) -> None:
    network.head += stride * direction[-network.head.size :]
