"""The process that reads a stream. One thread keeps up with the source, so that no frame waits to be timed."""

import errno
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

import av
import msgspec

from uav_runtime.common.errors import UserError
from uav_runtime.drone.sources.stream.messages import FrameCount, FromReader, ReaderSetup, Trouble, Wanted
from uav_runtime.drone.sources.stream.opening import OpenSource
from uav_runtime.drone.sources.stream.recent_frames import RecentFrames
from uav_runtime.workloads.channel import LENGTH, frame

T = TypeVar("T")

PROGRESS_EVERY_S = 0.5
RETRY_S = 1.0
RETRY_REFUSED_S = 10.0  # Cameras lock an account that gives a wrong password too often.
LAST_FRAMES_S = 0.5  # When a stream ends, the daemon has this long to ask for its last frames.


class _Daemon:
    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._incoming, self._sending = channel, channel.makefile("rb"), threading.Lock()

    def receive(self, kind: type[T]) -> T:
        return msgspec.msgpack.decode(self._incoming.read(*LENGTH.unpack(self._incoming.read(LENGTH.size))), type=kind)

    def send(self, message: FromReader) -> None:
        with self._sending:
            self._channel.sendall(frame(message))


def _cause(error: Exception) -> str:
    """An error's own text would quote the source."""
    if isinstance(error, av.ExitError) or getattr(error, "errno", None) == errno.ETIMEDOUT:
        return "nothing came from it in time"
    if isinstance(error, av.InvalidDataError):
        return "what it holds is not video of a known kind"
    if isinstance(error, av.FFmpegError | OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, UserError) else f"its reader met a {type(error).__name__}"


def _open(setup: ReaderSetup, daemon: _Daemon) -> OpenSource:
    while True:
        try:
            return OpenSource(setup)
        except Exception as error:
            daemon.send(Trouble("open", _cause(error)))
            refused = isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError)
            time.sleep(RETRY_REFUSED_S if refused else RETRY_S)


def _keep_up(source: OpenSource, frames: RecentFrames, daemon: _Daemon) -> None:
    told_at = 0.0
    try:
        for count, (packet, came_at, stamps) in enumerate(source.packets(), 1):
            frames.add(packet, came_at, stamps)
            if time.monotonic() - told_at >= PROGRESS_EVERY_S:
                told_at = time.monotonic()
                daemon.send(FrameCount(count, source.began_at))
        trouble = Trouble("ended", "it has ended")
        if source.began_at is not None:
            trouble = Trouble("finished", "it has been played to its end")
    except Exception as error:
        trouble = Trouble("ended" if isinstance(error, ConnectionError) else "stalled", _cause(error))
        if source.began_at is not None and isinstance(error, av.InvalidDataError):
            trouble = Trouble("finished", "the rest of it is damaged")
    frames.end()
    time.sleep(LAST_FRAMES_S)
    daemon.send(trouble)


def _serve(daemon: _Daemon) -> None:
    source = _open(daemon.receive(ReaderSetup), daemon)
    try:
        frames = RecentFrames(source.stream)
        _in_background(lambda: _keep_up(source, frames, daemon))
        while True:
            if found := frames.frame_near(daemon.receive(Wanted).at):
                daemon.send(found)
    except Exception as error:
        daemon.send(Trouble("stalled", _cause(error)))


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def main(channel_fd: int) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # A library's message or a traceback could quote the password.
    os.environ.pop("http_proxy", None)  # FFmpeg would send it there too.
    _in_background(lambda: _serve(_Daemon(socket.socket(fileno=channel_fd))))
    sys.stdin.buffer.read()  # It ends when the daemon does, however that dies.
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
