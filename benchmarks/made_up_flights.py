"""Makes the records of flights that were never flown, for the report's benchmark and tests."""

import itertools
import math

from msgspec.structs import replace

from uav_runtime.common.result import Position, Result
from uav_runtime.flightlog.records import LOG_FORMAT, Header, Sample, TaskRecord
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.observation import FEATURES, OBSERVATION_VERSION
from uav_runtime.routing.senses import Senses

LAT, LON = 47.0, 8.0
GPS_START_S = 1_790_000_000.0
M_PER_DEG_EAST = 111_195 * math.cos(math.radians(LAT))


def position(east_m, north_m=0.0, gps_time_s=None):
    return Position(LAT + north_m / 111_195, LON + east_m / M_PER_DEG_EAST, 550.0, 50.0, 90.0, gps_time_s)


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


def numbered(records):
    """With the tasks numbered from 1 as a daemon does, so that none looks lost."""
    numbers = itertools.count(1)
    return [replace(each, id=next(numbers)) if isinstance(each, TaskRecord) else each for each in records]
