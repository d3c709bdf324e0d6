"""Runs a blocking radio driver on a thread of its own, so that a stuck device holds up nothing else."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, Self, TypeVar

from uav_runtime.common.diagnosis import Diagnosis
from uav_runtime.drone.sensors.latest import LatestReading

T = TypeVar("T")

# A driver: it opens its device, yields one reading whenever it is asked, and raises when it cannot go on.
Readings = Generator[T, None, None]

PERIOD_S = 1.0
RETRY_PERIODS = 2  # reopening costs more than reading
STUCK_AFTER_S = 20.0  # longer than any driver's own time-outs add up to
CLOSE_WAIT_S = 0.2  # enough to release an idle device; a stuck one is not waited for
_REPLUG = "Check its cable and power supply, and see what `dmesg` says."


class DeviceError(Exception):
    """A fault that a driver can name. The text never quotes the device: its replies hold subscriber ids."""

    def __init__(self, code: str, message: str, fix: str, level: Literal["warn", "fail"] = "fail") -> None:
        super().__init__(message)
        self.diagnosis = Diagnosis(code, level, message, fix)


class DeviceThread:
    """Runs calls in order on a daemon thread. (An executor's thread, if stuck, would keep the process alive.)"""

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._calls.put(None)

    def call(self, function: Callable[[], T]) -> asyncio.Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # from here on it cannot be cancelled, so clean-up always runs
        self._calls.put((function, future))
        return asyncio.wrap_future(future)

    def _run(self) -> None:
        for function, future in iter(self._calls.get, None):
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)


def _step(device: str, readings: Readings[T]) -> T | Diagnosis:
    try:
        return next(readings)
    except DeviceError as error:
        return error.diagnosis
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__  # its text might quote a reply
        return Diagnosis(f"{device}.read", "fail", f"Reading the {device} device failed: {cause}.", _REPLUG)


def _stuck(device: str) -> Diagnosis:
    return Diagnosis(f"{device}.stuck", "fail", f"The {device} device has hung for {STUCK_AFTER_S:g} s.", _REPLUG)


async def poll(
    device: str, start: Callable[[], Readings[T]], latest: LatestReading[T], judge: Callable[[T], Diagnosis]
) -> None:
    """Publish readings until cancelled, restarting the driver after any fault. `judge` finds faults in a reading."""
    with DeviceThread(device) as thread:
        readings = start()
        try:
            while True:
                step = thread.call(partial(_step, device, readings))
                await asyncio.wait([step], timeout=STUCK_AFTER_S)
                if not step.done():
                    latest.fault = _stuck(device)
                    if not isinstance(await step, Diagnosis):
                        continue  # too old to publish
                outcome = step.result()
                if isinstance(outcome, Diagnosis):
                    latest.fault = outcome
                    readings = start()
                    await asyncio.sleep(RETRY_PERIODS * PERIOD_S)
                else:
                    latest.publish(outcome)
                    if (diagnosis := judge(outcome)).level != "ok":
                        latest.fault = diagnosis
                    await asyncio.sleep(PERIOD_S)
        finally:
            with contextlib.suppress(Exception):  # the device is stuck or has gone, and nobody is left to tell
                await asyncio.wait_for(thread.call(readings.close), CLOSE_WAIT_S)


async def read_once(device: str, readings: Readings[T]) -> T | Diagnosis:
    """One reading, or why there is none."""

    def first() -> T | Diagnosis:
        with contextlib.closing(readings):
            return _step(device, readings)

    with DeviceThread(device) as thread:
        try:
            return await asyncio.wait_for(thread.call(first), STUCK_AFTER_S)
        except TimeoutError:
            return _stuck(device)
