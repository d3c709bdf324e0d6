"""The router's promises hold whatever order events come in."""

from math import inf, isfinite

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from uav_runtime.routing.cost import Weights
from uav_runtime.routing.observation import FEATURES
from uav_runtime.routing.planner import Mechanisms
from uav_runtime.routing.router import MAX_TASKS, Router
from uav_runtime.routing.routes import LOCAL, LTE, ON_BOARD, WIFI
from uav_runtime.routing.steering import SHAPES, Steering
from uav_runtime.routing.task import Announce, Answer, Probe, Redial, RunLocally, Shrink, StopLocally, Upload, Withdraw

MAX_BYTES = 12_000_000
picks = st.integers(0, 1000)


class Whim:
    """A policy that takes whichever allowed route it is told to, and may steer wildly."""

    pick = 0

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.steering = Steering({name: rng.normal(size=shape) for name, shape in SHAPES.items()}) if seed else None

    def choose(self, observation, mask):
        assert len(observation) == len(FEATURES)
        assert all(isfinite(value) and abs(value) <= 3.5 for value in observation)
        plans = [1 << route for route in range(3) if mask >> route & 1]
        return plans[self.pick % len(plans)], "whim"


class AnyOrder(RuleBasedStateMachine):
    router = None

    @initialize(
        routes=st.sampled_from([(WIFI, LTE)] * 3 + [(WIFI,), (LTE,), ()]),
        mechanisms=st.just(Mechanisms()) | st.builds(Mechanisms, *[st.booleans()] * 5),
        weights=st.sampled_from([Weights(), Weights(1, 0), Weights(0, 1)]),
        connected=st.booleans(),
        two_edges=st.booleans(),
        seed=st.integers(0, 3),
        shrinkable=st.sampled_from(["", "a", "ab"]),
    )
    def start(self, routes, mechanisms, weights, connected, two_edges, seed, shrinkable):
        watts = dict.fromkeys(routes, 1.0)
        self.router = Router(Whim(seed), watts, 4.6, weights, mechanisms, MAX_BYTES, routes, list(shrinkable))
        self.claims, self.shrinking = {}, False
        self.now, self.tasks, self.answered, self.worker, self.probes = 0.0, [], set(), "ready", set()
        for route in routes if connected else ():
            self.router.link_up(route, route if two_edges else 1, ["a", "b"], 0.02, 0.0)

    def obey(self):
        for command in self.router.commands:
            match command:
                case Answer(task):
                    assert task.id not in self.answered
                    assert task.latency_s <= task.deadline_s + 1e-6
                    assert isfinite(task.cost) and task.radio_j >= 0 and task.local_j >= 0
                    assert (task.error is None) == (task.status == "ok") and task.error != ""
                    self.answered.add(task.id)
                case RunLocally(task):
                    assert task.id not in self.answered and task.pinned in (None, LOCAL)
                    assert self.worker == "ready"
                    self.worker, self.shrinking = "running", False
                case Shrink(task):
                    assert self.worker == "ready" and task.pinned != LOCAL
                    self.worker, self.shrinking = "running", True
                case StopLocally():
                    assert self.worker == "running"
                    self.worker = "stopping"
                case Upload(route, task):
                    assert task.id not in self.answered and task.pinned in (None, route)
                case Withdraw(_, task):
                    assert task.id not in self.answered
                case Announce(route, claim):
                    assert all(value >= 0 for value in claim)
                    self.claims[route] = claim.number
                case Probe(route, padding):
                    assert route not in self.probes and not (padding and route == LTE)
                    self.probes.add(route)
                case Redial(route):
                    self.probes.discard(route)
                    self.router.link_down(route, self.now)
        self.router.commands.clear()

    def link(self, pick, connected=True):
        links = [link for link in self.router.links if link.connected == connected]
        return links[pick % len(links)] if links else None

    @rule(
        workload=st.sampled_from("ab"),
        size=st.sampled_from([1, 300_000, 300_000, 5_000_000]),
        deadline_s=st.sampled_from([0.01, 1.0, 1.0, 10.0]),
        pinned=st.sampled_from([None] * 6 + [LOCAL, WIFI, LTE]),
        count=st.sampled_from([1] * 8 + [2, 2, 5, 5, 20]),
        pick=picks,
    )
    def submit(self, workload, size, deadline_s, pinned, count, pick):
        self.router.policy.pick = pick
        for _ in range(count):
            self.tasks.append(self.router.submit(workload, size, deadline_s, self.now, pinned))
            self.obey()

    @rule(seconds=st.sampled_from([0.001, 0.03, 0.1, 0.45, 4.0]))
    def wait(self, seconds):
        end, ticks = self.now + seconds, 0
        while self.router.wake_at <= end:
            self.now = max(self.now, self.router.wake_at)
            self.router.tick(self.now)
            assert self.router.wake_at > self.now, "a tick must never ask for another at once"
            self.obey()
            ticks += 1
        assert ticks <= 10 + 50 * seconds + len(self.tasks)
        self.now = end

    @precondition(lambda self: self.worker != "ready")
    @rule(outcome=st.sampled_from([(None, False)] * 3 + [("raised", False), ("died", True)]), at_once=st.booleans())
    def work(self, outcome, at_once):
        if self.worker != "restarting":
            self.worker = "restarting"
            if self.shrinking:
                self.router.shrunk(None if outcome[0] else 60_000, 0.02, 0.1, self.now, outcome[0] == "raised")
            else:
                self.router.local_done(0.4, 1.8, self.now, *outcome)
            self.obey()
            if not at_once:
                return
        self.worker = "ready"
        self.router.worker_ready(self.now)

    @rule(pick=picks, edge=st.sampled_from([1, 1, 2]), workloads=st.sampled_from(["ab", "ab", "a"]))
    def connect(self, pick, edge, workloads):
        if link := self.link(pick, connected=False):
            self.router.link_up(link.route, edge, list(workloads), 0.03, self.now)

    @rule(pick=picks)
    def disconnect(self, pick):
        if link := self.link(pick):
            self.probes.discard(link.route)
            self.router.link_down(link.route, self.now)

    @rule(pick=picks, share=st.sampled_from([0.1, 0.6, 1.0]))
    def acknowledge(self, pick, share):
        if (link := self.link(pick)) and link.queue:
            task = link.queue[0]
            held = task.acked[link.route] + round(share * task.unsent(link.route))
            self.router.acked(link.route, task.id, held, self.now)

    @rule(pick=picks, which=picks, event=st.sampled_from(["done", "done", "failed", "refused", "forgot", "late ack"]))
    def hear_from_edge(self, pick, which, event):
        """Also about tasks that have been answered or moved since."""
        if (link := self.link(pick)) and self.tasks:
            task, router = self.tasks[-1 - which % min(len(self.tasks), 4)], self.router
            if event == "refused":
                router.edge_refused(link.route, task.id, "busy", 0.5, self.now)
            elif event == "forgot":
                router.edge_forgot(link.route, task.id, self.now)
            elif event == "late ack":
                router.acked(link.route, task.id, task.size, self.now)
            else:
                router.edge_done(link.route, task.id, 0.02, 0.0, self.now, None if event == "done" else "corrupt")

    @rule(pick=picks)
    def answer_probe(self, pick):
        if (link := self.link(pick)) and link.route in self.probes:
            self.probes.remove(link.route)
            self.router.probed(link.route, 0.02, 0.004, 0.0, self.now)

    @rule(pick=picks, wait_s=st.sampled_from([0.0, 0.2, 0.2, 5.0, None]), stale=st.sampled_from([0, 0, 0, 1]))
    def hear_verdict(self, pick, wait_s, stale):
        if (link := self.link(pick)) and link.route in self.claims:
            self.router.others_claim(link.route, (wait_s or 0.0, 0.0), self.now)
            self.router.turn(link.route, self.claims[link.route] - stale, wait_s, self.now)

    @rule(which=picks)
    def abandon(self, which):
        if self.tasks:
            self.router.abandon(self.tasks[which % len(self.tasks)], "the client left", self.now)

    @invariant()
    def queues_hold_only_live_tasks(self):
        self.obey()
        live = self.router.tasks
        unrouted = [task for task in self.tasks if not task.id]
        assert len(unrouted) <= 1 and all(self.router.wake_at <= task.due_at for task in unrouted)
        assert set(live) == {task.id for task in self.tasks if task.id} - self.answered
        assert len(live) <= MAX_TASKS and sum(task.size for task in live.values()) <= MAX_BYTES
        assert self.router.wake_at <= min((task.due_at for task in live.values()), default=inf)
        local = self.router.local
        for queue, bit in [(local.queue, ON_BOARD), *((link.queue, link.bit) for link in self.router.links)]:
            assert len(set(queue)) == len(queue)
            assert all(task.id in live and task.plan & bit for task in queue)
        assert all(link.queue and link.connected for link in self.router.links if link.held)
        assert not (local.ready and local.queue)
        for task in live.values():
            assert not task.plan & ON_BOARD or task in local.queue or (task is local.running and not local.stopping)
            for link in self.router.links:
                assert (task in link.queue) == bool(task.plan & link.bit and task.unsent(link.route))

    def teardown(self):
        if self.router:
            self.obey()
            self.wait(10.001)
            assert self.answered == {task.id for task in self.tasks}
            assert self.worker != "running", "a run that nobody waits for is stopped by its deadline"


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(stateful_step_count=40)
