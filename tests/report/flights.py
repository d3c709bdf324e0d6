"""Records and logs of made-up flights."""

import io
import itertools
import json
import math
import socket

import msgspec
from msgspec.structs import replace
from PIL import Image

from uav_runtime.common.result import Position, Result
from uav_runtime.flightlog.files import file_name
from uav_runtime.flightlog.records import LOG_FORMAT, Header, Sample, TaskRecord
from uav_runtime.report.exports import features
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.senses import Senses

LAT, LON = 47.0, 8.0
GPS_START_S = 1_790_000_000.0
M_PER_DEG_EAST = 111_195 * math.cos(math.radians(LAT))


def position(east_m, north_m=0.0, gps_time_s=None):
    return Position(LAT + north_m / 111_195, LON + east_m / M_PER_DEG_EAST, 550.0, 50.0, 90.0, gps_time_s)


def east_of(point):
    return round((point[0] - LON) * M_PER_DEG_EAST)


def flying(at_s):
    """Eastward at 10 m/s."""
    return position(10 * at_s, gps_time_s=GPS_START_S + at_s)


def header(drone, run="run", emulated=False, **fields):
    versions = {"format": LOG_FORMAT, "observation_version": OBSERVATION_VERSION, "features": list(FEATURES)}
    return Header(drone=drone, run=run, weights=Weights(), radio_w={}, emulated=emulated, **versions, **fields)


def sample(at_s, where, **fields):
    """Its wall clock says 1970, as a task's does."""
    return Sample(at_s=at_s, time_s=at_s, position=where, **{"links": {}, "senses": Senses(), **fields})


def task(number, at_s, where, status="ok", *, error=None, output=None, route="wifi", latency_s=0.2, **fields):
    result = Result(status=status, output=output, error=error, route=route, latency_s=latency_s, position=where)
    result.energy_j, result.workload = latency_s * 2, "detect"
    usual = {
        "size": 300_000,
        "deadline_s": 1.0,
        "mask": 7,
        "decision": route,
        "reason": "",
        "cost": 0.3,
        "local_w": 4.6,
    }
    return TaskRecord(id=number, at_s=at_s, result=result, **{"time_s": at_s, **usual, **fields})


def found(*labels):
    return {"detections": [{"label": label, "score": 0.9, "box": [1, 2, 3, 4]} for label in labels]}


def leg(start_s, stop_s, missed=(), idle=()):
    """A sample and a picture each second."""
    records = []
    for at_s in range(start_s, stop_s):
        records.append(sample(at_s, flying(at_s)))
        if at_s in missed:
            records.append(task(at_s, at_s, flying(at_s), "expired", error="the deadline passed"))
        elif at_s not in idle:
            records.append(task(at_s, at_s, flying(at_s)))
    return records


def numbered(records):
    """With the tasks numbered from 1 as a daemon does, so that none looks lost."""
    numbers = itertools.count(1)
    return [replace(each, id=next(numbers)) if isinstance(each, TaskRecord) else each for each in records]


def write_log(folder, records, drone="drone-1", run="run", emulated=False, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / file_name(len(list(folder.iterdir())) + 1)
    path.write_bytes(
        b"".join(msgspec.json.encode(each) + b"\n" for each in [header(drone, run, emulated, **fields), *records])
    )
    return path


def zero(log, start_s, stop_s):
    """As a failing card does, to the lines of those seconds."""
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(
        b"".join(bytes(len(each)) if start_s <= json.loads(each).get("at_s", -1) < stop_s else each for each in lines)
    )


def moved(records, change):
    """With `change` applied to each position."""
    return [
        replace(each, position=change(each.position))
        if isinstance(each, Sample)
        else replace(each, result=replace(each.result, position=change(each.result.position)))
        for each in records
    ]


def over_antimeridian(records):
    """It lies 495 m east of the start."""
    return moved(
        records, lambda at: replace(at, lon_deg=math.remainder(at.lon_deg - LON + 180 - 495 / M_PER_DEG_EAST, 360))
    )


def gaps(report):
    """Each as its kind and the metres east where it starts and ends."""
    rows = [(row["kind"], *map(east_of, line[:1] + line[-1:])) for row, line in features(report)]
    return sorted(row for row in rows if row[0] != "detection")


def labels(report):
    return sorted(each.label for chunk in report.chunks for find in chunk.finds for each in find.detections)


def caught_up(feed, update=None, live=()):
    """The live page's last update, with every chunk that the page then holds."""
    update = {"epoch": "", "version": 0, "chunks": [], **(update or {}), "more": True}
    while update["more"]:
        news = json.loads(feed.update(update["epoch"], update["version"], live))
        chunks = (update["chunks"] if news["epoch"] == update["epoch"] else []) + news["chunks"]
        update = {**news, "chunks": list({(each["run"], each["number"]): each for each in chunks}.values())}
    return update


def sheet_of(*colours):
    image = Image.new("RGB", (64 * min(len(colours), 8), 64 * math.ceil(len(colours) / 8)))
    for cell, colour in enumerate(colours):
        image.paste(Image.new("RGB", (64, 64), colour), (cell % 8 * 64, cell // 8 * 64))
    data = io.BytesIO()
    image.save(data, "JPEG")
    return data.getvalue()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"
