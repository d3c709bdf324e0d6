"""Keeps the fuzz targets in working order, and holds what they have found."""

import math

import msgspec
import pytest

from fuzz.frames import fleet
from fuzz.targets import TARGETS
from tests.capture.photos import photo
from tests.report.flights import header, sample
from uav_runtime.drone.capture.tags import read_tags
from uav_runtime.flightlog.files import read_log
from uav_runtime.protocol.framing import pack
from uav_runtime.protocol.radio_frames import Done


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_own_seeds(name, tmp_path):
    with TARGETS[name](tmp_path) as (run, seeds):
        assert seeds
        for seed in seeds:
            run(seed)


def test_a_malformed_output_from_the_edge_fails_its_task_and_no_other(tmp_path):
    async def converse(output):
        async with members.uploading(0) as (wire, answers):
            for task, body in zip(list(members.daemon.engine.router.tasks), (output, b"\x01"), strict=True):
                wire.feed(pack(Done(task, 0.1, 0.0), len(body)) + body)
        assert [(result.status, body) for result, body in answers] == [("failed", None), ("ok", b"\x01")]

    with fleet(tmp_path) as members:
        for output in (b"\xc1", msgspec.msgpack.encode({None: 1}), b"\xd4\x01\x00", b"\x91" * 400 + b"\0"):
            members.runner(converse)(output)


def test_a_log_line_nested_beyond_reading_is_passed_over(tmp_path):
    deep = b'{"kind":"task","result":{"output":' + b"[" * 100_000
    lines = [msgspec.json.encode(header("drone")), deep, msgspec.json.encode(sample(1.0, None))]
    (tmp_path / "log").write_bytes(b"\n".join(lines))
    assert list(read_log(tmp_path / "log")) == [header("drone"), sample(1.0, None)]


def test_a_cameras_fraction_of_a_second_cannot_make_its_time_infinite():
    assert math.isfinite(read_tags(photo(camera={0x9003: "2027:01:02 03:04:05", 0x9291: "1e999"})).camera_s)
