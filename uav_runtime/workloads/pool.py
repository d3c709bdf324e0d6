"""The pool of worker processes that the daemon and the edge run workloads in. It has no queue of its own."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.common.limits import MAX_PAYLOAD_BYTES
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads.channel import LENGTH, REQUEST, Action, WorkerResult, WorkerSetup, WorkloadInfo, frame
from uav_runtime.workloads.process import WorkerProcess

__all__ = ["Action", "WorkerCall", "WorkerResult", "Workers", "WorkloadError", "WorkloadInfo"]

log = logging.getLogger(__name__)

Payload = bytes | bytearray | memoryview

CALLABLE_GRACE_S = 0.25  # a callable cannot be interrupted: wait about as long as a restart would take
GRACE_S = 2.0  # other workloads stop by themselves, but one layer of a model on a busy Pi is slow
LOAD_TIMEOUT_S = 300.0  # a large model on a Pi's SD card, or a GPU provider compiling its kernels
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.1, 10.0
INLINE_BYTES = 16_384  # below this, one write to the socket is the cheaper way to send a payload
KEEP_SHARED_BYTES = 16_000_000  # the shared mapping is given back at once after a larger payload...
KEEP_SHARED_S = 10.0  # ...and otherwise when it has gone unused for this long

_RESULT = msgspec.msgpack.Decoder(WorkerResult)


class WorkloadError(UserError):
    """A workload does not load."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"[workloads.{name}]: {cause}")
        self.name, self.cause = name, cause


@dataclass(slots=True, eq=False)
class WorkerCall:
    """One run of a workload on one payload."""

    worker: "_PooledWorker"
    done: Callable[[WorkerResult], None]
    size: int
    grace_s: float  # how long it has to stop once it is cancelled, before its worker is killed
    started_at_s: float

    def cancel(self) -> None:
        """Ask the call to stop. `done` still follows, with "ok" if it finished first. After that this does nothing."""
        self.worker.cancel(self)


class _PooledWorker(asyncio.Protocol):
    """The pool's end of the channel to one process."""

    def __init__(self, threads: int, on_free: "Callable[[_PooledWorker], None]") -> None:
        self.process = WorkerProcess(threads)
        self.call: WorkerCall | None = None
        self.hung = False
        self.lost = asyncio.Event()
        self._on_free = on_free
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._loads: asyncio.Queue[WorkloadInfo | str | None] = asyncio.Queue()
        self._number = 0
        self._shared_at_s = 0.0
        self._kill_timer: asyncio.TimerHandle | None = None
        self._release_timer: asyncio.TimerHandle | None = None

    async def load(self, setup: WorkerSetup) -> dict[str, WorkloadInfo]:
        self._transport, _ = await self._loop.create_connection(lambda: self, sock=self.process.channel)
        self._write(frame(setup))
        infos = {}
        for name in setup.workloads:
            try:
                async with asyncio.timeout(LOAD_TIMEOUT_S):
                    loaded = await self._loads.get()
            except TimeoutError:
                raise WorkloadError(name, f"still loading after {LOAD_TIMEOUT_S:.0f} s") from None
            if loaded is None:
                raise WorkloadError(name, f"loading it killed the worker ({await self.end()})")
            if isinstance(loaded, WorkloadInfo):
                infos[name] = loaded
            elif setup.expected or name in setup.optional:  # With `expected`, this worker replaces another.
                log.error("[workloads.%s]: %s", name, loaded)
            else:
                raise WorkloadError(name, loaded)
        return infos

    def send(self, call: WorkerCall, index: int, payload: Payload, action: Action, inspect: bool) -> None:
        self.call = call
        self._number += 1
        shared = self.process.shared
        if shared is None or call.size <= INLINE_BYTES:
            self._write(REQUEST.pack(self._number, index, call.size, False, action, inspect) + payload)
            return
        shared[: call.size] = payload
        self._write(REQUEST.pack(self._number, index, call.size, True, action, inspect))
        self._shared_at_s = call.started_at_s
        if self._release_timer is None:
            self._release_timer = self._loop.call_later(KEEP_SHARED_S, self._release_if_unused)

    def _write(self, data: bytes) -> None:
        """uvloop would raise on a closed transport, but a worker's death must be reported only through `lost`."""
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)

    def cancel(self, call: WorkerCall) -> None:
        if call is self.call and self._kill_timer is None and not self.lost.is_set():
            self.process.cancel(self._number)
            self._kill_timer = self._loop.call_later(call.grace_s, self._give_up)

    async def end(self) -> str:
        self.lost.set()
        for timer in (self._kill_timer, self._release_timer):
            if timer:
                timer.cancel()
        if self._transport:
            self._transport.abort()
        return await self.process.end()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= LENGTH.size and len(received) >= (end := LENGTH.size + LENGTH.unpack_from(received)[0]):
            body = received[LENGTH.size : end]
            del received[:end]
            if (call := self.call) is None:
                self._loads.put_nowait(msgspec.msgpack.decode(body, type=WorkloadInfo | str))
                continue
            outcome = _RESULT.decode(body)
            self.call = None
            if self._kill_timer:
                self._kill_timer.cancel()
                self._kill_timer = None
            if call.size > KEEP_SHARED_BYTES:
                self.process.release_shared()
            _shielded(call.done, outcome)
            self._on_free(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._loads.put_nowait(None)
        self.lost.set()

    def _give_up(self) -> None:
        assert self._transport
        self.hung = True
        self._transport.abort()

    def _release_if_unused(self) -> None:
        if self.call or time.monotonic() - self._shared_at_s < KEEP_SHARED_S:
            self._release_timer = self._loop.call_later(KEEP_SHARED_S, self._release_if_unused)
        else:
            self._release_timer = None
            self.process.release_shared()


class Workers:
    """`count` processes that each hold every workload and use `threads` threads.

    `on_idle` is called whenever a worker becomes able to take a call. `slowdown` stretches every run, to emulate a
    slower board.
    """

    def __init__(
        self,
        workloads: dict[str, WorkloadConfig],
        count: int,
        *,
        threads: int,
        slowdown: float = 1.0,
        gpu: bool = False,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        self.infos: dict[str, WorkloadInfo] = {}
        self._setup = WorkerSetup(workloads, threads, slowdown, gpu, expected=self.infos)
        self.count = count
        self.on_idle = on_idle
        self._alive: list[_PooledWorker] = []
        self._idle: list[_PooledWorker] = []  # a stack: the worker used last has the warmest caches
        self._keepers: list[asyncio.Task[None]] = []

    @property
    def idle(self) -> int:
        return len(self._idle)

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._alive]

    async def start(self, optional: dict[str, WorkloadConfig] | None = None) -> None:
        """Return once every worker has loaded every workload. One of the `optional` ones that fails is left out."""
        if optional:
            self._setup.workloads, self._setup.optional = self._setup.workloads | optional, list(optional)
        loads: list[asyncio.Task[dict[str, WorkloadInfo]]] = []
        try:
            workers = [self._spawn() for _ in range(self.count)]
            loads = [asyncio.create_task(worker.load(self._setup)) for worker in workers]
            loaded = await asyncio.gather(*loads)
            for name in loaded[0]:
                if len({infos[name].fingerprint for infos in loaded if name in infos}) > 1:
                    raise WorkloadError(name, "its files changed while they were being loaded")
        except BaseException:
            await _cancel(loads)
            await self.close()
            raise
        for worker, infos in zip(workers, loaded, strict=True):
            self._record(infos)
            self._keepers.append(asyncio.create_task(self._keep(worker)))
            self._offer(worker)

    def run(
        self,
        workload: str,
        payload: Payload,
        done: Callable[[WorkerResult], None],
        action: Action = Action.RUN,
        inspect: bool = False,
    ) -> WorkerCall:
        """Start a call on an idle worker. `done` is called once, later. `payload` may be reused on return.

        With `inspect`, the picture is inspected even if it must be decoded for that alone.
        """
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"a payload of {len(payload)} bytes is over the limit of {MAX_PAYLOAD_BYTES}")
        grace_s = CALLABLE_GRACE_S if self._setup.workloads[workload].call else GRACE_S
        worker = self._idle.pop()
        call = WorkerCall(worker, done, len(payload), grace_s, time.monotonic())
        worker.send(call, list(self._setup.workloads).index(workload), payload, action, inspect)
        return call

    async def close(self) -> None:
        """End every worker. Calls still running are done as "cancelled"."""
        self._idle.clear()
        for worker in self._alive:
            worker.lost.set()
        await _cancel(self._keepers)
        await asyncio.gather(*(self._retire(worker, closing=True) for worker in self._alive))

    def _spawn(self) -> _PooledWorker:
        self._alive.append(worker := _PooledWorker(self._setup.threads, self._offer))
        return worker

    def _record(self, infos: dict[str, WorkloadInfo]) -> None:
        """Keep and log what a worker loaded. One worker whose GPU failed is not hidden by others whose GPU works."""
        for name, info in infos.items():
            if (known := self.infos.get(name)) and (known.failed_provider or known.provider == info.provider):
                continue
            self.infos[name] = info
            if info.failed_provider:
                log.error(
                    "[workloads.%s]: %s is installed but did not start, so the model runs on %s. "
                    "Check the GPU's driver and libraries; onnxruntime's own message is above",
                    *(name, info.failed_provider, info.provider),
                )
            elif info.provider:
                log.info("[workloads.%s]: runs on %s", name, info.provider)

    def _offer(self, worker: _PooledWorker) -> None:
        if not worker.lost.is_set():
            self._idle.append(worker)
            _shielded(self.on_idle)

    async def _retire(self, worker: _PooledWorker, *, closing: bool = False) -> None:
        """End the worker's process, and answer the call that it was running."""
        if worker in self._idle:
            self._idle.remove(worker)
        ending = await worker.end()
        self._alive.remove(worker)
        call, worker.call = worker.call, None
        if closing:
            error = "shutting down"
        else:
            error = "the workload hung, so its worker was killed" if worker.hung else f"the worker died ({ending})"
            log.warning("%s; starting another", error)
        if call:
            run_s = time.monotonic() - call.started_at_s
            _shielded(call.done, WorkerResult(None, error, "cancelled" if closing else "crashed", run_s))

    async def _keep(self, worker: _PooledWorker) -> None:
        """Replace `worker` whenever it is lost."""
        backoff_s = FIRST_BACKOFF_S
        while True:
            born_at_s = time.monotonic()
            await worker.lost.wait()
            # One workload that kills its worker must not slow the others, so only unexplained deaths back off.
            if worker.call or time.monotonic() - born_at_s > LONGEST_BACKOFF_S:
                backoff_s = 0.0
            await self._retire(worker)
            while True:
                await asyncio.sleep(backoff_s)
                backoff_s = min(max(2 * backoff_s, FIRST_BACKOFF_S), LONGEST_BACKOFF_S)
                try:
                    worker = self._spawn()
                    self._record(await worker.load(self._setup))
                    break
                except (OSError, UserError) as error:
                    log.error("cannot start a worker: %s", error)
                    if worker in self._alive:
                        await self._retire(worker)
            self._offer(worker)


def _shielded(callback: Callable[..., None], *arguments: object) -> None:
    """A fault in the caller's callback must not cost the pool a worker."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("a worker pool callback failed")


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
