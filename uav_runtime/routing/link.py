"""One radio as the router sees it: its queue, its estimates, and whether the edge is answering."""

from collections.abc import Collection
from math import inf

from uav_runtime.routing.ahead import Ahead
from uav_runtime.routing.cost import MB, scarcity
from uav_runtime.routing.radio_queue import JITTER_S, queue_target_s
from uav_runtime.routing.rate import RateEstimate
from uav_runtime.routing.remote_edge import RemoteEdge
from uav_runtime.routing.routes import LTE
from uav_runtime.routing.senses import MBPS
from uav_runtime.routing.task import Task

PATIENCE_S, PATIENCE_RTTS = 0.06, 2  # a link that has owed an answer for the sum of these counts as silent
REDIAL_AFTER_S = 3.0  # TCP's retries back off, so after a longer outage a new connection recovers sooner
REDIAL_RTTS = 3.0  # but on a long path, one lost packet takes this many round trips to be sent again
HOPE_BPS = 30 * MBPS  # a good cell
CROWDING_GAIN = 0.1  # so that about the last ten replies count

WIFI_RTT_S, LTE_RTT_S = 0.01, 0.06  # until the first connection measures them
RTT_GAIN, BASE_RTT_GAIN = 0.25, 0.1  # the base rises slowly, since it is to leave queues out
RTT_DROP_GAIN = 0.75  # for a sample under half the estimate, which shows that a queue has drained
RTT_CAP_FACTOR, RTT_CAP_S = 3, 0.05  # one sample counts for no more than this times the estimate, plus this
# A late probe may have sat out an outage. If the next is as late, to within this share, the path has grown longer.
AGREEMENT = 0.2

PROBE_AIRTIME_S = 0.005  # that a probe's padding aims to take
MIN_PROBE_BYTES, MAX_PROBE_BYTES = 8_000, 48_000  # fewer would be timed by jitter alone, and more would delay a task
PROBE_SHARE = 0.006  # of the energy of a task that went another way, which padded probes may then spend
FRESH_S = 0.8  # a rate this young needs no probe
# The time between probes while tasks flow, and when idle. Idle LTE comes to about 60 kB an hour.
WIFI_PROBE_S, IDLE_WIFI_PROBE_S = 1.0, 2.0
LTE_PROBE_S, IDLE_LTE_PROBE_S = 2.0, 15.0


class Link:
    def __init__(self, route: int, watts: float, prior_bps: float) -> None:
        self.route = route
        self.bit = 1 << route
        self.watts = watts
        self.metered = route == LTE
        self.rate = RateEstimate(prior_bps)
        self.rate.hope_bps = HOPE_BPS if self.metered else 0.0
        self.rtt_s = self.base_rtt_s = LTE_RTT_S if self.metered else WIFI_RTT_S
        self.loss: float | None = None  # share of segments sent again; set by the driver
        self.allowance = inf  # bytes left in the data budget; set by the driver
        self.unfit = False  # it is down for a reason other than where the drone is; set by the driver
        self.ahead: Ahead | None = None  # set by the link map, where that knows the path ahead
        self.budget = inf  # the allowance when none is used; set by the driver
        self.connected = False
        self.silent = False
        self.edge = RemoteEdge(None, self.bit)
        self.workloads: Collection[str] = ()  # those that the edge holds identically
        self.queue: list[Task] = []  # with bytes unacknowledged, earliest deadline first
        self.owed_since = inf  # since when an acknowledgement or a probe's answer has been awaited
        self.heard_at = -inf
        self.failed_at = -inf  # when it last went silent
        self.probed_at = -inf
        self.probing: int | None = None  # the padding of the probe under way
        self.probe_j = 0.0  # spent on padded probes, which belong to no task
        self.probe_budget_j = 0.0
        self.held = False  # by the edge, while another drone has the air
        self.go_at = 0.0  # when the last hold was expected to end
        self.others_until = 0.0  # when the airtime that other drones had claimed runs out
        self.crowding = 0.0  # how often they had claimed any, lately
        self.late_rtt_s: float | None = None  # of the last probe, if it took long enough to count as silence
        self._busy_since = self._timed_from = 0.0
        self._billed_at = 0.0

    @property
    def up(self) -> bool:
        return self.connected and not self.silent

    @property
    def silent_at(self) -> float:
        return self.owed_since + PATIENCE_S + PATIENCE_RTTS * self.rtt_s

    @property
    def redial_at(self) -> float:
        return self.silent_at + max(REDIAL_AFTER_S, REDIAL_RTTS * self.rtt_s)

    def charged_mb(self, size: float) -> float:
        """What `size` bytes count as in a cost: nothing on Wi-Fi, and more on LTE as its budget runs down."""
        return size / MB * scarcity(self.allowance, self.budget) if self.metered else 0.0

    def notice_silence(self, now: float) -> bool:
        """Whether the link has just gone silent."""
        if self.silent or not self.connected or now < self.silent_at:
            return False
        self.silent, self.failed_at = True, now
        self.delivered(0, now)
        return True

    def bill(self, now: float) -> None:
        """Charge the radio's time since the last call to the task being sent. Call before the queue changes."""
        if now > self._billed_at:
            if self.queue and self.connected and not self.held:
                self.queue[0].radio_j += self.watts * (now - self._billed_at)
            self._billed_at = now

    def join(self, task: Task, now: float) -> None:
        self.bill(now)
        if not self.queue:
            self.start_clock(now)
        place = len(self.queue)
        while place and self.queue[place - 1].due_at > task.due_at:
            place -= 1
        self.queue.insert(place, task)

    def leave(self, task: Task, now: float) -> None:
        if task in self.queue:
            self.bill(now)
            self.queue.remove(task)

    def withdraw(self, task: Task, now: float) -> None:
        if len(self.queue) == 1:
            self._bill_draining(task, now)
        self.leave(task, now)

    def _bill_draining(self, task: Task, now: float) -> None:
        """The radio stays on for the bytes that are already in flight, or in its queue."""
        if flying_s := self.flying_s(task, now):
            draining_s = flying_s + queue_target_s(self.base_rtt_s)
            task.radio_j += self.watts * draining_s
            if self.metered:
                task.lte_reached = task.acked[LTE] + min(int(draining_s * self.rate.bps(now)), task.unsent(LTE))

    def flying_s(self, task: Task, now: float) -> float:
        """The airtime of the task's bytes that have left the drone too recently to have been acknowledged."""
        if self.queue and self.queue[0] is task and self.connected and not (self.silent or self.held):
            busy_s = now - self._busy_since
            return busy_s if busy_s < self.rtt_s else self.rtt_s
        return 0.0

    def start_clock(self, now: float) -> None:
        """Bytes start to flow. No acknowledgement can come for a round trip, so the rate is timed from after that."""
        self._busy_since, self._timed_from = now, now + self.base_rtt_s
        if self.connected:
            self.owed_since = min(self.owed_since, now)

    def hold(self, wait_s: float, now: float) -> None:
        if not self.held:
            self.bill(now)
            self._bill_draining(self.queue[0], now)
            self.held = True
        self.go_at = now + wait_s
        self.others_until = max(self.others_until, self.go_at)
        self.heard(now)

    def resume(self, now: float) -> None:
        if self.held:
            self.bill(now)
            self.held = False
            if self.queue:
                self.start_clock(now)

    def others_claim(self, airtime_s: float, now: float) -> None:
        self.others_until = now + airtime_s
        self.crowding += CROWDING_GAIN * ((airtime_s > 0) - self.crowding)

    def bytes_ahead(self, task: Task) -> int:
        total = 0
        for other in self.queue:
            if other is task or other.due_at > task.due_at:
                break
            total += other.unsent(self.route)
        return total

    def delivered(self, size: int, now: float, ceiling_bps: float = inf) -> None:
        """Sample the rate, unless the pacer held it to a `ceiling_bps` below the estimate, which proves nothing."""
        if self.queue and not self.held:
            took_s = 0.0
            if now > self._timed_from:
                took_s, self._timed_from = now - self._timed_from, now
            if ceiling_bps == inf or ceiling_bps > self.rate.bps(now):
                self.rate.sample(size, took_s, now)

    def heard(self, now: float) -> None:
        self.heard_at = now
        self.silent = False
        self.owed_since = now if (self.queue and not self.held) or self.probing is not None else inf

    def timed(self, rtt_s: float, now: float) -> bool:
        """Take in a probe's round trip, and say whether the path has grown longer."""
        last_s, self.late_rtt_s = self.late_rtt_s, None
        # An answer that comes right behind another has waited behind our own bytes, on a link that is only slow.
        if last_s and abs(rtt_s - last_s) < AGREEMENT * last_s and now - self.heard_at > JITTER_S:
            self.rtt_s = self.base_rtt_s = min(rtt_s, last_s)
            return True
        if rtt_s > PATIENCE_S + PATIENCE_RTTS * self.rtt_s:
            self.late_rtt_s = rtt_s
        gain = RTT_GAIN if rtt_s > self.rtt_s / 2 else RTT_DROP_GAIN
        self.rtt_s += gain * (min(rtt_s, RTT_CAP_FACTOR * self.rtt_s + RTT_CAP_S) - self.rtt_s)
        self.base_rtt_s = min(rtt_s, self.base_rtt_s + BASE_RTT_GAIN * (self.rtt_s - self.base_rtt_s))
        return False

    def probe_due_at(self, active: bool) -> float:
        if not self.connected or self.probing is not None:
            return inf
        if self.silent:  # A probe is always out, so that its return is noticed and timed.
            return -inf
        if self.queue:  # An upload's acknowledgements show as much as a probe would.
            return inf
        if self.late_rtt_s:  # The next probe shows whether the path has grown longer.
            return -inf
        if self.metered:
            return self.probed_at + (LTE_PROBE_S if active else IDLE_LTE_PROBE_S)
        return self.probed_at + (WIFI_PROBE_S if active else IDLE_WIFI_PROBE_S)

    def passed_over(self, joules: float) -> None:
        """A task went another way for `joules`. A share of that may be spent to see whether this link does better."""
        self.probe_budget_j = min(self.probe_budget_j, self.probe_j) + PROBE_SHARE * joules

    def probe_padding(self, now: float) -> int:
        """Bytes worth sending to refresh the rate. A metered link gets no speed tests."""
        if self.metered or self.silent or self.late_rtt_s:
            return 0
        if self.probe_j > self.probe_budget_j or now - self.rate.sampled_at < FRESH_S:
            return 0
        return int(min(max(self.rate.bps(now) * PROBE_AIRTIME_S, MIN_PROBE_BYTES), MAX_PROBE_BYTES))

    def start_probe(self, padding: int, now: float) -> None:
        self.probing = padding
        self.probed_at = now
        self.owed_since = min(self.owed_since, now)

    def end_probe(self, sending_s: float) -> None:
        if self.probing:
            self.probe_j += self.watts * (sending_s + self.rtt_s)
        self.probing = None
