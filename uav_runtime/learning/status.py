"""The `learning` part of `status`."""

import msgspec


class LearningStatus(msgspec.Struct):
    updates: int = 0
    peers: int = 0

    def summary(self) -> list[str]:
        return [f"{self.updates} updates", f"{self.peers} peers"]
