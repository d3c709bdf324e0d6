"""A frame is two lengths, a msgpack head and a raw body."""

import struct
from collections.abc import Callable
from typing import Any

import msgspec

from uav_runtime.common.errors import MALFORMED

LENGTHS = struct.Struct("!II")
MAX_HEAD_BYTES = 262_144

_encode = msgspec.msgpack.Encoder().encode


class FrameError(Exception):
    """The other end broke the protocol; the connection cannot go on."""


def over_limit(part: str, size: int, limit: int) -> FrameError:
    return FrameError(f"malformed frame: {part} of {size} bytes is over the limit of {limit}")


class Head(msgspec.Struct, array_like=True):
    """Fields may be appended, with defaults, without breaking an older reader."""


def pack(head: Head, body_size: int = 0) -> bytes:
    """Everything but the body."""
    encoded = _encode(head)
    return LENGTHS.pack(len(encoded), body_size) + encoded


class Parser:
    """Cuts a byte stream into frames, writing each body straight to where its reader wants it.

    `place(head, size)` returns a writable buffer of that size, or None to skip the body; it may raise `FrameError`.
    `deliver(head, body)` follows when the frame is whole.
    """

    def __init__(
        self,
        decoder: "msgspec.msgpack.Decoder[Any]",
        place: Callable[[Any, int], memoryview | None],
        deliver: Callable[[Any, memoryview | None], None],
    ) -> None:
        self._decode = decoder.decode
        self._place = place
        self._deliver = deliver
        self._partial = bytearray()  # the start of a frame whose head has not all come
        self._partial_needs = 0  # the size at which it can be read further
        self._head: Any = None
        self._body: memoryview | None = None
        self.missing = 0  # bytes of the current body that are still to come

    def abandon_body(self) -> None:
        """Let go of the body that is being read and skip the rest of it. Its frame is delivered without one."""
        self._body = None

    def gap(self) -> memoryview | None:
        """The unfilled part of the current body. A reader may fill it directly and call `filled`."""
        return self._body[-self.missing :] if self._body is not None else None

    def filled(self, size: int) -> None:
        self.missing -= size
        if not self.missing:
            head, body, self._head, self._body = self._head, self._body, None, None
            self._deliver(head, body)

    def feed(self, data: memoryview) -> None:
        if self._partial:
            self._partial += data
            if len(self._partial) < self._partial_needs:
                return
            data, self._partial = memoryview(self._partial), bytearray()
        at, end = 0, len(data)
        while at < end:
            if self.missing:
                size = min(self.missing, end - at)
                if self._body is not None:
                    start = len(self._body) - self.missing
                    self._body[start : start + size] = data[at : at + size]
                at += size
                self.filled(size)
                continue
            head_at = head_end = at + LENGTHS.size
            if head_at <= end:
                head_size, body_size = LENGTHS.unpack_from(data, at)
                if head_size > MAX_HEAD_BYTES:
                    raise over_limit("a head", head_size, MAX_HEAD_BYTES)
                head_end += head_size
            if head_end > end:
                self._partial, self._partial_needs = bytearray(data[at:]), head_end - at
                return
            try:
                head = self._decode(data[head_at:head_end])
            except MALFORMED as error:
                raise FrameError(f"malformed frame: {error}") from error
            at = head_end
            if body_size:
                self._head, self._body, self.missing = head, self._place(head, body_size), body_size
            else:
                self._deliver(head, None)


def new_body(size: int, limit: int) -> memoryview:
    if size > limit:
        raise over_limit("a body", size, limit)
    return memoryview(bytearray(size))
