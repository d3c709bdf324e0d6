"""Runs a driver as the daemon does, and waits on what it reports."""

import asyncio
import threading
import time
from contextlib import contextmanager

from uav_runtime.drone.sensors.latest import LatestReading


def wait_until(condition, seen=lambda: None):
    give_up_at_s = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < give_up_at_s, f"timed out, with {seen()}"
        time.sleep(0.005)
    return result


@contextmanager
def running(coroutine):
    """Run it on a loop of its own; it must last until it is cancelled."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([task]),), daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join()
        loop.close()
    assert task.cancelled(), task.exception()


class Watched(LatestReading):
    def reading(self, **wanted):
        """The next reading that has these values."""
        since_s = time.monotonic()

        def match():
            now_s = time.monotonic()
            value = self.fresh(now_s)
            new = value is not None and self.age_s(now_s) < now_s - since_s
            return new and all(getattr(value, name) == wanted[name] for name in wanted) and value

        return wait_until(match, lambda: (self.fresh(time.monotonic()), self.fault))

    def failure(self, code):
        return wait_until(lambda: (fault := self.fault) and fault.code == code and fault, lambda: self.fault)


@contextmanager
def watching(watch, device, *more):
    latest = Watched(stale_after_s=5)
    with running(watch(device, latest, *more)):
        yield latest


def levels(diagnoses):
    assert all(diagnosis.fix for diagnosis in diagnoses if diagnosis.level != "ok")
    return {diagnosis.code: diagnosis.level for diagnosis in diagnoses}
