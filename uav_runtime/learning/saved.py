"""What a drone has learned, as it is kept between runs."""

from typing import Literal, get_args

import msgspec

from uav_runtime.common.errors import UserError

Order = Literal["freeze", "resume", "reset"]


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

    def obey(self, order: str) -> None:
        if order not in get_args(Order):
            raise UserError(f"learning cannot {order[:40]!r}: use {', '.join(get_args(Order))}")
        if order == "reset":
            self.learned = None
        else:
            self.frozen = order == "freeze"
