"""A worker process: loads every workload, then runs one call at a time. Started by `process.py`."""

import contextlib
import mmap
import os
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, NoReturn
from weakref import WeakValueDictionary

import msgspec

from uav_runtime.common.detections import detections_in
from uav_runtime.common.errors import UserError
from uav_runtime.config.workloads import WorkloadConfig
from uav_runtime.workloads.base import Cancelled, HoldsPicture, Stop, Unavailable, Workload
from uav_runtime.workloads.channel import CANCEL, LENGTH, REQUEST, Action, WorkerResult, WorkerSetup, frame
from uav_runtime.workloads.output import encode_output
from uav_runtime.workloads.process import end_with_parent

_SESSIONS = WeakValueDictionary[tuple[str, bool], Any]()


class _Request(NamedTuple):
    payload: bytes
    action: Action
    inspect: bool
    config: WorkloadConfig  # the workload's


class _Cancellations:
    """Reads cancellations on a thread of its own. One may overtake its call, or come after the call has ended."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._current = (0, Stop())
        self._last_cancelled = 0
        threading.Thread(target=self._watch, args=(pipe,), daemon=True).start()

    def begin(self, number: int) -> Stop:
        stop = Stop()
        self._current = (number, stop)
        if self._last_cancelled == number:
            stop.request()
        return stop

    def _watch(self, pipe: BinaryIO) -> NoReturn:
        while message := pipe.read(CANCEL.size):
            (self._last_cancelled,) = CANCEL.unpack(message)
            number, stop = self._current
            if number == self._last_cancelled:
                stop.request()
        os._exit(0)


def _describe(error: BaseException) -> str:
    text = str(error) if isinstance(error, UserError | Unavailable) else f"{type(error).__name__}: {error}"
    return text[:1000].removesuffix(": ").encode(errors="replace").decode()


def _load(config: WorkloadConfig, setup: WorkerSetup) -> Workload:
    """Each kind is imported only where it is used, so that a callable's worker needs no numpy or onnxruntime."""
    if config.allows_light:  # Importing must not count in the first copy's time, by which the next are planned.
        from uav_runtime.workloads import inspection, light  # noqa: F401
    if config.call:
        from uav_runtime.workloads import function

        return function.load(config.call, config.path)
    if config.model:
        from uav_runtime.workloads import model

        return model.load(config, threads=setup.threads, gpu=setup.gpu, sessions=_SESSIONS)
    from uav_runtime.workloads import anomaly

    return anomaly.load(config)


def _try_load(name: str, setup: WorkerSetup) -> Workload | str:
    """The workload, or why it cannot run."""
    try:
        workload = _load(setup.workloads[name], setup)
    except BaseException as error:  # a user's module may even call sys.exit() as it is imported
        return _describe(error)
    if workload.info.fingerprint != setup.expected.get(name, workload.info).fingerprint:
        return "its files changed on disk after start-up; restart to use the new ones"
    return workload


def _answer(workload: Workload, request: _Request, stop: Stop) -> WorkerResult:
    """A picture is inspected as it is shrunk or copied, since the smaller one might get another verdict."""
    (payload, action, inspect, config), light = request, False
    value: object
    if action == Action.RUN:
        value = workload.run(payload, stop)
        output = encode_output(value)
        detections = detections_in(msgspec.msgpack.decode(output))
    else:
        if action == Action.SHRINK:
            value = workload.shrink(payload, stop) if workload.shrink else b""
        else:
            from uav_runtime.workloads.light import lightest

            value, light = lightest(payload, workload, config, stop)
        output, detections, inspect = bytes(value), [], False
    outcome = WorkerResult(output, None, "ok", light=light)
    picture = value.picture if isinstance(value, HoldsPicture) else None
    if inspect or picture or any(each.box for each in detections):
        from uav_runtime.workloads import inspection

        outcome.inspection, outcome.crops = inspection.inspect(payload, picture, detections, stop)
    return outcome


def _queued_s() -> float:
    """How long this thread has waited for a core, in all."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        return 0.0


def _run(workload: Workload | str, request: _Request, stop: Stop, slowdown: float) -> WorkerResult:
    queued_s = _queued_s() if slowdown > 1 else 0.0
    started_s, started_cpu_s = time.perf_counter(), time.process_time()
    try:
        stop.check()
        if isinstance(workload, str):
            raise Unavailable(f"the workload could not be loaded again: {workload}")
        outcome = _answer(workload, request, stop)
    except Cancelled:
        outcome = WorkerResult(None, "cancelled", "cancelled")
    except (Unavailable, MemoryError) as cause:
        outcome = WorkerResult(None, _describe(cause), "crashed")
    except BaseException as cause:
        outcome = WorkerResult(None, _describe(cause), "failed")
    run_s, cpu_s = time.perf_counter() - started_s, time.process_time() - started_cpu_s
    if slowdown > 1 and outcome.kind == "ok":
        # Only the work is stretched, and not the time spent waiting for a core of a busy host.
        work_s = max(run_s - (_queued_s() - queued_s), min(run_s, cpu_s), 1e-6)
        try:
            stop.sleep(max(work_s * slowdown - run_s, 0.0))
        except Cancelled:
            outcome = WorkerResult(None, "cancelled", "cancelled")
        run_s = time.perf_counter() - started_s
        cpu_s *= run_s / work_s
    return msgspec.structs.replace(outcome, run_s=run_s, cpu_s=cpu_s)


def _serve(channel: socket.socket, shared: mmap.mmap | None, cancels: _Cancellations) -> None:
    def receive(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := channel.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError
            data += piece
        return data

    setup = msgspec.msgpack.decode(receive(*LENGTH.unpack(receive(LENGTH.size))), type=WorkerSetup)
    workloads, configs = [], list(setup.workloads.values())
    for name in setup.workloads:
        workloads.append(workload := _try_load(name, setup))
        channel.sendall(frame(workload if isinstance(workload, str) else workload.info))
    while True:
        number, index, size, is_shared, action, inspect = REQUEST.unpack(receive(REQUEST.size))
        payload = shared[:size] if is_shared and shared is not None else receive(size)
        request = _Request(payload, action, inspect, configs[index])
        channel.sendall(frame(_run(workloads[index], request, cancels.begin(number), setup.slowdown)))
        del payload, request


def main(channel_fd: int, shared_fd: int | None = None) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    cancels = _Cancellations(os.fdopen(os.dup(0), "rb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a workload's prints join the log, not a command's JSON output
    channel = socket.socket(fileno=channel_fd)
    channel.set_inheritable(False)
    channel.setblocking(True)
    shared = None if shared_fd is None else mmap.mmap(shared_fd, 0, access=mmap.ACCESS_READ)
    with contextlib.suppress(ConnectionError):
        _serve(channel, shared, cancels)
    os._exit(0)  # without waiting for threads that a workload left behind


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
