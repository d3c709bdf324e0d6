"""Raw frames. They travel as PPM, which is a short header before the pixels."""

import mmap
import os
import weakref
from typing import Any

from uav_runtime.workloads.config import MAX_PAYLOAD_BYTES, too_large


def _header(width: int, height: int) -> bytes:
    return (f"P6 {width} {height}".ljust(59) + " 255\n").encode()  # 64 bytes, so that the pixels are aligned


class Frame:
    """An RGB picture in memory that the daemon shares, so `Client.run` sends none of it.

    Write into `pixels` (`numpy.asarray(frame.pixels)` is a height × width × 3 view), but not while `run` is waiting.
    """

    def __init__(self, width: int, height: int) -> None:
        import fcntl

        header = _header(width, height)
        size = len(header) + width * height * 3
        if min(width, height) < 1 or size > MAX_PAYLOAD_BYTES:
            raise ValueError(too_large(size) if size > MAX_PAYLOAD_BYTES else f"a frame cannot be {width}×{height}")
        self.token = object()
        self.descriptor = os.memfd_create("uav-frame", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, size)
        fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        self.payload = memoryview(mmap.mmap(self.descriptor, size))
        self.payload[: len(header)] = header
        self.pixels = self.payload[len(header) :].cast("B", (height, width, 3))


def as_bytes(payload: Any) -> memoryview:
    if isinstance(payload, Frame):
        return payload.payload
    view = memoryview(payload)
    if not view.nbytes:
        return memoryview(b"")
    if view.shape and len(view.shape) == 3 and view.shape[2] == 3 and view.format == "B":
        pixels = view if view.c_contiguous else view.tobytes()
        return memoryview(b"".join((_header(view.shape[1], view.shape[0]), pixels)))
    return view.cast("B") if view.c_contiguous else memoryview(view.tobytes())
