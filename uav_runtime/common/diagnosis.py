"""Faults and preflight diagnoses, as `status` and `doctor` show them."""

from typing import Literal

import msgspec

# The codes of the faults that say that records were lost. The report reads them in a drone's samples.
LOG_LOST, OUTBOX_LOST = "log.lost", "results.discarded"


class Diagnosis(msgspec.Struct, frozen=True):
    """One thing that was checked. Scripts may rely on `code`; people read the rest."""

    code: str  # stable and dotted, such as "modem.port"
    level: Literal["ok", "warn", "fail"]
    message: str  # what was seen; for a fault, its cause
    fix: str | None = None


def compare_workloads(own: dict[str, str], edge: dict[str, str]) -> tuple[dict[str, str], list[Diagnosis]]:
    """By name, whether the edge's copy of each is "same", "different" or "missing", and the faults."""
    verdicts = {
        name: "missing" if name not in edge else "same" if edge[name] == own[name] else "different" for name in own
    }
    causes = {
        "missing": "the edge has no workload {!r}",
        "different": "the edge's workload {!r} differs from this drone's",
    }
    fix = "let the drone follow the edge, or give both the same [workloads] table, files and release, and reload them"
    return verdicts, [
        Diagnosis("workload.mismatch", "fail", causes[verdict].format(name) + ", so it runs only on board", fix)
        for name, verdict in verdicts.items()
        if verdict != "same"
    ]
