"""An evaluation as a table and as plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from uav_runtime.routing.routes import ROUTE_NAMES
from uav_training.evaluation.evaluate import Outcomes
from uav_training.policies import POLICIES, RESCUE_SUFFIX

LABELS = {"cost": "Cost", "latency_mean_s": "Mean latency, s", "energy_j": "Energy, J", "miss_pct": "Missed, %"}
SWEEP_LABELS = {
    "late_pct": "Late, %",
    "lte_mb_per_h": "LTE, MB/h",
    "energy_j": "Energy, J",
    "after_landing_min": "After landing, min",
    "find_median_s": "Find: median, s",
    "find_p90_s": "Find: p90, s",
}
PALETTE = (*(f"C{index}" for index in range(10)), "black", "gold", "navy", "lightgreen", "magenta")
CAPTION = (
    "Per task, with 95 % intervals from five runs up; the ratio's is paired.",
    "A miss counts as twice the deadline. Energy is modelled.",
)
SWEEP_CAPTION = (
    "With 95 % intervals from five runs up; the ratio's is paired. Data is a drone's, and energy a still's.",
    "Late ground had no examination within {deadline_s:g} s. A find takes from a target's first photograph until the "
    "ground station has it; a dash means that too many are never found.",
)


def _is_sweep(report: dict[str, Any]) -> bool:
    return "late_pct" in report["policies"][report["reference"]]


def _label(name: str) -> str:
    return f"{name} (reference)" if POLICIES[name].reference else name


def title(report: dict[str, Any]) -> str:
    links = "; ".join(f"{name}: {source}" for name, source in report["links"].items()) or "no links"
    return f"{report['scenario']}, simulated: {report['runs']} × {report['duration_s']:g} s ({links})"


def table(report: dict[str, Any]) -> Table:
    if _is_sweep(report):
        labels, compared, caption = SWEEP_LABELS, "lte_mb_per_h", [line.format(**report) for line in SWEEP_CAPTION]
        if unfinished := [name for name, figures in report["policies"].items() if figures["unexamined_pct"]]:
            caption.append(f"Some backlogs were not empty two hours after the landing: {', '.join(unfinished)}.")
    else:
        labels, compared, caption = (
            LABELS | {"latency_p95_s": "p95, s", "lte_mb_per_h": "LTE, MB/h"},
            "cost",
            [*CAPTION],
        )
    rows = Table(
        title=Text(title(report)),
        caption=Text("\n".join([*caption, *report["notes"]]), "dim"),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    rows.add_column("Policy", no_wrap=True)
    for label in (*labels.values(), f"{labels[compared].partition(',')[0]} ÷ {report['reference']}"):
        rows.add_column(label, justify="right", overflow="fold")
    for name, figures in report["policies"].items():
        cells = [_cell(figures[metric], figures["ci95"].get(metric)) for metric in labels]
        ratio = _cell(figures["ratio"][compared], figures["ratio_ci95"][compared])
        rows.add_row(_label(name).replace(" ", "\n"), *cells, ratio)
    return rows


def _cell(value: float | None, interval: list[float] | None) -> Text:
    if value is None:
        return Text("-")
    decimals = 3 if value < 10 else 1 if value < 1000 else 0
    cell = Text(f"{value:.{decimals}f}")
    if interval and (reach := max(interval[1] - value, value - interval[0])):
        cell.append(f"\n±{reach:.{decimals}f}", "dim")
    return cell


def write_plots(report: dict[str, Any], runs: Sequence[Outcomes], folder: Path) -> None:
    from matplotlib.figure import Figure

    policies = report["policies"]
    names = list(policies)
    labels = [_label(name) for name in names]
    # A baseline and its form with rescue share a colour.
    families = list(dict.fromkeys(name.removesuffix(RESCUE_SUFFIX) for name in names))
    colours = [PALETTE[families.index(name.removesuffix(RESCUE_SUFFIX)) % len(PALETTE)] for name in names]

    sweep = _is_sweep(report)
    metrics = SWEEP_LABELS if sweep else LABELS
    yardstick = Figure((12, 1.6 + 0.35 * len(names)), layout="constrained")
    for axes, (metric, label) in zip(yardstick.subplots(1, len(metrics), sharey=True), metrics.items(), strict=True):
        axes.barh(labels, [policies[name][metric] or 0 for name in names], color=colours)
        for row, name in enumerate(names):
            axes.plot(bounds := policies[name]["ci95"][metric] or [], [row] * len(bounds), "k|-")
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))

    latency = Figure((9, max(4.5, 1 + 0.23 * len(names))), layout="constrained")
    axes = latency.subplots()
    shares = np.linspace(0, 100, 501)
    for name, label, colour in zip(names, labels, colours, strict=True):
        latencies_s = np.concatenate([run[name].finding_s if sweep else run[name].latency_s for run in runs])
        width = 4 if name == report["reference"] else 1.5  # so that it shows from under a close rival
        style = "--" if name.endswith(RESCUE_SUFFIX) else ":" if POLICIES[name].reference else "-"
        quantiles_s = np.percentile(latencies_s, shares, method="lower")
        axes.step(quantiles_s, shares, style, where="post", label=label, color=colour, lw=width)
    if sweep:
        axes.set(xlabel="Seconds from the first photograph", ylabel="Targets found, %", xscale="log", ylim=(0, 100))
    else:
        axes.set(xlabel="Seconds, up to the deadline", ylabel="Tasks answered, %", xlim=(0, report["deadline_s"]))
    latency.legend(loc="outside right center")

    routes = Figure((8, 1.6 + 0.35 * len(names)), layout="constrained")
    axes = routes.subplots()
    left = np.zeros(len(names))
    for route in ROUTE_NAMES:
        widths = [policies[name]["routes_pct"][route] for name in names]
        axes.barh(labels, widths, left=left, label=route)
        left += widths
    axes.barh(labels, 100 - left, left=left, label="later" if sweep else "missed", color="0.3")
    what = "Stills by the route that examined them in time" if sweep else "Tasks by the route that answered"
    axes.set(xlabel=f"{what}, %", xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
    routes.legend(loc="outside right center")

    for name, figure in {"yardstick": yardstick, "latency": latency, "routes": routes}.items():
        figure.suptitle(title(report).replace("$", r"\$"), fontsize="medium", wrap=True)
        figure.savefig(folder / f"{name}.png", dpi=120)
