"""The risk that an upload over LTE is late, from its rate, its outages and the link map."""

from math import exp

from uav_runtime.routing.backlog.lineup import Spill
from uav_runtime.routing.backlog.prospects import steady_bps
from uav_runtime.routing.link import Link

PATCH_EDGE_S, REDIAL_S = 1.0, 2.0  # a mapped patch may begin this much sooner, and costs this much after its end
SHARPNESS = 2.5  # of the log-logistic scatter of what LTE carries over many seconds
# With no map, LTE is taken to die this often, and to stay dead for this long.
OUTAGE_EVERY_S, OUTAGE_S = 600.0, 45.0
# A link that has died lately dies this often, and is forgiven in this time.
FLAKY_EVERY_S, FLAKY_FOR_S = 25.0, 200.0


class LteProspect:
    def __init__(self, link: Link, queued: float, edge_s: float, died_at: float, now: float) -> None:
        """`queued` is the bytes that are to go before any that is sent now."""
        self.bps = steady_bps(link, now)
        self._ahead, self._queued, self._edge_s, self._now = link.ahead, queued, edge_s, now
        self._deaths_per_s = 1 / OUTAGE_EVERY_S + exp((died_at - now) / FLAKY_FOR_S) / FLAKY_EVERY_S

    def risk(self, size: float, start: float, due_at: float) -> float:
        """That `size` bytes begun at `start` bring no result by `due_at`."""
        now, end = self._now, due_at - self._edge_s
        if end <= start:
            return 1.0
        carried = min(self._carries(start, end), self._carries(now, end) - self._queued)
        if carried <= 0:
            return 1.0
        slow = 1 / (1 + min(carried / max(size, 1.0), 1e6) ** SHARPNESS)
        through_at = max(start, now + self._queued / self.bps) + size / self.bps
        dies = (1 - exp((now - through_at) * self._deaths_per_s)) * exp(min(through_at - end, 0.0) / OUTAGE_S)
        if ahead := self._ahead:
            # A patch is there or it is not, so the upload must be answered before it or be made again after it.
            before = ahead.up_at(through_at + self._edge_s + PATCH_EDGE_S)
            after = ahead.up_at(end - size / self.bps - REDIAL_S) * ahead.up_at(end)
            dies = max(dies * (1 - ahead.sure_at(through_at)), 1 - max(before, after))
        return float(1 - (1 - slow) * (1 - dies))

    def risks(self, spills: list[Spill], size: float, start: float) -> list[float]:
        """Of each, if they are sent in turn from `start`."""
        return [self.risk(count * size, start, spill.due_at) for count, spill in enumerate(spills, 1)]

    def _carries(self, start: float, end: float) -> float:
        return self._ahead.carries(start, end) if self._ahead else self.bps * (end - start)
