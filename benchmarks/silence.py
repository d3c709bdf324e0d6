"""How soon a drone shows as silent, and what that costs on LTE: python -m benchmarks.silence

One real daemon idles behind emulated radios. Bytes are the kernel's counts, both ways and with headers.
"""

import tempfile
import time
from pathlib import Path

import click

from uav_runtime.cli.running_edge import ask_edge
from uav_runtime.config.files import EdgeConfig, load_config
from uav_sitl.bench import LINKS, Bench
from uav_sitl.processes import wait_for


@click.command(help=__doc__)
@click.option("--idle-s", default=30.0, help="For each count of bytes. Samples come every 30 s.")
def main(idle_s):
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder), edge={"workers": 1}) as bench:
        bench.start()
        (drone,), config = bench.drones, load_config(bench.edge.config, EdgeConfig)

        def seen():
            return ask_edge(config, "/fleet")["drones"][0]

        def used():
            lte = drone.status()["links"]["lte"]
            return lte["bytes_sent"] + lte["bytes_received"]

        def idle(what):
            time.sleep(5)
            before, began, unheard_s = used(), time.monotonic(), 0.0
            while time.monotonic() < began + idle_s:
                unheard_s = max(unheard_s, seen()["heard_s_ago"])
                time.sleep(0.1)
            hourly = (used() - before) / (time.monotonic() - began) * 3600
            print(f"Idle {what}: {hourly / 1e3:.0f} kB of LTE an hour; unheard for {unheard_s:.1f} s at most")

        idle("with Wi-Fi")
        bench.set_link(drone, "wifi", 0)
        idle("on LTE alone")
        for links in (["lte"], ["wifi", "lte"]):
            for link in links:
                bench.set_link(drone, link, LINKS[link][0])
            # It has just been heard, which is the worst moment.
            wait_for(lambda: seen()["heard_s_ago"] > 1, "a pause", 60)
            wait_for(lambda: seen()["heard_s_ago"] < 0.6, "a word from it", 60)
            began = time.monotonic()
            for link in links:
                bench.set_link(drone, link, 0)
            wait_for(lambda: seen()["state"] == "silent", "silence")
            print(f"Silent {time.monotonic() - began:.1f} s after {' and '.join(links)} faded")


if __name__ == "__main__":
    main()
