"""Each target takes a scratch folder, and yields a function of bytes, which must not raise, and inputs to begin with.

They import what they test on entry, so that atheris can instrument it. The test suite runs them without atheris.
"""

import contextlib
import io
import json
import math
import random

import msgspec

from fuzz import frames
from fuzz.draw import Draw

NOISE = [random.Random(seed).randbytes(600) for seed in range(40)]


def _file_reader(path, read):
    from uav_runtime.common.errors import UserError

    def run(data):
        path.write_bytes(data)
        with contextlib.suppress(UserError):
            read(path)

    return run


@contextlib.contextmanager
def modem(folder):
    from uav_runtime.drone.sensors.lte import hilink
    from uav_runtime.drone.sensors.lte.replies import CESQ, CSQ, VENDORS, Firmware
    from uav_sitl.modem import FAMILIES, Signal

    def run(data):
        reply = data.decode("latin-1")
        signals = [each.decode(reply, Firmware(reply[:8])) for each in (*VENDORS.values(), CESQ, CSQ)]
        for signal in filter(None, [*signals, hilink.decode(reply)]):
            assert all(each is None or -200 < each < 100 for each in (signal.rsrp_dbm, signal.rsrq_db, signal.sinr_db))

    replies = [query.in_service(Signal(-95, -10, 12)) for each in FAMILIES.values() for query in each.queries.values()]
    yield run, [each.encode() for each in (*replies, "<response><rsrq>-9dB</rsrq><rsrp>-95dBm</rsrp></response>")]


@contextlib.contextmanager
def trace(folder):
    import numpy as np

    from uav_training.recordings.trace_files import read_trace
    from uav_training.sim.traces import draw_stretch

    def read(path):
        draw_stretch([read_trace(path)], 1.0, np.random.default_rng(0))

    iperf3 = {"intervals": [{"sum": {"start": at, "end": at + 1, "bits_per_second": 1e6}} for at in range(2)]}
    texts = ["time_s,rate_mbps,rtt_ms\n0,5,20\n1,1e1,\n", "a\ntime_s;rate_mbps\n0;1,5\n2;3\n", "1\n5\n250\n"]
    yield _file_reader(folder / "trace", read), [each.encode() for each in (*texts, json.dumps(iperf3))]


@contextlib.contextmanager
def mission(folder):
    from uav_runtime.missions.files import read_mission
    from uav_sitl.flights.missions import flyable

    rows = ["0 1 0 16 0 0 0 0 47 8 500 1", "1 0 3 22 0 0 0 0 0 0 30 1", "2 0 2 177 1 1e0 nan 0 0 0 0 1"]
    item = {"type": "SimpleItem", "command": 16, "frame": 3, "doJumpId": 1, "params": [0, 0, 0, None, 47.0, 8.0, 3e1]}
    survey = {"type": "ComplexItem", "complexItemType": "survey", "TransectStyleComplexItem": {"Items": [item]}}
    items = [item, survey, item | {"command": 177, "params": [1] * 7}]
    plan = {"fileType": "Plan", "version": 1, "mission": {"plannedHomePosition": [47, 8, 500], "items": items}}
    seeds = ["\n".join(["QGC WPL 110", *rows]).replace(" ", "\t").replace("\t", " ", 2), json.dumps(plan)]
    yield _file_reader(folder / "mission", lambda path: flyable(read_mission(path))), [each.encode() for each in seeds]


@contextlib.contextmanager
def exif(folder):
    from PIL import Image

    from uav_runtime.common.result import Position
    from uav_runtime.drone.capture.containers import looks_unfinished
    from uav_runtime.drone.capture.tags import read_tags

    def run(data):
        looks_unfinished(data)
        tags = read_tags(data)
        position, time_s = tags.position, tags.camera_s
        assert all(map(math.isfinite, (*(tags.view.angles or ()), tags.view.hfov_deg or 0)))
        assert time_s is None or math.isfinite(time_s)
        assert msgspec.json.decode(msgspec.json.encode(position), type=Position | None) == position

    tags = Image.Exif()
    gps = {1: "S", 2: (33.0, 51.0, 36.0), 3: "E", 4: (151.0, 12.0, 0.0), 5: 0, 6: 120.5, 7: (1.0, 2.0, 3.0), 17: 9.0}
    tags.get_ifd(0x8825).update(gps | {29: "2027:01:02"})
    tags.get_ifd(0x8769).update({0x9003: "2027:01:02 03:04:05", 0x9011: "+02:00", 0x9291: "123456"})
    Image.new("L", (1, 1)).save(jpeg := io.BytesIO(), "JPEG", exif=tags)
    yield run, [jpeg.getvalue(), tags.tobytes()[6:]]


@contextlib.contextmanager
def flight_log(folder):
    from tests.report.flights import header
    from uav_runtime.flightlog.records import Sample, TaskRecord
    from uav_runtime.report.document import write_page, writing
    from uav_runtime.report.gather import gather
    from uav_runtime.report.handover.export_formats import EXPORTS

    def report(path):
        found = gather([path])
        write_page(found, folder / "out")
        for kind in EXPORTS.values():
            with writing(folder / "out") as file:
                kind.write(found, file)

    read, encode = _file_reader(folder / "flight-1.jsonl", report), msgspec.json.encode

    def run(data):
        draw, lines = Draw(data), [encode(header("drone"))]
        while draw:
            lines.append(draw.raw() if draw.byte() > 230 else encode(draw.value(TaskRecord | Sample)))
        read(b"\n".join([*lines, b""]))

    yield run, NOISE


def _connection(name):
    @contextlib.contextmanager
    def target(folder):
        with frames.fleet(folder) as fleet:
            yield fleet.runner(getattr(fleet, name)), NOISE

    return target


TARGETS = {each.__name__: each for each in (modem, trace, mission, exif, flight_log)} | {
    name: _connection(name) for name in ("client_to_daemon", "drone_to_edge", "edge_to_drone", "drone_to_drone")
}
