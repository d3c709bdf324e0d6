"""Holds a stream's latest frames as they came, and decodes only what a wanted frame depends on."""

import contextlib
import io
import math
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import av
from PIL import Image

from uav_runtime.common.errors import UserError
from uav_runtime.drone.sources.stream.messages import HISTORY_S, StreamFrame
from uav_runtime.ground.frame_clock import Stamps

MAX_HELD_BYTES = 24_000_000  # 3 s of MJPEG at 1080p, or half a minute of H.264
JPEG_QUALITY = 90  # It adds little to what a video's own compression has lost.


@dataclass(slots=True)
class _Held:
    packet: Any
    came_at: float
    intact: bool  # No packet has been lost since its keyframe.
    taken_at: float | None = None


class RecentFrames:
    """One thread adds packets, and another asks for frames."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._decoder, self._is_jpeg = stream.codec_context, stream.codec_context.name == "mjpeg"
        self._pixel_shape = stream.sample_aspect_ratio  # A file may state it; a stream tells only its decoder.
        self._changed = threading.Condition()
        self._held: dict[int, _Held] = {}  # by number
        self._keyframes: deque[int] = deque()
        self._oldest = self._count = self._bytes = 0
        self._intact = self._ended = False
        self._next_to_decode = -1
        self._sent_at = -math.inf

    def add(self, packet: Any, came_at: float, stamps: Stamps) -> None:
        with self._changed:
            if is_keyframe := self._is_jpeg or packet.is_keyframe:
                self._keyframes.append(self._count)
            self._intact = (self._intact or is_keyframe) and not packet.is_corrupt
            packet.pts, packet.dts = self._count, None  # A decoded frame then tells which packet it came from.
            self._held[self._count] = _Held(packet, came_at, self._intact)
            self._count, self._bytes = self._count + 1, self._bytes + packet.size
            for number, taken_at in stamps:
                if (held := self._held.get(number)) and held.intact:
                    held.taken_at = taken_at
            self._forget(came_at - HISTORY_S)
            self._changed.notify()

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()

    def frame_near(self, at: float) -> StreamFrame | None:
        """What `Wanted` asks for. It waits for that frame, and gives None if the stream has ended without one."""
        while chosen := self._choose(at):
            number, held = chosen
            assert held.taken_at is not None
            frame = _as_it_is(held.packet, held.taken_at) if self._is_jpeg else self._decode(number, held.taken_at)
            self._sent_at = frame.at if frame else held.taken_at
            if frame:
                return frame
        return None

    def _forget(self, before: float) -> None:
        keyframes, held = self._keyframes, self._held

        while len(keyframes) > 1 and held[keyframes[1]].came_at < before:
            keyframes.popleft()

        def oldest_can_go() -> bool:
            superseded = bool(keyframes) and self._oldest < keyframes[0]
            decoded = self._oldest < self._next_to_decode and held[self._oldest].came_at < before
            return superseded or decoded or (self._bytes > MAX_HELD_BYTES and len(held) > 2)

        while oldest_can_go():
            self._bytes -= held.pop(self._oldest).packet.size
            if keyframes and keyframes[0] == self._oldest:
                keyframes.popleft()
            self._oldest += 1

    def _choose(self, at: float) -> tuple[int, _Held] | None:
        with self._changed:
            while True:
                timed = ((held.taken_at, number) for number, held in self._held.items() if held.taken_at is not None)
                unsent = sorted(each for each in timed if each[0] > self._sent_at)
                if unsent and (unsent[-1][0] >= at or self._ended):
                    _, number = max((each for each in unsent if each[0] <= at), default=unsent[0])
                    return number, self._held[number]
                if self._ended:
                    return None
                self._changed.wait()

    def _decode(self, number: int, taken_at: float) -> StreamFrame | None:
        """That frame, or the first after it that decodes."""
        with self._changed:
            keyframe = max((each for each in self._keyframes if each <= number), default=-1)
        if keyframe > self._next_to_decode:
            self._decoder.flush_buffers()
            self._next_to_decode = keyframe
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._next_to_decode < self._count or self._ended)
                held, is_last = self._held.get(self._next_to_decode), self._next_to_decode >= self._count
                if not (held or is_last or self._keyframes):
                    raise UserError("it cannot be decoded as fast as it comes")
            if not (held or is_last):  # The packets that it depends on have gone, so a later keyframe must do.
                return None
            self._next_to_decode += 1
            with contextlib.suppress(av.FFmpegError):
                for frame in self._decoder.decode(held.packet if held else None):
                    origin = self._held.get(-1 if frame.pts is None else frame.pts)
                    if origin and origin.taken_at is not None and origin.taken_at >= taken_at and not frame.is_corrupt:
                        return self._encoded(frame, origin.taken_at)
            if is_last:
                return None

    def _encoded(self, frame: av.VideoFrame, taken_at: float) -> StreamFrame:
        """Upright and with square pixels, as the geometry takes every picture to be."""
        pixel_shape = float(self._pixel_shape or self._decoder.sample_aspect_ratio or 1)
        image = frame.to_image(width=round(frame.width * pixel_shape), height=frame.height)
        if degrees := getattr(frame, "rotation", 0):  # PyAV 14.0 lacks it.
            image = image.rotate(degrees, expand=True)
        image.save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
        return StreamFrame(taken_at, image.width, image.height, jpeg.getvalue())


def _as_it_is(packet: Any, taken_at: float) -> StreamFrame | None:
    """None if the JPEG was cut short or is none."""
    jpeg = bytes(packet)
    if jpeg.rfind(b"\xff\xd9") < jpeg.rfind(b"\xff\xda"):  # The mark of its end must follow that of its last scan.
        return None
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
            return StreamFrame(taken_at, image.width, image.height, jpeg)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
