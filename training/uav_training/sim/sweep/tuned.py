"""The baselines' rules for each sweep, as `benchmarks.tuning` chose them on the tuning half of the recorded links."""

from dataclasses import replace
from math import log
from typing import Any

from uav_runtime.routing.backlog.rules import BASELINES, BacklogRules
from uav_training.sim.scenario import SWEEPS, Scenario

TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("sweep", "thinned"): {"claim_margin": -0.6, "rim": 2.5, "try_s": 15.0},
    ("sweep", "thinned-light"): {"claim_margin": -0.6, "rim": 2.5},
    ("sweep-wobbly", "thinned"): {"claim_margin": -0.1, "rim": 2.5, "sliver": 0.025},
    ("sweep-wobbly", "thinned-light"): {"claim_margin": -0.1, "rim": 2.5, "sliver": 0.025},
    ("sweep-wobbly", "droo+rescue"): {"claim_margin": -0.1, "rim": 2.5, "sliver": 0.025, "at_once": 5, "try_s": 15.0},
    ("sweep-weak", "thinned"): {"claim_margin": -0.6, "rim": 2.5, "at_once": 5},
    ("sweep-weak", "thinned-light"): {"claim_margin": -0.3, "rim": 1.5, "at_once": 5},
    ("sweep-weak", "droo+rescue"): {"claim_margin": -0.6, "rim": 2.5, "at_once": 5},
    ("sweep-patchy", "thinned"): {"claim_margin": -0.6, "rim": 2.5},
    ("sweep-patchy", "thinned-light"): {"claim_margin": -0.1, "rim": 1.5},
    **{(sweep, "on-board"): {"claim_margin": -0.6, "rim": 2.5, "stretch": 0.7} for sweep in SWEEPS},
}


def tuned_rules(policy: str, scenario: Scenario) -> BacklogRules:
    """A scenario file gets those of the built-in sweep whose LTE and camera are most like its own.

    A policy that has no rules of its own gets `thinned`'s stream.
    """

    def unlikeness(name: str) -> float:
        ours, theirs = scenario.sweep, SWEEPS[name].sweep
        assert ours and theirs
        lte = abs(log(ours.lte_factor / theirs.lte_factor)) + 10 * abs(ours.dead_share - theirs.dead_share)
        return lte + abs(ours.wobble_m - theirs.wobble_m)

    sweep, kind = min(SWEEPS, key=unlikeness), policy if policy in BASELINES else "thinned"
    return replace(BASELINES[kind], **TUNED.get((sweep, policy), TUNED.get((sweep, kind), {})))
