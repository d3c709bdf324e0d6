"""The referee: how soon the ground was truly examined. It shares no code with a drone's own account of the ground."""

from math import inf

import numpy as np
from numpy.random import Generator

from uav_training.sim.sweep.conditions import found_in, holding
from uav_training.sim.traces import Array

CELL_M = 2.5
MOST_CELLS = 4_000_000  # A larger search gets larger cells.
TRIAL_TARGETS = 1000  # over the box around the photographed ground


def late_and_photographed_m2(boxes: Array, taken_at: Array, looked_at: Array, within_s: float) -> tuple[float, float]:
    """Ground is late if no picture of it, by any drone, was examined within `within_s` of its first photograph."""
    low_m, high_m = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    cell_m = max(CELL_M, float(np.prod(high_m - low_m) / MOST_CELLS) ** 0.5)
    edges = np.rint((boxes - np.tile(low_m, 2)) / cell_m).astype(int)  # A cell is in a box if its middle is.
    photographed_at, examined_at = np.full((2, *edges[:, 2:].max(axis=0)), inf, np.float32)
    for raster, times_s in ((photographed_at, taken_at), (examined_at, looked_at)):
        order = np.argsort(-times_s)  # The earliest is painted last.
        for (west, south, east, north), at in zip(edges[order].tolist(), times_s[order].tolist(), strict=True):
            raster[west:east, south:north] = at
    late = examined_at > photographed_at + within_s
    return float(late.sum()) * cell_m**2, float((photographed_at < inf).sum()) * cell_m**2


def finding_s(boxes: Array, taken_at: Array, reported_at: Array, rng: Generator) -> Array:
    """For targets scattered over the photographed ground: from the first photograph until the ground hears of it.

    It is infinite for one that no examined picture finds. A light copy and its exact picture are the same look.
    """
    targets_m = rng.uniform(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0), (TRIAL_TARGETS, 2))
    photographed_at = np.where(holding(boxes, targets_m), taken_at, inf).min(axis=1)
    heard_at = np.full(TRIAL_TARGETS, inf)
    targets, stills = found_in(boxes, targets_m, rng)
    np.minimum.at(heard_at, targets, reported_at[stills])
    seen = photographed_at < inf
    return np.asarray(heard_at[seen] - photographed_at[seen])
