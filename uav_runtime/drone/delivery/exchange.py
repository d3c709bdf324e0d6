"""Sends a note to the edge and waits for its answer."""

import asyncio
import time
from typing import Generic, Protocol, TypeVar

import msgspec

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.links.uplink import Uplink
from uav_runtime.drone.links.uplinks import Uplinks
from uav_runtime.protocol import notes
from uav_runtime.protocol.radio_frames import Topic


class _NumberedAnswer(Protocol):
    number: int
    error: str | None


A = TypeVar("A", bound=_NumberedAnswer)

CHECK_S = 0.25
ANSWER_S = 60.0
REFUSED_PAUSE_S = 5.0


class Exchange(Generic[A]):
    """One at a time. The edge treats a repeat as harmless, so after any doubt the note is simply sent again."""

    def __init__(self, uplinks: Uplinks, topic: Topic, answer: type[A] | None, about: str = "") -> None:
        """Without an `answer`, the topic has another reader, which passes them to `answered`."""
        self.number = 0  # of the next note
        self.fault: Diagnosis | None = None
        self._topic = topic
        self._about = about or topic
        self._answer: asyncio.Future[A] | None = None
        if answer:
            uplinks.subscribe(topic, lambda body: self.answered(notes.decode(body, answer)))

    async def run(self, uplink: Uplink, note: msgspec.Struct) -> A | None:
        """None if the link failed first, or the edge could not store it."""
        connection, until = uplink.connection, time.monotonic() + ANSWER_S
        self._answer = awaited = asyncio.get_running_loop().create_future()
        if not connection or not connection.post(self._topic, notes.encode(note)):
            await asyncio.sleep(CHECK_S)
            return None
        while not awaited.done() and uplink.connection is connection and uplink.link.up and time.monotonic() < until:
            await asyncio.wait([awaited], timeout=CHECK_S)
        self.number += 1
        if not awaited.done():
            return None
        answer: A = awaited.result()
        if answer.error:
            message = f"the edge cannot store this drone's {self._about}: {answer.error}"
            self.fault = Diagnosis(f"{self._about}.refused", "warn", message, "free space on the edge")
            await asyncio.sleep(REFUSED_PAUSE_S)
            return None
        self.fault = None
        return answer

    def answered(self, answer: A) -> None:
        if answer.number == self.number and self._answer and not self._answer.done():
            self._answer.set_result(answer)
