"""Stands between the clients and the intake, so that their connections and tasks outlast a reload."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from uav_runtime.common.result import Result
from uav_runtime.drone.capture.capture import Capture
from uav_runtime.drone.intake import TIMER_SLACK_S, Intake

RELOADING = "the daemon was reloading"

Commands = Mapping[str, Callable[[str], Any]]  # Each takes the request's argument, and may be a coroutine function.


class ReloadGate:
    def __init__(self, intake: Intake, commands: Commands) -> None:
        self.intake, self.commands = intake, commands
        self._holding = False
        self._dismissal: str | None = None
        self._held: dict[asyncio.TimerHandle, Capture] = {}
        self._missed: list[Capture] = []  # answered while held, and yet to be recorded

    def accept(self, capture: Capture) -> None:
        capture.put_back = self.accept
        if not self._holding:
            self.intake.accept(capture)
            return

        def give_up() -> None:
            del self._held[timer]
            self._missed.append(replace(capture, payload=memoryview(b""), respond=lambda *answer: None))
            why, latency_s = self._dismissal or RELOADING, time.monotonic() - capture.submitted_at
            result = Result(status="dropped", error=why, workload=capture.workload, latency_s=latency_s)
            capture.respond(result, None)

        left_s = capture.submitted_at + capture.deadline_s - TIMER_SLACK_S - time.monotonic()
        timer = asyncio.get_running_loop().call_later(0.0 if self._dismissal else left_s, give_up)
        self._held[timer] = capture

    def hold(self, dismissal: str | None) -> None:
        """Tasks wait for `resume`, up to their deadlines. With a `dismissal`, they are answered with that."""
        self._holding, self._dismissal = True, dismissal
        self.intake.wind_up(dismissal)

    def resume(self, intake: Intake, commands: Commands) -> None:
        self.intake, self.commands, self._holding = intake, commands, False
        held, missed, self._held, self._missed = self._held, self._missed, {}, []
        for capture in missed:
            intake.refuse(capture, 0, RELOADING)
        for timer, capture in held.items():
            timer.cancel()
            intake.accept(capture)
