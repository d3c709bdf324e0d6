"""Opens a stream's source with PyAV, and gives its packets with their times."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from uav_runtime.common.errors import UserError
from uav_runtime.config.stream_source import is_url
from uav_runtime.drone.sources.stream.messages import QUIET_S, ReaderSetup
from uav_runtime.ground.frame_clock import ArrivalClock, Stamps, TimestampClock
from uav_runtime.system.address import is_loopback

UNSURE_S = 3.0  # If frames come for this long and none can be timed, a new connection starts with empty buffers.
LONGEST_STEP_S = 5.0  # A longer step in a recording's timestamps is a join between two recordings.
_LIVE = {
    "analyzeduration": "50000",  # microseconds. FFmpeg would study the stream for 5 s before giving a frame.
    "fpsprobesize": "0",
    "rtsp_flags": "prefer_tcp",  # A lost UDP packet smears every frame until the next keyframe.
    "allowed_media_types": "video",
    "buffer_size": "4000000",  # A keyframe comes over UDP all at once.
    "overrun_nonfatal": "1",
}


class OpenSource:
    def __init__(self, setup: ReaderSetup) -> None:
        self._container = container = _open(setup)
        pictures = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
        if not pictures or pictures[0].codec_context is None:
            container.close()
            raise UserError("it has no video that can be decoded")
        if container.format.name in ("hls", "dash"):
            container.close()
            raise UserError("it is a playlist, whose frames come too late to be placed")
        self.stream = pictures[0]
        if is_url(setup.source):
            recorded = setup.source.startswith("http") and (container.duration or 0) > av.time_base
        else:
            recorded = Path(setup.source).is_file() and container.format.name != "sdp"
        self.began_at = (setup.began_at or time.monotonic()) if recorded else None

    def packets(self) -> Iterator[tuple[Any, float, Stamps]]:
        """Each packet, when it came, and the times of those that have become known. They are numbered from 0."""
        packets = (packet for packet in self._container.demux(self.stream) if packet.size)
        return self._live(packets) if self.began_at is None else self._played(packets, self.began_at)

    def _live(self, packets: Iterator[Any]) -> Iterator[tuple[Any, float, Stamps]]:
        form = self._container.format
        # FFmpeg makes up timestamps for these, at 25 frames a second.
        untimed = form.flags & av.format.Flags.no_timestamps.value or form.name.endswith(("_pipe", "mpjpeg"))
        clock = ArrivalClock() if untimed else TimestampClock()
        for number, packet in enumerate(packets):
            now, stream_s = time.monotonic(), self._seconds(packet.pts)
            if "v4l2" in form.name and stream_s is not None and 0 <= now - stream_s < QUIET_S:
                yield packet, now, [(number, stream_s)]  # The driver has stamped it by our own clock.
                continue
            yield packet, now, clock.arrived(number, stream_s, now)
            if clock.unsure_since is not None and now - clock.unsure_since > UNSURE_S:
                raise UserError("its frames do not arrive at the pace at which they were taken")

    def _played(self, packets: Iterator[Any], due_at: float) -> Iterator[tuple[Any, float, Stamps]]:
        """In real time. A step may go backwards, since packets come in the order of decoding."""
        usual_step_s, last_s = 1 / float(self.stream.guessed_rate or 25), None
        for number, packet in enumerate(packets):
            shown_s = self._seconds(packet.pts)
            if number:
                step_s = 0.0 if shown_s is None or last_s is None else shown_s - last_s
                due_at += step_s if 0 < abs(step_s) <= LONGEST_STEP_S else usual_step_s
            last_s = shown_s
            time.sleep(max(0.0, due_at - time.monotonic()))
            yield packet, due_at, [(number, due_at)]

    def _seconds(self, ticks: int | None) -> float | None:
        return None if ticks is None or not self.stream.time_base else ticks * float(self.stream.time_base)


def _open(setup: ReaderSetup) -> InputContainer:
    source = setup.source
    if is_url(source):
        # FFmpeg takes UDP on every interface, whatever the URL's host. Loopback must not let the network in.
        host = urlsplit(source).hostname or ""
        private = {"localaddr": host} if source.startswith("udp") and is_loopback(host) else {}
        return av.open(source, "r", options=_LIVE | private, timeout=QUIET_S)
    if source.lower().endswith(".sdp"):  # It describes a stream of RTP packets.
        return av.open(source, "r", options=_LIVE | {"protocol_whitelist": "file,udp,rtp"}, timeout=QUIET_S)
    if not Path(source).is_char_device():
        return av.open(source, "r")
    size = {"video_size": "{}x{}".format(*setup.size)} if setup.size else {}
    try:  # A USB camera gives large frames quickly only as JPEGs.
        return av.open(source, "r", format="v4l2", options=size | {"input_format": "mjpeg"})
    except av.FFmpegError:
        return av.open(source, "r", format="v4l2", options=size)
