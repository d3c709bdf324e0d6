from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common as mav

from tests.autopilot.bench import frame, heartbeat, position
from uav_runtime.drone.sensors.autopilot.wire import Reader

FRAMES = [frame(position(n, north_m=n), v1=n % 2 == 0) for n in range(8)]


def uptimes(messages):
    return [message.time_boot_ms // 1000 for message in messages]


@given(st.integers(1, 100))
def test_frames_of_both_versions_survive_any_chunking(size):
    stream, reader = frame(heartbeat()).join(FRAMES), Reader({33})
    found = [m for at in range(0, len(stream), size) for m in reader.feed(stream[at : at + size], 0.0)]
    assert uptimes(found) == list(range(8))


@given(st.binary(max_size=300))
def test_the_stream_recovers_from_any_garbage(garbage):
    reader = Reader({33})
    found = reader.feed(garbage + b"".join(FRAMES) * 2, 0.0) + reader.feed(b"", 1.0)
    assert uptimes(found)[-8:] == list(range(8))


@given(st.integers(0, len(FRAMES[1]) - 1), st.integers(1, 255))
def test_a_damaged_frame_is_never_believed(at, flip):
    damaged = bytearray(FRAMES[1])
    damaged[at] ^= flip
    reader = Reader({33})
    assert uptimes(reader.feed(bytes(damaged) + FRAMES[2], 0.0) + reader.feed(b"", 1.0)) == [2]


def test_a_frame_carried_inside_another_is_not_taken_for_real():
    inner = frame(heartbeat(), system=9)
    outer = mav.MAVLink_file_transfer_protocol_message(0, 1, 1, list(inner.ljust(251, b"x")))
    assert Reader({0}).feed(frame(outer), 0.0) == []


def test_signed_frames_are_read():
    codec = mav.MAVLink(None, 1, 1)
    codec.signing.secret_key, codec.signing.sign_outgoing = bytes(32), True
    assert uptimes(Reader({33}).feed(bytes(position(5).pack(codec)) + FRAMES[6], 0.0)) == [5, 6]


def test_a_message_of_another_dialect_is_skipped_whole():
    inner = frame(heartbeat(), system=9)
    unknown = bytes([0xFD, len(inner), 0, 0, 0, 1, 1, 0xFF, 0xFF, 0]) + inner + b"ck"
    assert [message.get_msgId() for message in Reader({0, 33}).feed(unknown + FRAMES[1], 0.0)] == [33]
