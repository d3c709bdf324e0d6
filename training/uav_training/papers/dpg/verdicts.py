"""Turns the measurements into verdicts, headline gains and the paper's figures 3 to 6."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.table import Table

from uav_training.papers.claims import Estimate, PaperClaim, figure, gain_pct, weakest
from uav_training.papers.dpg.experiment import DPGMS, DpgMeasurements
from uav_training.papers.dpg.jobs import Point

RIVALS = (*DPGMS, "shortest-first", "rule-with-sharing", "rule-with-halves", "all-local")
FIXED_RULES = ("all-local", "random", "all-offloaded")
CONTENDERS = ("DPG", *DPGMS, "shortest-first")
PLOTS = {  # by sweep: file, title, x axis
    "users": ("figure-4", "Figure 4: latency against users", "Users"),
    "cpu_ratio": ("figure-5", "Figure 5: latency against server speed", "Server CPU / local CPU"),
    "bandwidth_mhz": ("figure-6", "Figure 6: latency against bandwidth", "Bandwidth (MHz)"),
    "window": ("arrivals", "Not in the paper: 50 users, arriving faster or slower", "Arrival window (slots)"),
}


def _headlines(measured: DpgMeasurements) -> dict[str, Point]:
    return {"users_50": measured.reading.point(users=50), "ratio_5": measured.reading.point(cpu_ratio=5)}


def gain(measured: DpgMeasurements, point: Point, ours: str, theirs: str) -> Estimate:
    return gain_pct(measured.latency[point][ours], measured.latency[point][theirs])


def judge(measured: DpgMeasurements) -> list[PaperClaim]:
    def always(figures: str, text: str, points: list[Point], pairs: list[tuple[str, str]], **bounds: Any) -> PaperClaim:
        return weakest(
            PaperClaim(figures, text, gain(measured, point, *pair), where=f"{' under '.join(pair)}: {point}", **bounds)
            for point in points
            for pair in pairs
        )

    def against(dpgm: str) -> list[PaperClaim]:
        ahead = [("DPG", name) for name in (dpgm, *FIXED_RULES)]
        level = [("DPG", "all-local"), (dpgm, "all-local")]
        slow = [measured.reading.point(cpu_ratio=1)]
        return [
            PaperClaim("4", f"DPG is over 10 % under {dpgm} at 50 users", gain(measured, crowd, "DPG", dpgm), 10),
            always("4", f"DPG leads {dpgm} and the fixed rules at every number of users", sweeps["users"], ahead),
            always("4", f"{dpgm} leads all-local at every number of users", sweeps["users"], [(dpgm, "all-local")]),
            PaperClaim("5", f"DPG is over 20 % under {dpgm} at CPU ratio 5", gain(measured, fast, "DPG", dpgm), 20),
            always("5", f"DPG and {dpgm} are within 1 % of all-local at ratio 1", slow, level, above=-1, below=1),
            always("6", f"DPG leads {dpgm} and the fixed rules at every bandwidth", sweeps["bandwidth_mhz"], ahead),
        ]

    sweeps, (crowd, fast) = measured.reading.sweeps, _headlines(measured).values()
    gap = measured.rollouts.mean(axis=3) - measured.rollouts.min(axis=3)
    local_lead = gain(measured, crowd, "all-local", "random")
    worst = [(name, "all-offloaded") for name in ("DPG", *DPGMS, "all-local", "random")]
    everywhere = sweeps["users"] + sweeps["cpu_ratio"] + sweeps["bandwidth_mhz"]
    return [
        PaperClaim(
            "3", "Best and mean rollouts converge: over 90 % of their gap closes", gain_pct(gap[-1], gap[0]), 90
        ),
        PaperClaim("4", "All-local is 30 % under random at 50 users: 25 to 35 %", local_lead, 25, 35),
        always("4-6", "All-offloaded is always worst", everywhere, worst),
        *(claim for dpgm in DPGMS for claim in against(dpgm)),
    ]


def table(measured: DpgMeasurements) -> Table:
    points = _headlines(measured).values()
    table = Table("DPG's latency, % under", *map(str, points))
    for rival in RIVALS:
        table.add_row(rival, *(str(gain(measured, point, "DPG", rival)) for point in points))
    return table


def to_json(measured: DpgMeasurements, claims: list[PaperClaim]) -> dict[str, Any]:
    report: dict[str, Any] = {"intervals": {}}
    for rival in RIVALS:
        key = f"gain_over_{rival.lower().replace('-', '_')}_pct"
        gains = {name: gain(measured, point, "DPG", rival) for name, point in _headlines(measured).items()}
        report[key] = {name: each.value for name, each in gains.items()}
        report["intervals"][key] = {name: [each.low, each.high] for name, each in gains.items()}
    report["claims"] = [claim.to_json() for claim in claims]
    report["total_latency_slots"] = [  # one mean for each training seed
        asdict(point)
        | {"policies": {name: totals.mean(axis=1, dtype=float).tolist() for name, totals in by_policy.items()}}
        for point, by_policy in measured.latency.items()
    ]
    return report


def draw(measured: DpgMeasurements, folder: Path) -> None:
    with figure(folder / "figure-3.png", "Figure 3: convergence, on job sets not trained on") as (axes,):
        for label, totals in ("DPG max", measured.rollouts.min(axis=3)), ("DPG mean", measured.rollouts.mean(axis=3)):
            by_seed = -totals.mean(axis=2)
            axes.plot(measured.probed_at, by_seed.mean(axis=1), label=label)
            axes.fill_between(measured.probed_at, by_seed.min(axis=1), by_seed.max(axis=1), alpha=0.2)
        axes.set_xscale("symlog", linthresh=10)
        axes.set(xlabel="Iteration (bands span the seeds)", ylabel="Total reward", xlim=(0, None))
        axes.xaxis.set_major_formatter("{x:g}")

    for sweep, (name, title, label) in PLOTS.items():
        points = measured.reading.sweeps[sweep]
        x = [getattr(point, sweep) for point in points]
        with figure(folder / f"{name}.png", title, panels=2) as (total, close_up):
            for policy in (*CONTENDERS, *FIXED_RULES):
                total.plot(x, [measured.latency[point][policy].mean() for point in points], label=policy)
            for policy in CONTENDERS:
                gains = [gain(measured, point, policy, "all-local") for point in points]
                close_up.plot(x, [each.value for each in gains])
                close_up.fill_between(x, [each.low for each in gains], [each.high for each in gains], alpha=0.2)
            total.set(xlabel=label, xticks=x, ylabel="Total latency (slots)", yscale="log")
            total.yaxis.set_major_formatter("{x:g}")
            total.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:g}"[0] in "25" else "")
            close_up.set(xlabel=label, xticks=x, ylabel="% under all-local, with 95 % interval")
