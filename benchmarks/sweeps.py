"""The field yardstick, in the simulator: python -m benchmarks.sweeps TRACES [PLOT.png]

Each policy flies the same runs of 20 minutes, as `uav-train eval` flies them.
"""

from pathlib import Path

import click

from benchmarks.kept import ratio, runs_of, spread
from benchmarks.replaying import link_traces
from uav_runtime.system.shipped import shipped_model
from uav_training.evaluation.evaluate import Comparison, summarise
from uav_training.evaluation.present import SWEEP_LABELS
from uav_training.sim.conditions import World
from uav_training.sim.scenario import SWEEPS, load_scenario

RUNS = 10
SIMPLE = ("every-picture", "thinned", "thinned-light", "on-board")
PUBLISHED = ("paper-marl", "droo", "droo+rescue")  # On the tuning links the others are like the first, rescued or not.
MAPS = ("greedy+map", "actor-alone", "actor-again", "actor-wrong-map")
METRICS = SWEEP_LABELS | {"never_found_pct": "Never found, %"}
COMPARED = ("late_pct", "lte_mb_per_h")

OURS, INK = "#0072B2", "#444444"
MARKS = {  # the label, colour and marker
    "actor": ("uav-runtime", OURS, "o"),
    "greedy": ("ours, nothing learned", "#56B4E9", "D"),
    "thinned-light": ("thinned, light copies", "#009E73", "s"),
    "thinned": ("thinned", "#E69F00", "s"),
    "droo+rescue": ("DROO with our mechanisms", "#000000", "X"),
    "paper-marl": ("Sacco et al., thinned", "#999999", "X"),
    "every-picture": ("every picture (0.1.0)", "#D55E00", "^"),
    "on-board": ("on board only", "#CC79A7", "v"),
}
TITLES = {
    "sweep": "Recorded LTE",
    "sweep-wobbly": "A wobbling camera",
    "sweep-weak": "A fifth of the rate",
    "sweep-patchy": "Synthetic dead patches",
}
PAID = {
    "find_median_s": "Find: median, s",
    "find_p90_s": "Find: 9 in 10, s",
    "energy_j": "Joules a picture",
    "after_landing_min": "Minutes after landing",
}
LEAST_LATE_PCT = 0.1  # below this the axis is linear


def print_tables(runs, figures):
    print(f"| | {' | '.join(METRICS.values())} |\n|{'---|' * (len(METRICS) + 1)}")
    for name, row in figures.items():
        print(f"| `{name}` | {' | '.join(spread(row[metric], row['ci95'][metric]) for metric in METRICS)} |")
    pairs = [("actor", name) for name in figures if name not in ("actor", *MAPS)]
    pairs += [(name, "greedy") for name in MAPS] + [("actor-wrong-map", "actor")]
    print(f"\n| | {' | '.join(METRICS[metric] for metric in COMPARED)} |\n|---|---|---|")
    for ours, theirs in pairs:
        if ours in figures and theirs in figures:
            print(f"| `{ours}` ÷ `{theirs}` | {' | '.join(ratio(runs, ours, theirs, each) for each in COMPARED)} |")


def reach(row, metric):
    return [[abs(bound - row[metric])] for bound in row["ci95"][metric] or [row[metric]] * 2]


def plot(results, path):
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(11, 6.2), layout="constrained")
    gains, prices = drawing.subfigures(2, height_ratios=(3.9, 2.1))
    panels = gains.subplots(1, len(results), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (scenario, figures) in zip(panels, results.items(), strict=True):
        for name, (label, colour, marker) in MARKS.items():
            if row := figures.get(name):
                errors = {"xerr": reach(row, "lte_mb_per_h"), "yerr": reach(row, "late_pct")}
                style = {
                    "fmt": marker,
                    "color": colour,
                    "ms": 9 if name == "actor" else 6,
                    "lw": 1,
                    "zorder": 3 + (name == "actor"),
                }
                axes.errorbar(row["lte_mb_per_h"], row["late_pct"], label=label, clip_on=False, **errors, **style)
        axes.axhline(1, color=INK, lw=0.6, ls=":")
        axes.set_yscale("symlog", linthresh=LEAST_LATE_PCT, linscale=0.4)
        axes.set(xscale="log", xlim=(2, 15_000), ylim=(0, 100), xlabel="LTE, MB an hour a drone")
        axes.set_xticks([10, 100, 1000, 10_000], ["10", "100", "1,000", "10,000"])
        axes.set_yticks([0, 0.1, 1, 10, 100], ["0", "0.1", "1", "10", "100"])
        axes.set_title(TITLES.get(scenario, scenario), fontsize="medium")
        axes.minorticks_off()
    panels[0].set_ylabel("Ground not examined within 30 s, %")
    handles = dict(zip(*panels[0].get_legend_handles_labels()[::-1], strict=True))
    gains.legend(handles.values(), handles, loc="outside upper center", ncols=4, frameon=False)

    scenario, figures = next(iter(results.items()))
    names = [name for name in MARKS if name in figures and name not in ("greedy", "paper-marl")]
    for axes, (metric, label) in zip(prices.subplots(1, len(PAID), sharey=True), PAID.items(), strict=True):
        values = [figures[name][metric] or 0 for name in names]
        bars = axes.barh([MARKS[name][0] for name in names], values, color=[MARKS[name][1] for name in names])
        axes.bar_label(bars, [f"{value:,.0f}" if value >= 10 else f"{value:.1f}" for value in values], padding=3)
        axes.set(xlabel=label, xlim=(0, 1.3 * max(values)), ylim=(len(names) - 0.5, -0.5))
    prices.suptitle(f"What it costs ({TITLES.get(scenario, scenario)})", fontsize="medium")
    for axes in drawing.axes:
        axes.spines[["top", "right"]].set_visible(False)
    drawing.savefig(path, dpi=100)


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False))
@click.argument("picture", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scenario", "scenarios", multiple=True, default=tuple(SWEEPS), help="A name or a TOML file.")
@click.option("--policy", "policies", multiple=True, help="In place of the usual ones.")
@click.option("--runs", default=RUNS, show_default=True)
@click.option("--jobs", type=click.IntRange(1), help="Processes.")
@click.option(
    "--keep", type=click.Path(path_type=Path), help="A folder for the scores. Those in it are not flown again."
)
def main(traces, picture, scenarios, policies, runs, jobs, keep):
    results = {}
    for name in scenarios:
        world = World(load_scenario(name), link_traces(traces))
        maps, published = MAPS if world.scenario.sweep.dead_share else (), PUBLISHED[0 if name == "sweep" else -1 :]
        usual = ("actor", "greedy", *maps, *SIMPLE, *published)
        comparison = Comparison(
            world, policies or usual, shipped_model("actor.onnx"), world.scenario.usual_duration_s, 0
        )
        print(f"\n`{name}`\n", *comparison.notes(), sep="\n")
        flown = runs_of(comparison, runs, keep and keep / Path(name).stem, jobs)
        results[name] = summarise(flown)["policies"]
        print_tables(flown, results[name])
    if picture:
        plot(results, picture)


if __name__ == "__main__":
    main()
