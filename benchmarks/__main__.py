"""Us beside the peers, in one run: python -m benchmarks --traces DIR --workload JSON --photos DIR...

Needs root and the `bench` and `train` extras, and takes about half an hour. Each part also runs alone.
"""

import subprocess
import sys

import click


@click.command(help=__doc__)
@click.option("--traces", required=True, type=click.Path(exists=True), help="A folder with wifi/ and lte/.")
@click.option("--workload", required=True, help="A [workloads] table for an ONNX model, as JSON.")
@click.option("--photos", required=True, multiple=True, type=click.Path(exists=True), help="May be repeated.")
@click.option("--plot", type=click.Path(dir_okay=False), help="A PNG file for the plot of the policies' costs.")
def main(traces, workload, photos, plot):
    parts = {
        "policies": [traces, plot] if plot else [traces],
        "sweeps": [traces],
        "round_trip": [],
        "black_hole": [],
        "real_photos": [workload, traces, *photos],
        "sim_vs_real": [traces],
        "footprint": [],
        "width": [],
    }
    for name, arguments in parts.items():
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)


if __name__ == "__main__":
    main()
