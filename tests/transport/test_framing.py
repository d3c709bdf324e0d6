import msgspec
from hypothesis import given
from hypothesis import strategies as st

from uav_runtime.protocol import radio_frames as frames
from uav_runtime.protocol.framing import FrameError, Parser, new_body, pack


def parser(into):
    return Parser(
        msgspec.msgpack.Decoder(frames.FromDrone),
        lambda head, size: new_body(size, 10_000),
        lambda head, body: into.append((head, bytes(body or b""))),
    )


@given(st.lists(st.tuples(st.integers(0, 2**40), st.binary(max_size=300))), st.integers(1, 70), st.booleans())
def test_frames_survive_any_cutting_of_the_stream(bodies, step, direct):
    sent = [(frames.Chunk(task, 0), body) for task, body in bodies]
    stream = memoryview(b"".join(pack(head, len(body)) + body for head, body in sent))
    received = []
    reader = parser(received)
    while stream:
        size = min(step, len(stream))
        if direct and reader.missing:
            size = min(size, reader.missing)
            reader.gap()[:size] = stream[:size]
            reader.filled(size)
        else:
            reader.feed(stream[:size])
        stream = stream[size:]
    assert received == sent


@given(st.binary(max_size=60), st.integers(0, 2**32 - 1))
def test_noise_is_a_frame_or_a_frame_error(head, body_size):
    received = []
    reader = parser(received)
    try:
        reader.feed(memoryview(len(head).to_bytes(4) + body_size.to_bytes(4) + head))
    except FrameError as error:
        assert "malformed frame" in str(error)
    else:
        assert received or reader.missing == body_size
