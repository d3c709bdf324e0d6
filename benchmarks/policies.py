"""The product against the published policies, in the simulator: python -m benchmarks.policies TRACES [PLOT.png]

35 runs of each scenario, as `uav-train eval` flies them, with the floor beside them.
"""

from pathlib import Path

import click

from benchmarks.kept import ratio, runs_of, spread
from benchmarks.replaying import link_traces, with_cell
from uav_runtime.system.shipped import shipped_model
from uav_training.evaluation.evaluate import EVALUATION_STREAM, Comparison, summarise
from uav_training.policies import RESCUE_SUFFIX
from uav_training.sim.conditions import World, draw_flights
from uav_training.sim.floor import floor
from uav_training.sim.scenario import load_scenario

RUNS, DURATION_S = 35, 600
SEARCH_DURATION_S = 120  # it has eight times as many tasks a second as `survey`
PUBLISHED = ("paper-marl", "single-ac", "single-dqn", "droo", "hotboot-dqn", "duplicate", "wifi-first")
RESCUED = tuple(name + RESCUE_SUFFIX for name in PUBLISHED)
RIVALS = (*PUBLISHED, *RESCUED, "local", "foresight")
METRICS = {"cost": "Cost", "latency_mean_s": "Mean latency s", "miss_pct": "Missed %"}


def fly(scenario, traces, baselines, duration_s, policies, keep, jobs):
    world = World(scenario, traces)
    comparison = Comparison(world, policies, shipped_model("actor.onnx"), duration_s, 0, baselines)
    print(*comparison.notes(), sep="\n", end="\n\n")
    runs = runs_of(comparison, RUNS, keep, jobs)
    for number, run in enumerate(runs):
        run["floor"] = floor(scenario, draw_flights(world, duration_s, (0, EVALUATION_STREAM, number)))
    return runs


def print_tables(runs, figures):
    print(f"| | {' | '.join(METRICS.values())} |\n|---|---|---|---|")
    for name, row in figures.items():
        print(f"| `{name}` | {' | '.join(spread(row[metric], row['ci95'][metric]) for metric in METRICS)} |")
    print(f"\n| `actor` ÷ | {' | '.join(METRICS.values())} |\n|---|---|---|---|")
    for label, group in (
        ("The best published", PUBLISHED),
        ("The best with our rescue", RESCUED),
        ("Greedy", ["greedy"]),
    ):
        if not (flown := [name for name in group if name in figures]):
            continue
        cells = []
        for metric in METRICS:
            best = min(flown, key=lambda name, metric=metric: figures[name][metric])
            cells.append(f"{ratio(runs, 'actor', best, metric)} `{best}`")
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def plot(results, path):
    from matplotlib.figure import Figure

    drawing = Figure(figsize=(9, 3.2), layout="constrained")
    panels = drawing.subplots(1, len(results), squeeze=False)[0]
    for axes, (scenario, figures) in zip(panels, results.items(), strict=True):
        names = sorted(figures, key=lambda name, figures=figures: -figures[name]["cost"])
        hidden = ["greedy", "foresight", *[name for name in names if name in RESCUED][:-1]]
        names = [name for name in names if name not in hidden]
        costs = [figures[name]["cost"] for name in names]
        errors = [[abs(figures[name]["ci95"]["cost"][end] - figures[name]["cost"]) for name in names] for end in (0, 1)]
        colours = [{"actor": "#0072B2", "floor": "#DDDDDD"}.get(name, "#999999") for name in names]
        labels = [{"actor": "uav-runtime", "floor": "(the floor)"}.get(name, name) for name in names]
        axes.bar_label(
            axes.barh(labels, costs, xerr=errors, color=colours), [f"{cost:.3g}" for cost in costs], padding=3
        )
        axes.set(title=scenario, xlabel="Cost per picture (lower is better)", xlim=(0, 1.2 * costs[0]))
        axes.spines[["top", "right"]].set_visible(False)
    drawing.savefig(path, dpi=100)


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False))
@click.argument("picture", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scenario", "scenarios", multiple=True, default=("search", "survey"), help="A name or a TOML file.")
@click.option("--cell-capacity", type=float, help="In place of the scenario's; inf is unshared.")
@click.option("--duration", type=click.IntRange(10), help="Seconds of a run.  [default: 600, and 120 for `search`]")
@click.option("--baselines", type=click.Path(exists=True, path_type=Path), help="From `uav-train train-baselines`.")
@click.option("--rival", "rivals", multiple=True, default=RIVALS, help="Besides `greedy`.  [default: all]")
@click.option("--jobs", type=click.IntRange(1), help="Processes.")
@click.option(
    "--keep", type=click.Path(path_type=Path), help="A folder for the scores. Those in it are not flown again."
)
def main(traces, picture, scenarios, cell_capacity, duration, baselines, rivals, jobs, keep):
    results = {}
    for name in scenarios:
        print(f"\n`{name}`\n")
        duration_s = duration or (SEARCH_DURATION_S if name == "search" else DURATION_S)
        scenario = with_cell(load_scenario(name), cell_capacity)
        policies, folder = ("actor", "greedy", *rivals), keep and keep / Path(name).stem
        runs = fly(scenario, link_traces(traces), baselines, duration_s, policies, folder, jobs)
        results[name] = summarise(runs)["policies"]
        print_tables(runs, results[name])
    if picture:
        plot(results, picture)


if __name__ == "__main__":
    main()
