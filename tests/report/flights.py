"""Records and logs of made-up flights."""

import io
import json
import math

import msgspec
from msgspec.structs import replace
from PIL import Image

from benchmarks.made_up_flights import GPS_START_S, LON, M_PER_DEG_EAST, header, position, sample, task
from uav_runtime.flightlog.files import file_name
from uav_runtime.flightlog.records import Sample
from uav_runtime.report.handover.exports import features


def east_of(point):
    return round((point[0] - LON) * M_PER_DEG_EAST)


def flying(at_s):
    """Eastward at 10 m/s."""
    return position(10 * at_s, gps_time_s=GPS_START_S + at_s)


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
    return sorted(
        each.label for section in report.sections for picture in section.with_detections for each in picture.detections
    )


def caught_up(updates, update=None):
    """The live page's last update, with every section that the page then holds, and the finds and coverage since."""
    update = {"epoch": "", "version": "", "sections": [], **(update or {}), "more": True, "finds": [], "coverage": []}
    while update["more"]:
        updates.work()
        news = json.loads(updates.news(update["epoch"], update["version"]))
        sections = (update["sections"] if news["epoch"] == update["epoch"] else []) + news["sections"]
        news |= {name: update[name] + news[name] for name in ("finds", "coverage")}
        update = {**news, "sections": list({(each["run"], each["number"]): each for each in sections}.values())}
    return update


def sheet_of(*colours):
    image = Image.new("RGB", (64 * min(len(colours), 8), 64 * math.ceil(len(colours) / 8)))
    for cell, colour in enumerate(colours):
        image.paste(Image.new("RGB", (64, 64), colour), (cell % 8 * 64, cell // 8 * 64))
    data = io.BytesIO()
    image.save(data, "JPEG")
    return data.getvalue()
