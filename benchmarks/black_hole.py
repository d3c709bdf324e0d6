"""The delay added to a task whose link goes silent, for us and kernel MPTCP: python -m benchmarks.black_hole

Needs root. Both use the same namespaces and radios, in turns, with 50 kB tasks one at a time. Our board is emulated so
slow that it is no way out.
"""

import asyncio
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import click

from benchmarks.peers import clients
from uav_sitl.namespaces import NamespaceBench

TRIALS = 12
PAYLOAD = bytes(50_000)
RADIOS = {"wifi": (30.0, 10.0), "lte": (10.0, 50.0)}
COMMON = {"workloads": {"brief": {"call": "benchmarks.black_hole:brief", "path": Path(__file__).parents[1]}}}


def brief(payload):
    time.sleep(0.001)
    return len(payload)


async def trial(bench, call):
    """Milliseconds added; None if the tasks before were not going over Wi-Fi."""
    drone, times = bench.drones[0], []
    wifi = drone.carriers["wifi"].radio

    async def task():
        began = time.perf_counter()
        assert int(await call(PAYLOAD)) == len(PAYLOAD)
        times.append(1000 * (time.perf_counter() - began))

    for _ in range(30):
        before = wifi.bytes_up
        await task()
        await asyncio.sleep(0.1)
    if wifi.bytes_up - before < len(PAYLOAD) / 2:
        return None
    bench.set_link(drone, "wifi", 0)
    await task()
    bench.set_link(drone, "wifi", RADIOS["wifi"][0])
    return times[-1] - statistics.median(times[-11:-1])


async def measure(bench, client, port):
    async def ours(payload):
        return (await asyncio.wrap_future(client.submit("brief", payload, 1.0))).output

    added = {"uav-runtime": [], "MPTCP": []}
    for _ in range(TRIALS):
        added["uav-runtime"].append(await trial(bench, ours))
        theirs = await clients.mptcp(port)
        added["MPTCP"].append(await trial(bench, theirs))
        theirs.writer.close()
    return added


@click.command(help=__doc__)
def main():
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        bench = cleanup.enter_context(NamespaceBench(folder, common=COMMON, drone={"board": {"slowdown": 700.0}}))
        drone = bench.drones[0]
        for link, settings in RADIOS.items():
            bench.set_link(drone, link, *settings)
        clients.allow_mptcp(bench)
        bench.start()
        with bench.namespaces["edge"].inside():
            port = clients.start_server(cleanup, "mptcp", bench)
        with drone.client() as client, drone.network():
            client.run("brief", PAYLOAD, 10.0, "local")
            added = asyncio.run(measure(bench, client, port))
    print("| | Median ms added | Range | Trials that were on Wi-Fi |\n|---|---|---|---|")
    for name, trials in added.items():
        kept = [each for each in trials if each is not None]
        print(f"| {name} | {statistics.median(kept):.0f} | {min(kept):.0f}-{max(kept):.0f} | {len(kept)} of {TRIALS} |")


if __name__ == "__main__":
    main()
