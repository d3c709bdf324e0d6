"""Goes once tests/fuzzing imports this from its new place."""

from benchmarks.stand_ins import WORKLOADS  # noqa: F401
