"""Real streams through a real reader process."""

import asyncio
import contextlib
import io
import itertools
import math
import socket

import av
import psutil
import pytest
from PIL import Image

from tests.stream.cameras import (
    FPS,
    SENT_SIZE,
    MjpegCamera,
    encoded,
    jpeg_of,
    number_in,
    numbered,
    sending,
    write_video,
)
from uav_runtime.drone.sources.stream import recent_frames
from uav_runtime.drone.sources.stream import supply as supplying
from uav_runtime.drone.sources.stream.messages import ReaderSetup
from uav_runtime.drone.sources.stream.opening import OpenSource
from uav_runtime.drone.sources.stream.recent_frames import RecentFrames
from uav_runtime.drone.sources.stream.supply import FrameSupply
from uav_sitl.processes import free_port


@contextlib.asynccontextmanager
async def supplied(source):
    supply = FrameSupply(str(source), None)
    running = asyncio.create_task(supply.run())
    try:
        async with asyncio.timeout(30):
            yield supply
    finally:
        running.cancel()
        await asyncio.wait([running])


def two_frames(source):
    async def read():
        async with supplied(source) as supply:
            first = await supply.frame_near(0.0)
            return first, await supply.frame_near(first.at + 0.3)

    return asyncio.run(read())


def first_fault(source):
    async def read():
        async with supplied(source) as supply:
            while not supply.faults()[0]:
                await asyncio.sleep(0.02)
            return supply.faults()[0]

    return asyncio.run(read())


@pytest.mark.parametrize(
    ("url", "listen", "form"),
    [("udp", "", "mpegts"), ("tcp", "?listen=1", "h264"), ("tcp", "?listen=1", "mjpeg")],
)
def test_what_a_pi_camera_sends_is_read(url, listen, form):
    url = f"{url}://127.0.0.1:{free_port()}"
    with sending(url, form):
        first, second = two_frames(url + listen)
    assert (first.width, first.height) == SENT_SIZE
    assert first.at < second.at and number_in(first.jpeg) < number_in(second.jpeg)


def test_an_mjpeg_frame_is_passed_on_as_it_came():
    with MjpegCamera() as camera:
        assert all(frame.jpeg in camera.sent for frame in two_frames(f"http://{camera.address}/"))


def test_a_stream_on_loopback_is_not_open_to_the_network():
    port = free_port()

    async def bound():
        async with supplied(f"udp://127.0.0.1:{port}"):
            while not (found := [each.laddr.ip for each in psutil.net_connections("udp") if each.laddr.port == port]):
                await asyncio.sleep(0.05)
            return found

    assert asyncio.run(bound()) == ["127.0.0.1"]


def test_a_reader_that_hangs_is_replaced(monkeypatch):
    monkeypatch.setattr(supplying, "QUIET_S", 1.0)

    async def read(source):
        async with supplied(source) as supply:
            while not await supply.frame_near(0.0):
                pass
            [reader] = [each for each in psutil.Process().children() if "stream.reader" in " ".join(each.cmdline())]
            reader.suspend()
            assert await supply.frame_near(math.inf) is None
            assert supply.faults()[0].code == "camera.stalled"
            while not await supply.frame_near(0.0):
                pass
            assert not any(supply.faults()) and not reader.is_running()

    with MjpegCamera() as camera:
        asyncio.run(read(f"http://{camera.address}/"))


def test_what_cannot_be_opened_is_named_with_its_cause(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        causes = {
            f"rtsp://admin:hunter2@{address}/a?pwd=hunter2": f"cannot open rtsp://{address}: Connection refused",
            tmp_path / "video9": f"cannot open {tmp_path}/video9: No such file or directory",
            tmp_path / "notes.mp4": f"cannot open {tmp_path}/notes.mp4: what it holds is not video of a known kind",
        }
        assert {source: first_fault(source).message for source in causes} == causes


def played(path, lose=()):
    """All of a recording, as if it had begun long ago at 1 s."""
    source = OpenSource(ReaderSetup(str(path), None, began_at=1.0))
    frames = RecentFrames(source.stream)
    for number, (packet, came_at, stamps) in enumerate(source.packets()):
        packet.is_corrupt = number in lose
        frames.add(packet, came_at, stamps)
    frames.end()
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("reordered.mp4", "libx264", {"bf": "3", "b_strategy": "0"}),
        ("open groups.mkv", "libx264", {"bf": "2", "b_strategy": "0", "x264-params": "open-gop=1"}),
        ("refreshed.ts", "libx264", {"tune": "zerolatency", "intra-refresh": "1"}),
        ("untimed.h264", "libx264", {"bf": "0"}),
        ("jpegs.avi", "mjpeg", {}),
    ],
)
def test_every_frame_has_its_own_time(tmp_path, name, codec, options):
    frames = played(write_video(tmp_path / name, 120, codec, **options))
    for wanted in (0, 1, 8, 44, 45, 46, 89, 119):
        frame = frames.frame_near(1 + (wanted + 0.5) / FPS)
        if frame is None and "refreshed" in name:  # The video ends before the picture is whole again.
            continue
        assert frame.at == pytest.approx(1 + number_in(frame.jpeg) / FPS, abs=0.002)
        assert wanted <= number_in(frame.jpeg) <= wanted + (15 if "refreshed" in name else 2)
    assert frames.frame_near(100.0) is None


def test_only_what_a_wanted_frame_depends_on_is_decoded(tmp_path):
    frames, decoded = played(write_video(tmp_path / "a.mp4", 120, bf="0")), []
    decoder = frames._decoder

    class Counting:
        flush_buffers, sample_aspect_ratio = decoder.flush_buffers, None

        def decode(self, packet):
            decoded.append(packet.pts)
            return decoder.decode(packet)

    frames._decoder = Counting()
    assert [number_in(frames.frame_near(1 + (each + 0.5) / FPS).jpeg) for each in (47, 49, 106)] == [47, 49, 106]
    assert decoded == [45, 46, 47, 48, 49, 105, 106]


def test_no_frame_is_used_between_a_lost_packet_and_the_next_keyframe(tmp_path):
    frames = played(write_video(tmp_path / "a.mp4", 60, bf="0"), lose={20})
    assert [number_in(frames.frame_near(1 + 25 / FPS).jpeg) for _ in range(2)] == [19, 30]


def test_only_the_last_seconds_are_held_and_only_so_many_bytes(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", 300, bf="0")
    assert number_in(played(path).frame_near(0.0).jpeg) == 135
    monkeypatch.setattr(recent_frames, "MAX_HELD_BYTES", path.stat().st_size // 8)
    assert number_in(played(path).frame_near(0.0).jpeg) in (255, 270, 285)


def test_a_jpeg_that_was_cut_short_is_passed_over(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as output:
        for number, packet in enumerate(encoded(output, map(numbered, range(4)), "mjpeg")):
            cut = av.Packet(jpeg_of(numbered(number))[: -50 if number == 1 else None])
            cut.stream, cut.pts, cut.dts, cut.time_base = packet.stream, packet.pts, packet.dts, packet.time_base
            output.mux(cut)
    frames = played(tmp_path / "a.avi")
    assert [number_in(frames.frame_near(0.0).jpeg) for _ in range(3)] == [0, 2, 3]


def test_frames_get_square_pixels_and_follow_a_change_of_size(tmp_path):
    parts = []
    for size in ((160, 96), (320, 192)):
        with av.open(part := io.BytesIO(), "w", "h264") as output:
            for packet in encoded(
                output, itertools.repeat(numbered(5, size), 15), bf="0", **{"x264-params": "sar=2/1"}
            ):
                output.mux(packet)
        parts.append(part.getvalue())
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    frames = played(tmp_path / "a.h264")
    sizes = [Image.open(io.BytesIO(frames.frame_near(at).jpeg)).size for at in (1.1, 1.9)]
    assert sizes == [(320, 96), (640, 192)]
