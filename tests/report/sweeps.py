"""Records of a camera that looks down on the bench's ground, as a drone would log them."""

import functools
import io

from msgspec.structs import replace
from PIL import Image

from benchmarks.made_up_flights import GPS_START_S, LAT, LON, sample, task
from uav_runtime.common.picture_check import PictureCheck
from uav_runtime.common.result import Position
from uav_runtime.flightlog.records import TaskRecord
from uav_runtime.ground.view import View
from uav_sitl.scenery.camera import Camera, Pose
from uav_sitl.scenery.chart import Chart, Place
from uav_sitl.scenery.ground import Ground, Target

CHART = Chart(Place(LAT, LON))
CAMERA = Camera((480, 360))  # 80 × 60 m from 60 m
DOWN = View(60.0, 90.0, -90.0, 0.0, 67.4)
SIZE = (4000, 3000)


def at(east_m, north_m, at_s=0.0, chart=CHART):
    place = chart.place(east_m, north_m)
    return Position(place.lat_deg, place.lon_deg, 560.0, 60.0, 90.0, GPS_START_S + at_s)


def lane(north_m, first=1, length_m=400, blind=(), missed=(), view=DOWN, chart=CHART, step=1):
    """Eastward at 10 m/s, with a picture every 20 m. `blind` and `missed` hold metres east."""
    records = []
    for number, east_m in enumerate(range(0, length_m + 1, 20)[::step], first):
        where = at(east_m, north_m, 2.0 * number, chart)
        check = PictureCheck(*SIZE, "black" if east_m in blind else None)
        outcome = {"status": "expired"} if east_m in missed else {"check": check}
        records += [sample(2.0 * number, where), task(number, 2.0 * number, where, view=view, **outcome)]
    return records


def lanes(*norths_m):
    return [
        each for index, north_m in enumerate(norths_m) for each in lane(north_m, 1 + 21 * index, step=(-1) ** index)
    ]


def as_light(records, which=lambda record: True):
    """With these pictures examined as light copies."""
    return [
        replace(each, light=True, picture_id=str(each.id)) if isinstance(each, TaskRecord) and which(each) else each
        for each in records
    ]


def examined_exactly(records):
    """The records that follow those of light copies."""
    copies = [each for each in records if isinstance(each, TaskRecord) and each.light]
    return [replace(each, id=number, light=False) for number, each in enumerate(copies, 1)]


@functools.cache
def ground_with(*people):
    """Each person is metres east and north."""
    return Ground(1, CHART.place(0, 0), [Target(CHART.place(*each)) for each in people])


def picture(number, ground, east_m, north_m, *, off_m=(0, 0), yaw_deg=90.0, view=None, bare=False, sees=None):
    """The drone believes that it is `off_m` from where it is. `bare` ground shows no detail; `sees` picks the boxes."""
    taken = CAMERA.picture(ground, Pose(CHART.place(east_m, north_m), 60.0, yaw_deg, 0.0, 0.0), number)
    boxes = [box for target, box in taken.boxes.items() if sees is None or sees(CHART.point(target.place))]
    image = Image.new("L", CAMERA.size, 128) if bare else Image.fromarray(taken.rgb).convert("L")
    image.save(overview := io.BytesIO(), "JPEG", quality=60)
    return task(
        number,
        2.0 * number,
        at(east_m + off_m[0], north_m + off_m[1], 2.0 * number),
        output={"detections": [{"label": "person", "score": 0.9, "box": list(map(float, box))} for box in boxes]},
        view=view or View(60.0, yaw_deg, -90.0, 0.0, 67.4),
        check=PictureCheck(*CAMERA.size),
        overview=overview.getvalue(),
    )
