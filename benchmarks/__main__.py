"""The benchmarks in one run: python -m benchmarks --traces DIR --workload JSON --photos DIR...

Needs root, Chromium and the `bench` and `train` extras. Each part also runs alone. Those that fly in real time for
longer, or need ArduPilot or labelled pictures, are left out: see docs/developing/benchmarks.md.
"""

import subprocess
import sys
import time
from pathlib import Path

import click


@click.command(help=__doc__)
@click.option("--traces", required=True, type=click.Path(exists=True), help="A folder with wifi/ and lte/.")
@click.option("--workload", required=True, help="A [workloads] table for an ONNX model, as JSON.")
@click.option("--photos", required=True, multiple=True, type=click.Path(exists=True), help="May be repeated.")
@click.option("--plot", type=click.Path(dir_okay=False), help="A PNG file for the plot of the sweeps.")
@click.option("--keep", type=click.Path(path_type=Path), help="For the simulator's scores, which are then reused.")
def main(traces, workload, photos, plot, keep):
    kept = ["--keep", keep] if keep else []
    parts = [
        ["sweeps", traces, *([plot] if plot else []), *kept],
        ["policies", traces, *kept],
        ["core"],
        ["round_trip"],
        ["black_hole"],
        ["footprint"],
        ["backlog"],
        ["page", "--finds", 2000],
        ["page"],
        ["viewers"],
        ["silence"],
        ["transfer"],
        ["fleet", 10],
        ["fleet"],
        ["spare"],
        ["report"],
        ["width"],
        ["real_photos", workload, traces, *photos],
        ["sim_vs_real", traces],
    ]
    failed = []
    for name, *arguments in parts:
        print(f"\n## {name}\n", flush=True)
        began_s = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]).returncode:
            failed.append(name)
        print(f"\nThat took {time.monotonic() - began_s:.0f} s.", flush=True)
    if failed:
        raise click.ClickException(f"these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
