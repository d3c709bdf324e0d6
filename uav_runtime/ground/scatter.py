"""The middle and the spread of a few numbers. numpy is slower on so few, and `statistics` takes memory to import."""

import math
from collections.abc import Iterable, Sequence


def median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def root_mean_square(values: Sequence[float]) -> float:
    """0 for none."""
    return math.hypot(*values) / math.sqrt(len(values) or 1)
