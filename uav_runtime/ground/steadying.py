"""Takes some of the pose's noise out of a run of footprints, since a drone does not jump about between stills."""

from math import hypot, inf

from uav_runtime.ground.footprint import Footprint

MEMORY = 14  # stills, through which a straight line is fitted as they come
JUMP = 3.0  # standard deviations of pose and wobble: a footprint that is further off the line begins a new one
NOISE_SHARE = 0.5  # of the pose error's variance is new for each still. A camera's wobble is real, and is left in.
LONGEST_GAP_S = 10.0  # the drone may have gone anywhere and come back


class Steadier:
    def __init__(self) -> None:
        self._place = self._velocity = 0j
        self._at, self._count = -inf, 0

    def steadied(self, footprint: Footprint, taken_at: float) -> Footprint:
        measured, gap_s = complex(*footprint.middle), taken_at - self._at
        self._at = taken_at
        if not 0 < gap_s < LONGEST_GAP_S:
            self._place, self._velocity, self._count = measured, 0j, 1
            return footprint
        expected = self._place + self._velocity * gap_s
        off = measured - expected
        self._count = count = (
            min(self._count + 1, MEMORY) if abs(off) < JUMP * hypot(footprint.error_m, footprint.wobble_m) else 2
        )
        # These are the gains of a least-squares line through `count` points. Through two it is exact.
        self._place = expected + off * 2 * (2 * count - 1) / (count * (count + 1))
        self._velocity += off / gap_s * 6 / (count * (count + 1))
        noise = NOISE_SHARE * footprint.error_m**2
        shift = (self._place - measured) * (noise / (noise + footprint.wobble_m**2) if noise else 0.0)
        return footprint._replace(
            corners=[(east + shift.real, north + shift.imag) for east, north in footprint.corners]
        )
