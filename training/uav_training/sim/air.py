"""Drones that send on one kind of radio at once share its capacity equally."""

from collections.abc import Callable
from math import inf

from uav_runtime.routing.routes import LTE, WIFI
from uav_training.sim.edge import SimulatedEdge
from uav_training.sim.flow import DUST_BYTES, Flow

# In a crowd one sender more or less hardly changes the others' shares, so each keeps its own until it is this far off.
# Otherwise a run's work would grow with the square of the fleet.
CROWD, DRIFT = 15, 0.05


def slowdown(senders: int, capacity: float) -> float:
    """How many times longer an upload takes than it would alone."""
    return max(senders / capacity, 1.0)


class SharedAir:
    def __init__(self, edge: SimulatedEdge, capacity: Callable[[int], float]) -> None:
        self.clock = edge.clock
        self.edge = edge
        self.capacity = capacity  # by route, in drones
        self.share: Callable[[int, list[float]], list[float]] = self._equal_shares
        self._due: dict[Flow, float] = {}  # those with work: when each next needs an update
        self._on: dict[int, list[Flow]] = {WIFI: [], LTE: []}  # the same, by route
        self._due_at = inf

    def update(self, now: float, flow: Flow) -> None:
        """Bring a drone's uploads up to `now` and share the air anew. Call when a flow's work has changed."""
        due = self._due
        pair = (flow, flow.twin) if flow.twin in due and flow.twin else (flow,)
        for each in pair:
            each.advance(now)
            each.truth.seek(now)
        for each in pair:
            if (task := each.task) and each.bps and each.left(task) < DUST_BYTES:
                self.clock.at(now + each.truth.rtt_s / 2, self.edge.receive, each.finish(task, now))
        paced: list[Flow] = []
        for each in pair:
            was_busy, busy = each in due, each.pick()
            if busy and not was_busy:
                self._on[each.route].append(each)
            elif was_busy and not busy:
                self._on[each.route].remove(each)
                del due[each]
            if busy or was_busy:
                self._share(each, now, paced)
        for each in paced:
            if (twin := each.twin) and twin.task and twin.task is each.task:
                twin.advance(now)
                due[twin] = min(twin.changes_at, twin.done_at(now))
            due[each] = min(each.changes_at, each.done_at(now))
        if (due_at := min(due.values()) if due else inf) != self._due_at:
            self._due_at = due_at
            if due_at < inf:
                self.clock.at(due_at, self._on_time)

    def _equal_shares(self, route: int, lone_bps: list[float]) -> list[float]:
        slower = slowdown(len(lone_bps), self.capacity(route))
        return [bps / slower for bps in lone_bps]

    def _on_time(self, now: float) -> None:
        if now == self._due_at:
            self._due_at = inf
            self.update(now, min(self._due, key=self._due.__getitem__))

    def _share(self, changed: Flow, now: float, paced: list[Flow]) -> None:
        """Set the rates on its radio, and add to `paced` the flows that got one."""
        flows = self._on[changed.route]
        drift = DRIFT if len(flows) > CROWD else 0.0
        capacity = self.capacity(changed.route)
        # A flow slows the others only by as much of its load as the radio has no room for.
        rivals = (len(flows) - 1) * min(max(len(flows) - capacity, 0.0), 1.0)
        for flow, bps in zip(flows, self.share(changed.route, [each.truth.bps for each in flows]), strict=True):
            if flow is changed or abs(bps - flow.share_bps) > drift * bps:
                flow.advance(now)
                flow.rivals, flow.slowdown = rivals, slowdown(len(flows), capacity)
                flow.pace(bps, now)
                paced.append(flow)
