"""The page's layer of where each radio is good, weak or dead, from the readings that drones put on their link maps."""

from collections import defaultdict
from collections.abc import Sequence

from uav_runtime.flightlog.records import MapReading, Sample
from uav_runtime.report.records.sections import LinkPlace

DEAD_BELOW = 0.5  # of the time up
WEAK_MBPS = 3.0  # at which a still of 3.5 MB takes about 10 s
SAME_BASE_DIGITS = 4  # of a degree: home moves by a few metres at each arming


def link_places(samples: Sequence[Sample]) -> list[LinkPlace]:
    places: dict[tuple[str, float, float, float], list[MapReading]] = defaultdict(list)
    for reading in (each for sample in samples for each in sample.link_map):
        if abs(reading.lat_deg) <= 90 and abs(reading.lon_deg) <= 180 and 0 <= reading.ring_m < 1e5:
            digits = SAME_BASE_DIGITS if reading.ring_m else 6
            lon_deg, lat_deg = round(reading.lon_deg, digits), round(reading.lat_deg, digits)
            places[reading.link, lon_deg, lat_deg, reading.ring_m].append(reading)
    return [LinkPlace(*place, _state(readings)) for place, readings in places.items()]


def _state(readings: Sequence[MapReading]) -> str:
    rates = [each.up * each.mbps for each in readings if each.mbps is not None]
    if sum(each.up for each in readings) < DEAD_BELOW * len(readings):
        return "dead"
    return "up" if not rates else "weak" if sum(rates) < WEAK_MBPS * len(rates) else "good"
