"""The board's temperature, and how far its firmware slows it for that."""

from math import exp

from uav_training.sim.scenario import Heat

# A Pi begins to throttle at 80 °C, and is at its lowest clock by 85 °C. A Pi 5 then has 1,500 of its 2,400 MHz.
THROTTLES_C, HOTTEST_C, SLOWEST = 80.0, 85.0, 1500 / 2400


class Board:
    """One lump that warms towards what its power would settle at. A slowed board draws less in proportion."""

    def __init__(self, heat: Heat | None, work_w: float) -> None:
        self._heat, self._work_w = heat, work_w
        self.temperature_c = heat.air_c + heat.c_per_w * heat.idle_w if heat else 0.0
        self._at = 0.0
        self._run_w = 0.0

    @property
    def speed(self) -> float:
        """As a share of its full speed."""
        over = (self.temperature_c - THROTTLES_C) / (HOTTEST_C - THROTTLES_C)
        return 1.0 if over <= 0 else max(1 - over * (1 - SLOWEST), SLOWEST)

    def start(self, work_s: float, now: float) -> float:
        """How long a run will take that takes `work_s` at full speed. It keeps the speed that it starts at."""
        self.advance(now)
        self._run_w = self._work_w * self.speed
        return work_s / self.speed

    def stop(self, now: float) -> float:
        """The watts that the run drew, above idle."""
        self.advance(now)
        run_w, self._run_w = self._run_w, 0.0
        return run_w

    def advance(self, now: float) -> None:
        if heat := self._heat:
            settled_c = heat.air_c + heat.c_per_w * (heat.idle_w + self._run_w)
            self.temperature_c = settled_c + (self.temperature_c - settled_c) * exp((self._at - now) / heat.settle_s)
        self._at = now
