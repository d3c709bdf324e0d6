"""How a backlog is worked through. The defaults are the product's, and the baselines change some."""

from dataclasses import dataclass

from uav_runtime.ground.first_looks import CLAIM_MARGIN, RIM, SLIVER


@dataclass(frozen=True)
class BacklogRules:
    within_s: float = 30.0  # a first look is due this long after its ground was first photographed
    first_looks: bool = True  # False: oldest first, whatever the ground
    quickest: bool = False  # Each picture is routed as a client's task is, as it also is when data is free.
    light: bool = True
    radios: bool = True
    spares_in_flight: bool = True  # False: the pictures that are no first looks wait for the landing
    # The choice of stills.
    claim_margin: float = CLAIM_MARGIN
    # While no route can keep up, the margin is less by this and wobble is ignored, since slivers lose less ground than
    # whole stills do.
    stretch: float = 0.35
    rim: float = RIM
    sliver: float = SLIVER
    patience: float = 1 / 4  # of `within_s`: how long new ground may wait for a still that reaches further
    # For pictures that are routed as tasks.
    at_once: int = 3  # one on each route
    try_s: float | None = None  # the first try's deadline, if it is not `within_s`


BASELINES = {
    "every-picture": BacklogRules(first_looks=False, quickest=True, light=False, at_once=2),
    "thinned": BacklogRules(quickest=True, light=False, spares_in_flight=False),
    "thinned-light": BacklogRules(quickest=True, spares_in_flight=False),
    "on-board": BacklogRules(radios=False, spares_in_flight=False),
}
