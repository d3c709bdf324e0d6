"""What a drone has learned, as it is kept between runs."""

from typing import Literal, get_args

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.learning.actor import Actor

Order = Literal["freeze", "resume", "reset"]
KEPT = 10  # as many actors as rollbacks can reach


class Learned(msgspec.Struct):
    model: str  # the hash of the installed one, without which the rest means nothing
    drift: bytes  # as in a message
    head: bytes | None = None  # the adapted actor's output layer
    updates: int = 0
    trips: int = 0
    rest: int = 0


class Saved(msgspec.Struct):
    frozen: bool = False
    learned: Learned | None = None
    earlier: list[Learned] = []  # under the actors that flew before, the latest first, for a rollback

    def keep(self, learned: Learned) -> None:
        self.earlier = [each for each in self._all() if each.model != learned.model][:KEPT]
        self.learned = learned

    def recall(self, actor: Actor) -> Learned | None:
        """What was learned under this actor, or else under one that it inherits from."""
        related = [each for each in self._all() if each.model in (actor.hash, *actor.card.inherits)]
        return max(related, key=lambda each: each.model == actor.hash, default=None)

    def _all(self) -> list[Learned]:
        return [self.learned, *self.earlier] if self.learned else self.earlier

    def obey(self, order: str) -> None:
        if order not in get_args(Order):
            raise UserError(f"learning cannot {order[:40]!r}: use {', '.join(get_args(Order))}")
        if order == "reset":
            self.learned, self.earlier = None, []
        else:
            self.frozen = order == "freeze"
