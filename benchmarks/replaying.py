"""Plays a simulated drone's flight, its radios and its camera, in real time."""

import asyncio
import time
from pathlib import Path

from msgspec.structs import replace

from uav_runtime.routing.routes import LTE, ROUTE_NAMES, WIFI
from uav_training.recordings.trace_files import read_trace


def link_traces(folder):
    """From a folder that has `wifi/` and `lte/`."""
    return {
        route: [read_trace(path) for path in sorted((Path(folder) / ROUTE_NAMES[route]).iterdir())]
        for route in (WIFI, LTE)
    }


def with_cell(scenario, capacity):
    """None keeps the scenario's own."""
    if capacity is not None and not capacity >= 1:
        raise SystemExit(f"a cell carries at least one drone, not {capacity}")
    return replace(scenario, cell_capacity=capacity or scenario.cell_capacity)


async def replay(bench, drone, flight, task, began_at):
    """`task(index)` is started at each of the flight's arrivals; returns what they return."""

    async def until(at_s):
        await asyncio.sleep(began_at + at_s - time.monotonic())

    async def follow(route, trace):
        for rate_mbps, ends_s in zip(trace.rate_mbps.tolist(), trace.ends_s.tolist(), strict=True):
            bench.set_link(drone, ROUTE_NAMES[route], rate_mbps)
            await until(ends_s)

    async def shoot(index, at_s):
        await until(at_s)
        return await task(index)

    await until(0)
    radios = [asyncio.create_task(follow(*link)) for link in flight.links.items()]
    results = await asyncio.gather(*(shoot(*arrival) for arrival in enumerate(flight.arrivals_s)))
    for radio in radios:
        radio.cancel()
    return results
