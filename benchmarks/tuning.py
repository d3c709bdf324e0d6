"""Tunes the sweeps' baselines, one setting at a time until none helps: python -m benchmarks.tuning TUNING_TRACES

Each is to use the least data with at most 1 % of its ground late, or else to be as punctual as it can.
"""

from dataclasses import replace
from statistics import fmean

import click
from msgspec import structs

from benchmarks.replaying import link_traces
from uav_training.papers.baselines.shipped import shipped_baselines
from uav_training.policies import POLICIES, PolicyInputs
from uav_training.sim.conditions import World
from uav_training.sim.scenario import SWEEPS
from uav_training.sim.sweep.conditions import draw_sweep

STREAM = 21  # apart from those of `eval` and `train`
DURATION_S = 370  # three lanes
WIFI_RANGE_M = 360  # which gives those as much Wi-Fi as the ten of a whole sweep have
ALLOWED_LATE_PCT, MB_PER_H_FOR_EACH_MORE = 1.0, 500.0
CHOICES = {
    "claim_margin": (-1.0, -0.6, -0.3, -0.1, 0.1),
    "rim": (1.0, 1.5, 2.5),
    "sliver": (0.015, 0.02, 0.025),
    "at_once": (3, 5),
    "try_s": (15.0, None),
}


def tune(recipe, scenario, runs):
    def fly(rules):
        inputs = PolicyInputs(None, shipped_baselines(scenario), 0)
        trial = replace(recipe, backlog=lambda scenario: rules)
        scores = [trial.sweep_fleet(scenario, flights, inputs).run() for flights in runs]
        late_pct, mb_per_h = fmean(each.late_pct for each in scores), fmean(each.lte_mb_per_h for each in scores)
        return mb_per_h + MB_PER_H_FOR_EACH_MORE * max(late_pct - ALLOWED_LATE_PCT, 0), late_pct, mb_per_h

    def improved(best):
        for setting, values in CHOICES.items():
            for value in values if setting != "sliver" or scenario.sweep.wobble_m else ():
                if (rules := replace(best, **{setting: value})) not in tried:
                    _, late_pct, mb_per_h = tried[rules] = fly(rules)
                    print(f"  {setting} = {value}: {late_pct:.2f} % late, {mb_per_h:.0f} MB/h", flush=True)
            best = min(tried, key=tried.get)
        return best

    best = recipe.backlog(scenario)
    tried = {best: fly(best)}
    while (better := improved(best)) != best:
        best = better
    return {setting: getattr(best, setting) for setting in CHOICES}, tried[best][1:]


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False))
@click.option("--policy", "policies", multiple=True, default=("thinned", "thinned-light", "droo+rescue"))
@click.option("--scenario", "scenarios", multiple=True, default=tuple(SWEEPS), type=click.Choice(list(SWEEPS)))
@click.option("--runs", default=3)
def main(traces, policies, scenarios, runs):
    for name in scenarios:
        sweep = structs.replace(SWEEPS[name].sweep, wifi_range_m=WIFI_RANGE_M)
        world = World(structs.replace(SWEEPS[name], sweep=sweep), link_traces(traces))
        drawn = [draw_sweep(world, DURATION_S, (0, STREAM, run), ground_s=0) for run in range(runs)]
        for policy in policies:
            print(name, policy, *tune(POLICIES[policy], world.scenario, drawn), flush=True)


if __name__ == "__main__":
    main()
