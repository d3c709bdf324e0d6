"""The page's process. The edge starts it with a channel and a listening socket."""

import logging
import os
import socket
import sys

from uav_runtime.system import service
from uav_runtime.system.logs import log_to_stderr
from uav_runtime.workloads.process import end_with_parent

NICENESS = 5  # The edge and its workers go first, but a busy edge still leaves the page a share.


def main(channel_fd: int, listener_fd: int, *_: int) -> None:
    end_with_parent()
    if sys.platform != "win32":
        os.nice(NICENESS)
    from uav_runtime.report.web.server import serve  # slow, so only at the lower priority

    log_to_stderr()
    # aiohttp would log what strangers send, and a malformed request may hold the secret.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    service.run(serve(socket.socket(fileno=listener_fd), socket.socket(fileno=channel_fd)))


def _is_our_fault(record: logging.LogRecord) -> bool:
    from aiohttp.http import HttpProcessingError

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
