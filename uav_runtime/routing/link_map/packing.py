"""Readings as bytes: the same 13 for each, in the fleet's messages and on the card."""

from math import log

import numpy as np
from numpy.typing import NDArray

from uav_runtime.routing.link_map.radio_map import RadioMap
from uav_runtime.routing.link_map.readings import GUESS_WEIGHT, TODAY, Rows, Table, empty_table
from uav_runtime.routing.routes import LTE, WIFI

PACKED = np.dtype([("cell", "<i8"), ("age_s", "<u2"), ("up", "u1"), ("rate", "u1"), ("flags", "u1")])
IS_LTE, OWN, OF_TODAY, GUESSED = 1, 2, 4, 8
MAX_AGE_S, FULL = 0xFFFF, 0xFF
LEAST_LOG_BPS, RATE_STEP = log(1e3), 0.05  # a rate of 1 to 255 is 1 kB to 340 MB a second, and 0 is unknown
GUESSED_BELOW = 0.5  # of a rate's weight


def pack(route: int, radio: RadioMap, rows: Rows, now: float) -> bytes:
    """Rates are brought to today's level, so that all which are packed together have the same."""
    table, sources, packed = radio.readings.table[rows], radio.sources(rows, now), np.zeros(len(rows), PACKED)
    packed["cell"] = table["cell"]
    packed["age_s"] = np.ceil(now - table["at"]).clip(0, MAX_AGE_S)
    packed["up"] = np.rint(table["up"] * FULL)
    steps = np.rint((table["log_bps"] + radio.levels[sources] - LEAST_LOG_BPS) / RATE_STEP)
    packed["rate"] = steps.clip(1, FULL) * (table["rate_weight"] > 0)
    guessed = table["rate_weight"] < GUESSED_BELOW
    packed["flags"] = IS_LTE * (route == LTE) + OWN * table["own"] + OF_TODAY * (sources == TODAY) + GUESSED * guessed
    return packed.tobytes()


def unpack(content: bytes, radios: dict[int, RadioMap], now: float) -> dict[int, tuple[Table, NDArray[np.bool_]]]:
    """By route: the readings, and whether the packer measured each today. Raises ValueError."""
    everything, found = np.frombuffer(content, PACKED), {}
    for route in (WIFI, LTE):
        packed = everything[(everything["flags"] & IS_LTE > 0) == (route == LTE)]
        if not radios[route].grid.valid(packed["cell"]).all():
            raise ValueError("a cell is not on the map")
        table = empty_table(len(packed))
        table["cell"], table["up"] = packed["cell"], packed["up"] / FULL
        table["at"] = now - packed["age_s"].astype(float)
        table["log_bps"] = LEAST_LOG_BPS + RATE_STEP * packed["rate"].astype(float)
        table["rate_weight"] = np.where(packed["flags"] & GUESSED, GUESS_WEIGHT, 1.0) * (packed["rate"] > 0)
        table["visits"], table["own"] = 1.0, packed["flags"] & OWN > 0
        found[route] = table, packed["flags"] & OF_TODAY > 0
    return found
