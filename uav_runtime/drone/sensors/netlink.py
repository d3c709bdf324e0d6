"""pyroute2's netlink messages, sent over plain sockets.

Its own socket classes cost several times the memory and CPU. Requests wait on kernel locks that a hung driver may hold,
so they belong on a thread.
"""

import errno
import importlib
import importlib.util
import os
import socket
import sys
import threading
from typing import Any

BUFFER_BYTES = 65536
_REQUEST, _MULTI, _DUMP, _DONE = 0x1, 0x2, 0x300, 3
_loading = threading.Lock()


def load(module: str) -> Any:
    """Import `pyroute2.<module>`.

    The package's `__init__` imports all of pyroute2: 12 MiB, against 4 for what the radios use. It is put off until
    something, such as a workload, asks the package for one of its names, so `from pyroute2 import IPRoute` still works.
    """
    with _loading:
        if "pyroute2" not in sys.modules and (spec := importlib.util.find_spec("pyroute2")) and (loader := spec.loader):
            package = importlib.util.module_from_spec(spec)

            def finish_import(name: str) -> Any:
                if importlib.util.find_spec(f"pyroute2.{name}"):
                    return importlib.import_module(f"pyroute2.{name}")
                if name.startswith("__") and name not in ("__all__", "__version__"):
                    raise AttributeError(name)
                del vars(package)["__getattr__"]
                loader.exec_module(package)
                return getattr(package, name)

            vars(package)["__getattr__"] = finish_import
            sys.modules["pyroute2"] = package
        return importlib.import_module(f"pyroute2.{module}")


def parser(classes: dict[int, Any]) -> Any:
    """Its `parse(data)` yields messages of these classes, by message type."""
    marshal = load("netlink.marshal").Marshal()
    # pyroute2 ignores the error code with which the kernel ends a dump that failed.
    done = type("done", (load("netlink").nlmsg,), {"fields": (("error", "i"),)})
    marshal.msg_map = {**classes, _DONE: done}
    return marshal


def request(sock: socket.socket, replies: Any, kind: int, message: Any, dump: bool = False) -> list[Any]:
    """Send a query, and return its answers as the parser `replies` decodes them."""
    message["header"].update(type=kind, flags=_REQUEST | (_DUMP if dump else 0))
    message.encode()
    sock.send(message.data)
    answers: list[Any] = []
    while True:
        for reply in replies.parse(sock.recv(BUFFER_BYTES)):
            header = reply["header"]
            if header["error"]:
                code = getattr(header["error"], "code", errno.EIO)
                raise OSError(code, os.strerror(code))
            if header["type"] == _DONE:
                if code := abs(reply["error"]):
                    raise OSError(code, os.strerror(code))
                return answers
            answers.append(reply)
            if not header["flags"] & _MULTI:
                return answers
