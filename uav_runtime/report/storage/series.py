"""Each edge of a search numbers its finds from a series of its own, so a spare never gives a number a second time.

The first edge has the numbers below 1000, and the longer ones that start with 10 to 49. A spare has those of four
digits or more that start with one pair from 50 to 99.
"""

from collections.abc import Container

FIRST_SERIES = 0
SPARE_SERIES = range(50, 100)
SERIES_EVERY_S = 600


def series_of(number: int) -> int:
    start = int(str(number)[:2])
    return start if number >= 1000 and start in SPARE_SERIES else FIRST_SERIES


def number_after(last: int, series: int) -> int:
    """`last` is the highest that the series has given, or 0."""
    if not last:
        return 100 * series + 1
    if series_of(last + 1) == series:
        return last + 1
    digits = len(str(last))
    return int((series or 10) * 10 ** (digits - 1))


def spare_series(used: Container[int], now_s: float) -> int:
    """It goes by the clock, so that a second spare differs from a first of which it has not yet heard."""
    turn = int(now_s // SERIES_EVERY_S) % len(SPARE_SERIES)
    in_turn: list[int] = [*SPARE_SERIES[turn:], *SPARE_SERIES[:turn]]
    return next((each for each in in_turn if each not in used), in_turn[0])
