"""What the daemon and the edge share as long-running services: the event loop, signals, and systemd's notifications."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Generic, TypeVar

from uav_runtime.common.errors import UserError

log = logging.getLogger(__name__)
T = TypeVar("T")

TRIM_EVERY_S = 10.0
_M_ARENA_MAX = -8


def run(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        new_event_loop = asyncio.SelectorEventLoop
    else:
        from uvloop import new_event_loop
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(main)


def call_at(when: float, callback: Callable[..., None], *arguments: object) -> asyncio.TimerHandle:
    """`when` is on the monotonic clock.

    uvloop rounds a delay to the nearest millisecond, so a callback that finds itself early and waits again would spin.
    """
    delay_s = when - time.monotonic()
    return asyncio.get_running_loop().call_later(delay_s + 0.00051 if delay_s > 0 else 0, callback, *arguments)


async def look_up(host: str, port: int, kind: socket.SocketKind) -> list[Any]:
    """Look up a host on a thread. uvloop's own look-up does two at a time, and a hung one blocks `sock_connect`."""
    return await asyncio.to_thread(socket.getaddrinfo, host.encode(), port, type=kind)  # text would load IDNA, 0.5 MiB


def notify(message: str) -> None:
    """Tell systemd, if it started us."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def run_until(stop: asyncio.Event, coroutines: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Run `coroutines` until `stop` is set. One that raises ends them all, so that the service is restarted whole."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
        await stop.wait()
        for task in tasks:
            task.cancel()


def _glibc(function: str) -> Callable[..., int] | None:
    return getattr(ctypes.CDLL(None), function, None) if sys.platform == "linux" else None


def share_one_heap() -> None:
    """Call it before any thread starts. glibc would give each its own, whose free memory no other can use."""
    if mallopt := _glibc("mallopt"):
        mallopt(_M_ARENA_MAX, 1)


async def _give_back_memory() -> None:
    """glibc keeps what a burst of pictures or a reload has freed, unless it is asked."""
    trim = _glibc("malloc_trim")
    while trim:
        await asyncio.sleep(TRIM_EVERY_S)
        trim(0)


class Reloading(Generic[T]):
    """Serves until Ctrl-C or SIGTERM. On SIGHUP a new set-up is prepared meanwhile, and takes over only if it loads."""

    def __init__(self, prepare: Callable[[], Awaitable[T]], release: Callable[[T], Awaitable[None]]) -> None:
        self.stopping = False
        self.error: str | None = None  # why the last reload was refused
        self._prepare, self._release = prepare, release
        self._next: T | None = None
        self._hangup, self._switch = asyncio.Event(), asyncio.Event()
        self._preparing = asyncio.Lock()

    async def run(self, serve: Callable[[T, asyncio.Event], Awaitable[None]]) -> None:
        """`serve` returns when its event is set."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._stop))
        if sys.platform != "win32":
            loop.add_signal_handler(signal.SIGHUP, self._hangup.set)
        self._next = await self._prepare()
        background = [asyncio.create_task(each) for each in (self._reload(), _give_back_memory())]
        try:
            while self._next and not self.stopping:
                setup, self._next = self._next, None
                self._switch.clear()
                try:
                    await serve(setup, self._switch)
                finally:
                    await self._release(setup)
                gc.collect()  # a set-up is full of cycles, and a full collection may be hours away
        finally:
            for each in background:
                each.cancel()
            await asyncio.wait(background)
            if self._next:
                await self._release(self._next)

    def _stop(self) -> None:
        self.stopping = True
        notify("STOPPING=1")
        self._switch.set()

    async def change(self, prepare: Callable[[], Awaitable[T]]) -> None:
        """What `prepare` returns takes over. One is prepared at a time, so each can build on the one before."""
        async with self._preparing:
            setup = await prepare()
            superseded, self._next = self._next, setup
            log.info("reloading")
            self._switch.set()
            if superseded:
                await self._release(superseded)

    async def _reload(self) -> None:
        while True:
            await self._hangup.wait()
            self._hangup.clear()
            try:
                await self.change(self._prepare)
                self.error = None
            except (UserError, OSError) as error:  # the second if no worker can be started
                self.error = f"the reload was refused, and the old config goes on: {error}"
                log.error("%s", self.error)
