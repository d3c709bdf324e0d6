"""Starts and ends one worker process, on Linux, macOS or Windows."""

import asyncio
import contextlib
import mmap
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from uav_runtime.common.limits import MAX_PAYLOAD_BYTES
from uav_runtime.workloads.channel import CANCEL

_PR_SET_PDEATHSIG = 1


class WorkerProcess:
    def __init__(
        self, threads: int, module: str = "uav_runtime.workloads.worker", sockets: Iterable[socket.socket] = ()
    ) -> None:
        """The child's arguments are the handles of its channel, of `sockets` and of any shared memory."""
        self.shared: mmap.mmap | None = None  # carries large payloads on Linux; its pages exist only once written
        self.channel, theirs = socket.socketpair()
        with contextlib.ExitStack() as inherited:
            handles = [inherited.enter_context(theirs).fileno(), *(each.fileno() for each in sockets)]
            if sys.platform == "linux":
                memory = inherited.enter_context(os.fdopen(os.memfd_create("uav-payload"), "r+b"))
                memory.truncate(MAX_PAYLOAD_BYTES)
                self.shared = mmap.mmap(memory.fileno(), 0)
                handles.append(memory.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", module, *map(str, handles)],
                stdin=subprocess.PIPE,
                bufsize=0,
                env=_environment(threads),
                **_detached_with(handles),
            )
        self.pid = self._process.pid

    def cancel(self, number: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # already dead, which the channel's end reports
            self._process.stdin.write(CANCEL.pack(number))

    def release_shared(self) -> None:
        if sys.platform == "linux" and self.shared is not None:
            self.shared.madvise(mmap.MADV_REMOVE)

    async def end(self) -> str:
        """Kill the process and whatever it started, and say how it ended."""
        if sys.platform == "win32":
            self._process.kill()
        elif self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
                os.killpg(self.pid, signal.SIGKILL)
        while (code := self._process.poll()) is None:
            await asyncio.sleep(0.002)
        for resource in (self._process.stdin, self.channel, self.shared):
            if resource is not None:
                resource.close()
        return f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"


def end_with_parent() -> None:
    """For the child. It also watches its pipes for the parent's end, but cannot while a call hangs holding the GIL."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        with contextlib.suppress(OSError):  # when memory runs out, the kernel should kill this and not the parent
            Path("/proc/self/oom_score_adj").write_text("1000")


def _environment(threads: int) -> dict[str, str]:
    # OpenBLAS would start a spinning thread for each core, in each worker.
    quiet = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
    return {**quiet, **os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}


def _detached_with(handles: list[int]) -> dict[str, Any]:
    """Popen's arguments for a child that inherits only `handles` and does not get the terminal's Ctrl-C."""
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        return {"startupinfo": startup, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"pass_fds": handles, "start_new_session": True}
