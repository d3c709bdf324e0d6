"""Raw frames. They travel as PPM, PGM or PFM, which are a short header before the pixels."""

import array
import mmap
import os
import sys
import weakref
from typing import Any

from uav_runtime.common.limits import MAX_PAYLOAD_BYTES, too_large

_NUMBERS = set("BHILQbhilqfd")  # the types of array that Python itself can read


def _header(width: int, height: int, kind: str = "P6", scale: int = 255) -> bytes:
    return (f"{kind} {width} {height}".ljust(57) + f"{scale:6}\n").encode()  # 64 bytes, so that the pixels are aligned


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
    """An array of height × width × 1, 3 or 4 numbers is a picture. Any other buffer is sent as its bytes."""
    if isinstance(payload, Frame):
        return payload.payload
    view = memoryview(payload)
    if not view.nbytes:
        return memoryview(b"")
    data = view.cast("B") if view.c_contiguous else memoryview(view.tobytes())
    if view.shape and len(view.shape) == 3 and view.shape[2] in (1, 3, 4) and view.format in _NUMBERS:
        return _picture(data, view.format, *view.shape)
    return data


def _picture(data: memoryview, number: str, height: int, width: int, channels: int) -> memoryview:
    if number == "B" and channels != 4:
        return memoryview(b"".join((_header(width, height, "P5" if channels == 1 else "P6"), data)))
    samples = array.array(number)
    samples.frombytes(data)
    if channels == 4:  # picamera2's default, XBGR8888, is red, green, blue and a byte of padding
        del samples[3::4]
    if number in "BH":
        if sys.byteorder == "little":
            samples.byteswap()  # PPM and PGM store the upper byte first
        header = _header(width, height, "P5" if channels == 1 else "P6", 256**samples.itemsize - 1)
        return memoryview(b"".join((header, samples)))
    floats, row = memoryview(samples if number == "f" else array.array("f", samples)), len(samples) // height
    # In PFM the scale's sign gives the byte order, and the bottom row comes first.
    header = _header(width, height, "Pf" if channels == 1 else "PF", -1 if sys.byteorder == "little" else 1)
    return memoryview(b"".join((header, *(floats[y * row : (y + 1) * row] for y in reversed(range(height))))))
