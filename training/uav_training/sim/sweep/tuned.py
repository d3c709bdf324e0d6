"""The baselines' rules for each sweep, as `benchmarks.tuning` chose them on the tuning half of the recorded links."""

from dataclasses import replace
from math import log
from typing import Any

from uav_runtime.routing.backlog.rules import BASELINES, BacklogRules
from uav_training.sim.scenario import SWEEPS, Scenario

TUNED: dict[tuple[str, str], dict[str, Any]] = {}


def tuned_rules(baseline: str, scenario: Scenario) -> BacklogRules:
    """A scenario file gets those of the built-in sweep whose LTE is most like its own."""

    def unlikeness(name: str) -> float:
        ours, theirs = scenario.sweep, SWEEPS[name].sweep
        assert ours and theirs
        return abs(log(ours.lte_factor / theirs.lte_factor)) + 10 * abs(ours.dead_share - theirs.dead_share)

    return replace(BASELINES[baseline], **TUNED.get((min(SWEEPS, key=unlikeness), baseline), {}))
