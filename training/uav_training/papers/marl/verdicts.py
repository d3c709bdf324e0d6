"""Turns the measurements into verdicts and the paper's figures 2 to 5."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from rich.table import Table

from uav_training.papers.baselines.baseline import AgentSettings
from uav_training.papers.claims import Estimate, PaperClaim, figure, gain_pct, weakest
from uav_training.papers.marl.experiment import FIXED_ROUTES, LEARNERS, MARL, RIVALS, SWEEPS, MarlMeasurements
from uav_training.papers.marl.system import PAPER, Setting
from uav_training.sim.traces import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SETTLED_SHARE = 1 / 3  # the last episodes, which count as where a learner ended
GOOD_WITHIN_PCT = 2.0  # a setting is a good choice if no other beats it by this much
METRICS = {"cost": "Cost per task", "time_s": "Completion time (s)", "energy_j": "Energy per task (J)"}
AXES = {"drones": "Drones", "distance_m": "Mean distance (m), 50 drones", "gigacycles": "Workload (Gcycles), 50 drones"}
NAMES = {
    MARL: "MARL",
    "droo": "DROO",
    "hotboot-dqn": "Hotbooting DQN",
    "single-ac": "Single AC",
    "single-dqn": "Single DQN",
    "marl-dqn": "MARL DQN",
    "local": "Always local",
    "wifi": "Always Wi-Fi",
    "lte": "Always LTE",
}


def _by_episode(measured: MarlMeasurements, setting: Setting, name: str, metric: str) -> Array:
    """(seeds, episodes). `spread_s` is the standard deviation of completion times."""
    results = measured.tests[setting][name]
    values: Array = results.time_s.std((2, 3)) if metric == "spread_s" else getattr(results, metric).mean((2, 3))
    return values


def _gain_between(measured: MarlMeasurements, ours: Setting, theirs: Setting) -> Estimate:
    """In MARL's completion time. Fleets of two sizes hover at other places, so each drone's flight is a sample."""
    times_s = [measured.tests[setting][MARL].time_s.mean(3) for setting in (ours, theirs)]
    flights = [each.reshape(len(each), -1) for each in times_s]
    count = min(each.shape[1] for each in flights)
    return gain_pct(*(each[:, :count] for each in flights))


def _settled(curves: Array) -> Array:
    return curves[:, -round(curves.shape[1] * SETTLED_SHARE) :]


def _describe(sweep: str, settings: AgentSettings) -> str:
    steps = f"{settings.actor_step:g}/{settings.critic_step:g}"
    return {"interval_s": f"{settings.interval_s:g} s", "hidden": f"{settings.hidden} units", "steps": steps}[sweep]


def judge(measured: MarlMeasurements) -> list[PaperClaim]:
    published, variants = measured.reading.published, measured.reading.variants

    def leads(figures: str, text: str, settings: Iterable[Setting], metric: str) -> PaperClaim:
        return weakest(
            PaperClaim(
                figures,
                text,
                gain_pct(*(_by_episode(measured, setting, name, metric) for name in (MARL, rival))),
                where=f"under {NAMES[rival]}: {setting}",
            )
            for setting in settings
            for rival in RIVALS
        )

    def cheaper(figures: str, text: str, pairs: dict[str, tuple[Array, Array]], above: float = 0.0) -> PaperClaim:
        return weakest(PaperClaim(figures, text, gain_pct(*pair), above, where=where) for where, pair in pairs.items())

    def good(
        figures: str, text: str, sweep: str, others: Callable[[AgentSettings], bool] = published.__ne__
    ) -> PaperClaim:
        pairs = {
            f"under {_describe(sweep, other)}": (_settled(ours), _settled(measured.curves[MARL, other]))
            for other in filter(others, variants[sweep])
        }
        return cheaper(figures, text, pairs, -GOOD_WITHIN_PCT)

    fleets, distances, workloads = SWEEPS.values()
    growth = _gain_between(measured, fleets[-1], fleets[0])
    ours = measured.curves[MARL, published]
    learners = {NAMES[name]: measured.curves[name, published] for name in LEARNERS}
    early = ours.shape[1] // 3
    return [
        leads("2a", "MARL's completion time is the lowest at every fleet size", fleets, "time_s"),
        PaperClaim("2a", "MARL's completion time falls as the fleet grows", growth, where="50 drones under 5"),
        leads("2b", "MARL's utility is the highest at every fleet size", fleets, "cost"),
        leads("2c", "MARL's completion time is the lowest at every distance", distances, "time_s"),
        leads("3a", "MARL's energy is the lowest at every distance", distances, "energy_j"),
        leads("3b", "MARL's energy is the lowest at every workload", workloads, "energy_j"),
        leads("3c", "MARL's completion time is the lowest at every workload", workloads, "time_s"),
        leads("4a", "MARL's computation rate is the highest at 15 drones", [Setting()], "time_s"),
        leads("4b", "MARL's completion times are the least spread at 15 drones", [Setting()], "spread_s"),
        cheaper(
            "4c",
            "MARL converges to the highest utility",
            {f"under {name}": (_settled(ours), _settled(theirs)) for name, theirs in learners.items()},
        ),
        cheaper(
            "4c",
            "MARL converges fastest: its first third of episodes costs least",
            {f"under {name}": (ours[:, :early], theirs[:, :early]) for name, theirs in learners.items()},
        ),
        good("5a", f"No interval is {GOOD_WITHIN_PCT:g} % cheaper than 3 s", "interval_s"),
        good(
            "5b", f"No larger network is {GOOD_WITHIN_PCT:g} % cheaper than 64 units", "hidden", lambda s: s.hidden > 64
        ),
        good("5c", f"No other steps are {GOOD_WITHIN_PCT:g} % cheaper than 0.001/0.01", "steps"),
    ]


def _costs(measured: MarlMeasurements) -> dict[str, dict[str, Array]]:
    """At 15 drones, by how the policy came about and by its name."""
    published = measured.reading.published
    return {
        "fixed": {name: _by_episode(measured, Setting(), name, "cost") for name in FIXED_ROUTES},
        "trained": {name: _by_episode(measured, Setting(), name, "cost") for name in (MARL, *RIVALS)},
        "from_scratch": {name: _settled(measured.curves[name, published]) for name in (MARL, *LEARNERS)},
    }


def table(measured: MarlMeasurements) -> Table:
    table = Table("Policy", "Kind", "Cost per task at 15 drones")
    for kind, costs in _costs(measured).items():
        for name, cost in costs.items():
            table.add_row(NAMES[name], kind.replace("_", " "), f"{cost.mean():.2f}")
    return table


def to_json(measured: MarlMeasurements, claims: list[PaperClaim]) -> dict[str, Any]:
    return {
        "claims": [claim.to_json() for claim in claims],
        "cost_at_15_drones": {
            kind: {name: cost.mean() for name, cost in costs.items()} for kind, costs in _costs(measured).items()
        },
        "points": [  # one mean for each training seed
            asdict(setting)
            | {
                "policies": {
                    name: {metric: _by_episode(measured, setting, name, metric).mean(1).tolist() for metric in METRICS}
                    | {"settings": msgspec.to_builtins(settings)}
                    for name, settings in chosen.items()
                }
            }
            for setting, chosen in measured.chosen.items()
        ],
        "learning": [
            {"policy": name, "settings": msgspec.to_builtins(settings), "cost_by_episode": curves.mean(0).tolist()}
            for (name, settings), curves in measured.curves.items()
        ],
    }


def _band(axes: "Axes", x: Any, by_seed: Array, **style: Any) -> None:
    """`by_seed` is (seeds, points). The band spans the seeds."""
    (line,) = axes.plot(x, by_seed.mean(0), **style)
    axes.fill_between(x, by_seed.min(0), by_seed.max(0), color=line.get_color(), alpha=0.15, lw=0)


def draw(measured: MarlMeasurements, folder: Path) -> None:
    published, variants = measured.reading.published, measured.reading.variants

    def sweep(axes: "Axes", name: str, metric: str, label: str = "", shown: Callable[[Array], Array] = np.copy) -> None:
        x = [getattr(setting, name) for setting in SWEEPS[name]]
        for method in (MARL, *RIVALS):
            by_seed = np.array([_by_episode(measured, setting, method, metric).mean(1) for setting in SWEEPS[name]]).T
            _band(axes, x, shown(by_seed), label=NAMES[method])
        axes.set(xlabel=AXES[name], xticks=x, ylabel=label or METRICS[metric])

    def learning(axes: "Axes", curves: dict[str, Array]) -> None:
        for (label, costs), colour in zip(curves.items(), ("C0", "C3", "C4", "C5"), strict=True):
            _band(axes, np.arange(1, costs.shape[1] + 1), -costs, label=label, color=colour, marker="")
        if measured.reading.interference:  # a jam costs ten times what a good choice does
            axes.set(yscale="symlog")
            axes.set(yticks=[-60, -30, -15, -10, -8, -6], ylim=(-80, -5.5))
            axes.yaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="Episode", ylabel="Utility per task")
        axes.legend(loc="lower right")

    with figure(folder / "figure-2.png", "Figure 2: fleet size and distance (bands span the seeds)", 3) as panels:
        sweep(panels[0], "drones", "time_s")
        sweep(panels[1], "drones", "cost", "Utility per task", np.negative)
        sweep(panels[2], "distance_m", "time_s")

    with figure(folder / "figure-3.png", "Figure 3: distance and workload (bands span the seeds)", 3) as panels:
        sweep(panels[0], "distance_m", "energy_j")
        sweep(panels[1], "gigacycles", "energy_j")
        sweep(panels[2], "gigacycles", "time_s")

    with figure(folder / "figure-4.png", "Figure 4: computation rate, spread and convergence", 3) as panels:
        mbit = np.array([8 * PAPER.workload.payload_mb * setting.drones for setting in SWEEPS["drones"]])
        sweep(panels[0], "drones", "time_s", "Computation rate (Mbit/s)", lambda time_s: mbit / time_s)
        shares = np.linspace(0, 1, 501)
        for name in (MARL, *RIVALS):
            panels[1].plot(np.quantile(measured.tests[Setting()][name].time_s, shares), shares, marker="")
        panels[1].set(xlabel="Completion time (s), 15 drones", ylabel="Share of tasks", xlim=(7, 15))
        learning(panels[2], {NAMES[name]: measured.curves[name, published] for name in (MARL, *LEARNERS)})

    with figure(folder / "figure-5.png", "Figure 5: MARL's sensitivity (bands span the seeds)", 3) as panels:
        for axes, name, label in (panels[0], "interval_s", "Interval (s)"), (panels[1], "hidden", "Hidden units"):
            x = [getattr(settings, name) for settings in variants[name]]
            settled = [_settled(measured.curves[MARL, settings]).mean(1) for settings in variants[name]]
            _band(axes, x, np.array(settled).T, label=NAMES[MARL])
            axes.set(xlabel=label, xticks=x, ylabel="Cost per task, last third of episodes")
        steps = {_describe("steps", settings): measured.curves[MARL, settings] for settings in variants["steps"]}
        learning(panels[2], steps)
        panels[2].legend(title="Actor/critic step", loc="lower right", ncols=2)
