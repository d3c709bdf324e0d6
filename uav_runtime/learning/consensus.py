"""Averaging with neighbours, and the limit on what one of them can do."""

from collections.abc import Mapping, Sequence
from statistics import median_low

from uav_runtime.learning.network import Floats, length

MIN_REACH, MAX_REACH = 0.01, 1.0  # bounds on the distance that a neighbour may pull from without using credit
CREDIT = 0.5  # enough for one drone's news of a changed link
CREDIT_PER_ROUND = 0.01


def average(own: Floats, neighbours: Sequence[tuple[Floats, int]]) -> Floats:
    """One round with Metropolis weights, which keep the fleet's mean on any graph.

    `neighbours` holds each one's vector and its own number of neighbours.
    """
    result = own.copy()
    for vector, degree in neighbours:
        result += (vector - own) / (1 + max(len(neighbours), degree))
    return result


class PullLimit:
    """Limits how far one neighbour can pull the average: to the neighbours' median distance, plus its credit.

    Credit is spent as it is used and comes back slowly. So one drone's sudden news passes whole, while a faulty
    one that stays far away soon pulls hardly more than the rest.
    """

    def __init__(self) -> None:
        self.furthest: float | None = None
        self._spent: dict[str, float] = {}

    def draw_in(self, own: Floats, neighbours: Mapping[str, Floats]) -> dict[str, Floats]:
        distances = {name: length(vector - own) for name, vector in neighbours.items()}
        self.furthest = max(distances.values())
        reach = min(max(median_low(distances.values()), MIN_REACH), MAX_REACH)
        self._spent = {name: spent - CREDIT_PER_ROUND for name, spent in self._spent.items() if spent > 0}
        drawn = dict(neighbours)
        for name, distance in distances.items():
            if distance > reach:
                spent = max(self._spent.get(name, 0.0), 0.0)
                extra = min(distance - reach, CREDIT - spent)
                self._spent[name] = spent + extra
                if reach + extra < distance:
                    drawn[name] = own + (neighbours[name] - own) * ((reach + extra) / distance)
        return drawn
