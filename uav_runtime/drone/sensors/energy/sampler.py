"""Reads devices that may be slow or stuck, each on a thread of its own."""

import math
import threading
import time
from collections.abc import Callable

_STUCK_S = 3.0
_RETRY_S = 5.0


class Sampler:
    """Calls `step` until stopped. `step` returns how long to pause, or raises OSError."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._tried = threading.Event()
        self._name = name
        self._step = step
        self._error: str | None = None
        self._busy_since_s = math.inf
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def fault(self) -> str | None:
        return f"the {self._name} does not answer" if time.monotonic() - self._busy_since_s > _STUCK_S else self._error

    def start(self) -> None:
        self._tried.clear()
        # Not an executor's thread: a read that never returns would hold up the daemon's exit.
        self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        self._thread.start()

    def wait_for_first_try(self) -> None:
        self._tried.wait(_STUCK_S + 0.5)

    def wake(self) -> None:
        """Cut the pause short, unless the device is failing."""
        if self._error is None:
            self._wake.set()

    def stop(self) -> None:
        self._thread = None
        self._wake.set()

    def _run(self) -> None:
        while self._thread is threading.current_thread():
            self._busy_since_s = time.monotonic()
            try:
                pause_s, self._error = self._step(), None
            except OSError as error:
                pause_s, self._error = _RETRY_S, str(error)
            self._busy_since_s = math.inf
            self._tried.set()
            self._wake.wait(pause_s)
            self._wake.clear()
